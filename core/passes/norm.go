package passes

import (
	"math"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// recogniseNorm finds x / sqrt(mean(x²) + epsilon), which is a layer norm if x is y - mean(y). Gains and biases become
// its epilogue later.
func recogniseNorm(v ir.Value) ir.Value {
	if !v.IsMap() || v.Body.Kind() != ir.KindApply || v.Body.Type() != tensor.Float32 || v.Rank() == 0 {
		return v
	}
	var x, y, variance ir.Expr
	var epsilon float64
	padded := apply(ir.Add, anything(&variance), number(&epsilon))
	root := apply(ir.Sqrt, padded)
	inverseRoot := either(apply(ir.Div, is(1), root), apply(ir.Pow, padded, is(-0.5)))
	if !either(apply(ir.Div, anything(&x), root), apply(ir.Mul, anything(&x), inverseRoot))(v.Body) || opened(x).Is(1) {
		return v
	}
	if !rowMean(v, apply(ir.Mul, same(&x), same(&x)))(variance) {
		return passOver(v, "a norm", "what is under the root isn't the numerator's mean square along the last axis")
	}
	op := ir.NormOp{Epsilon: float32(epsilon), Center: apply(ir.Sub, anything(&y), rowMean(v, same(&y)))(x)}
	if op.Center {
		x = y
	}
	return valueOf(v.Shape, moved(x)).Norm(op).With(func(n *ir.Node) { n.Type = v.Type })
}

// rowMean matches the mean of a term along the last axis of v.
func rowMean(v ir.Value, term pattern) pattern {
	return func(e ir.Expr) bool {
		const float32Rounding = 0x1p-23
		var factor float64
		length, static := v.Dim(-1).Static()
		return static && scaled(rowTotal(v, ir.Add, term), &factor)(e) && math.Abs(factor*float64(length)-1) <= float32Rounding
	}
}
