package passes

import (
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// recogniseAttention finds softmax(scores) V, where the scores come from a product. Masks become its bias and what it
// keeps, so that it gives the same answer for every input.
func recogniseAttention(v ir.Value, accepts func(ir.Value) bool) ir.Value {
	outer, ok := v.Op.(ir.MatMulOp)
	if !ok || !isBatchedProduct(v) {
		return v
	}
	weights := byHeads(v.Operands[ir.MatMulA])
	shape := weights.Shape

	// PyTorch turns the softmax's NaNs into zeros.
	var softmax ir.Value
	var tested ir.Expr
	plain := rowsOf[ir.SoftmaxOp](shape, &softmax)
	isNaN := apply(ir.Xor, apply(ir.Equal, anything(&tested), both(same(&tested), plain)), is(1))
	zeroes := ir.NoQueries
	if selects(isNaN, is(0), same(&tested))(elementOf(weights)) {
		zeroes = ir.AllQueries
	} else if !plain(elementOf(weights)) {
		return v
	}
	s, ok := scoresOf(elementOf(softmax.Operands[0].Reshape(shape)), shape, 0)
	if !ok {
		return passOver(v, "attention", "its scores aren't a batched product that is only scaled, capped, biased and masked")
	}
	q, k := byHeads(s.product.Operands[ir.MatMulA]), byHeads(s.product.Operands[ir.MatMulB])
	values := byHeads(v.Operands[ir.MatMulB]).Swap(2, 3)
	if !q.Shape[:3].Equal(shape[:3]) {
		return passOver(v, "attention", "its scores are regrouped between the two products")
	}
	if sizes := (sym.Shape{shape[1], q.Dim(3), values.Dim(3)}); !sizes.Static() || sizes.Count().Is(0) {
		return passOver(v, "attention", "the number or the size of its heads isn't a positive constant")
	}

	q, qScale := unscaled(q)
	k, kScale := unscaled(k)
	values = valueOf(values.Shape, moved(elementOf(values)))
	op := ir.AttentionOp{
		Scale: float32(s.scale * qScale * kScale), SoftCap: float32(s.limit), AllowFP16: outer.AllowFP16 && s.product.Op.(ir.MatMulOp).AllowFP16, Zeroes: zeroes,
	}
	fused := ir.Attention(op, q, k, values, ir.Value{}, ir.Value{}).With(func(n *ir.Node) {
		n.Type, n.Op = v.Type, op
		n.Operands[ir.AttentionBias], n.Operands[ir.AttentionKeep] = unless(0, shape, s.bias), unless(1, shape, s.keep)
	})
	if !accepts(fused) {
		return passOver(v, "attention", "the device has no kernel for heads like these")
	}
	return fused.Swap(1, 2).Reshape(v.Shape)
}

func isBatchedProduct(v ir.Value) bool {
	return v.Type.Compute() == tensor.Float32 && v.Epilogue.Kind() == ir.KindResult && v.Operands[ir.MatMulB].Rank() > 2
}

// byHeads views a batch of matrices as [batch, heads, rows, columns].
func byHeads(v ir.Value) ir.Value {
	if v.Rank() == 3 {
		return v.Unsqueeze(1)
	}
	return v.Reshape(v.Shape[:v.Rank()-3].Count(), v.Shape[v.Rank()-3:])
}

// unscaled takes the constant factors out of v.
func unscaled(v ir.Value) (ir.Value, float64) {
	e, total := elementOf(v), 1.0
	var inner ir.Expr
	var factor float64
	for scaled(anything(&inner), &factor)(e) {
		e, total = inner, total*factor
	}
	return valueOf(v.Shape, moved(e)), total
}

// unless returns the value of a shape whose elements are e, or no value if they are all neutral. It repeats the smallest
// Map that it can, in case that has to be stored.
func unless(neutral float64, shape sym.Shape, e ir.Expr) ir.Value {
	if e.Is(neutral) {
		return ir.Value{}
	}
	least := shape
	for axis := range shape {
		if !dependsOn(e, axis) {
			least = least.With(axis, 1)
		}
	}
	return valueOf(least, e).Expand(shape)
}

// scores are scale*product, squashed into ±limit unless that is 0, replaced by 0 unless keep holds, plus bias.
type scores struct {
	product      ir.Value
	scale, limit float64
	keep, bias   ir.Expr
}

// longestScores bounds the steps between a product and its softmax.
const longestScores = 8

// scoresOf parses e, which is some steps before the softmax.
func scoresOf(e ir.Expr, shape sym.Shape, steps int) (s scores, ok bool) {
	inner := func(e ir.Expr) (ok bool) {
		s, ok = scoresOf(e, shape, steps+1)
		return ok
	}
	var x ir.Expr
	var n float64
	switch {
	case steps > longestScores:
		return s, false
	case rowsOf[ir.MatMulOp](shape, &s.product)(e):
		return scores{s.product, 1, 0, ir.Literal(ir.Truth, true), ir.Literal(tensor.Float32, 0)}, isBatchedProduct(s.product)
	case scaled(inner, &n)(e):
		s.scale, s.limit, s.bias = s.scale*n, s.limit*n, s.bias.Mul(n)
		return s, n != 0
	case apply(ir.Tanh, inner)(e):
		return scores{s.product, s.scale, 1, s.keep, s.bias}, s.limit == 0 && s.bias.Is(0)
	case apply(ir.Add, inner, anything(&x))(e):
		s.bias = plus(s.bias, x)
	case apply(ir.Sub, inner, anything(&x))(e):
		s.bias = plus(s.bias, x.Neg())
	case selects(anything(&x), inner, number(&n))(e):
		s.keep, s.bias = s.keep.And(x), ir.Select(x, s.bias, n)
	case selects(anything(&x), number(&n), inner)(e):
		s.keep, s.bias = s.keep.And(x.Not()), ir.Select(x, n, s.bias)
	default:
		return s, false
	}
	return s, true
}

func plus(sum, term ir.Expr) ir.Expr {
	if sum.Is(0) {
		return term
	}
	return sum.Add(term)
}
