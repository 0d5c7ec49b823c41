package passes

import (
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// recogniseSoftmax finds exp(x - max(x)) / sum(exp(x - max(x))) along the last axis.
func recogniseSoftmax(v ir.Value) ir.Value {
	if !v.IsMap() || v.Body.Func() != ir.Div || v.Body.Type() != tensor.Float32 || v.Rank() == 0 {
		return v
	}
	var x, power ir.Expr
	if !apply(ir.Div, anything(&power), rowTotal(v, ir.Add, same(&power)))(v.Body) {
		return v
	}
	if !apply(ir.Exp, apply(ir.Sub, anything(&x), rowTotal(v, ir.Max, same(&x))))(power) {
		return passOver(v, "a softmax", "its numerator isn't the exponential of a row less its maximum")
	}
	return valueOf(v.Shape, moved(x)).Softmax().With(func(n *ir.Node) { n.Type = v.Type })
}
