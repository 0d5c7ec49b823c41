package lower

import (
	"math"
	"math/rand/v2"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var randomOps = operators{
	"Bernoulli":         one(bernoulli, "dtype seed"),
	"Dropout":           many(dropout, "ratio seed").takes(3).gives(2),
	"Multinomial":       one(multinomial, "dtype sample_size seed"),
	"RandomNormal":      randomShaped(normal, "mean scale"),
	"RandomNormalLike":  randomLike(normal, "mean scale"),
	"RandomUniform":     randomShaped(uniform, "high low"),
	"RandomUniformLike": randomLike(uniform, "high low"),
}

// draws returns numbers in [0, 1) that differ in every run. With a seed, every session gives the same series of runs.
func (n *Node) draws(shape sym.Shape) ir.Value {
	seed := rand.Int64()
	if n.HasAttribute("seed") {
		given := n.Tensor("seed") // An int for Dropout, and a float for the rest.
		if given.Len() != 1 || !given.Type.IsNumeric() {
			invalid("seed is %v %v, want one number", given.Type, given.Shape)
		}
		seed = int64(math.Float64bits(given.Float(0)))
	}
	draw := n.direct(func(m Machine, _ []*tensor.Tensor) []*tensor.Tensor {
		return []*tensor.Tensor{tensor.Of(tensor.Int64, []int{2}, seed, m.Draw())}
	})[0].Reshape(2).Cast(tensor.Uint64)
	return ir.Map(tensor.Float32, shape, func(at []ir.Expr) ir.Expr {
		const precision = 24
		stream := scramble(scramble(draw.At(ir.Coord(0)), draw.At(ir.Coord(1))), ir.Flatten(at, shape))
		return stream.Apply(ir.ShiftRight, 64-precision).Cast(tensor.Float32).Div(1 << precision)
	})
}

// scramble returns output number i of the SplitMix64 generator with the given state.
func scramble(state, i ir.Expr) ir.Expr {
	constant := func(bits uint64) int64 { return int64(bits) }
	mix := func(x ir.Expr, shift int) ir.Expr { return x.Apply(ir.Xor, x.Apply(ir.ShiftRight, shift)) }
	x := state.Add(state.Like(i).Add(1).Mul(constant(0x9e3779b97f4a7c15)))
	x = mix(x, 30).Mul(constant(0xbf58476d1ce4e5b9))
	return mix(mix(x, 27).Mul(constant(0x94d049bb133111eb)), 31)
}

type distribution func(n *Node, shape sym.Shape) ir.Value

func uniform(n *Node, shape sym.Shape) ir.Value {
	low := n.Float("low", 0)
	return n.draws(shape).Mul(n.Float("high", 1) - low).Add(low)
}

// normal uses the Box-Muller transform.
func normal(n *Node, shape sym.Shape) ir.Value {
	pairs := n.draws(sym.ShapeOf(2, shape))
	return zip(pairs.Pick(0, 0), pairs.Pick(0, 1), func(u, v ir.Expr) ir.Expr {
		radius := u.Neg().Apply(ir.Log1p).Mul(-2).Apply(ir.Sqrt)
		return radius.Mul(v.Mul(2 * math.Pi).Apply(ir.Cos)).Mul(n.Float("scale", 1)).Add(n.Float("mean", 0))
	})
}

func randomShaped(draw distribution, attributes string) operator {
	return one(func(n *Node) ir.Value {
		return draw(n, checkShape(sym.ShapeOf(n.Ints("shape")))).Cast(n.Type("dtype", tensor.Float32))
	}, "dtype seed shape", attributes).takes(0)
}

func randomLike(draw distribution, attributes string) operator {
	return one(func(n *Node) ir.Value {
		return draw(n, n.Input(0).Shape).Cast(n.Type("dtype", n.Input(0).Type))
	}, "dtype seed", attributes)
}

func bernoulli(n *Node) ir.Value {
	p := n.Input(0)
	return n.draws(p.Shape).Apply(ir.Less, p.Cast(tensor.Float32)).Cast(n.Type("dtype", p.Type))
}

func multinomial(n *Node) ir.Value {
	weights := n.Ranked(0, 2).Cast(tensor.Float32).Softmax()
	totals := weights.Prefix(1, weights.Accumulator(ir.Add))
	last := weights.Dim(1).Sub(1)
	if !last.AtLeast(0) {
		invalid("there are no classes to draw from")
	}
	draws, t := n.draws(weights.Shape.With(1, n.Positive("sample_size", 1))), n.Type("dtype", tensor.Int32)
	return ir.Reduce(summing, t, draws.Shape, sym.Shape{last}, func(at, class []ir.Expr) ir.Expr {
		return totals.At(at[0], class[0]).AtMost(draws.At(at...).Mul(totals.At(at[0], ir.Coord(last)))).Cast(t)
	})
}

func dropout(n *Node) []ir.Value {
	x := n.Input(0)
	if !n.Has(2) || !n.holds(n.Scalar(2)) {
		maskType := ir.Truth
		if n.Opset < 10 {
			maskType = x.Type
		}
		return []ir.Value{x, ir.Full(maskType, x.Shape, 1)}
	}
	ratio := ir.Full(tensor.Float32, sym.Shape{}, 0.5)
	if n.Has(1) {
		ratio = n.Scalar(1).Cast(tensor.Float32)
	}
	kept := ratio.Apply(ir.AtMost, n.draws(x.Shape))
	return []ir.Value{kept.Where(x.Div(ratio.Like(1).Sub(ratio).Cast(x.Type.Compute())), 0), kept}
}
