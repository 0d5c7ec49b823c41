package lower

import (
	"strings"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var fillOps = operators{
	"Constant":        one(func(n *Node) ir.Value { return ir.Constant(n.Tensor(constantForms...)) }, constantForms...).takes(0),
	"ConstantOfShape": one(constantOfShape, "value"),
	"EyeLike":         one(eyeLike, "dtype k"),
	"OneHot":          one(oneHot, "axis").takes(3),
	"Range":           one(rangeOf, "stash_type").takes(3),
}

var constantForms = strings.Fields("value sparse_value value_float value_floats value_int value_ints value_string value_strings")

func constantOfShape(n *Node) ir.Value {
	fill := tensor.New(tensor.Float32)
	if n.HasAttribute("value") {
		fill = n.Tensor("value")
	}
	if fill.Len() != 1 || !fill.Type.IsNumeric() {
		invalid("value is %v %v, want one number", fill.Type, fill.Shape)
	}
	return ir.Full(fill.Type, checkShape(n.Dims(0)), ir.ScalarAt(fill, 0))
}

func eyeLike(n *Node) ir.Value {
	x := n.Ranked(0, 2)
	t := n.Type("dtype", x.Type)
	return ir.Map(t, x.Shape, func(at []ir.Expr) ir.Expr {
		return at[1].Sub(at[0]).Cast(tensor.Int64).Equal(n.Int("k", 0)).Cast(t)
	})
}

func oneHot(n *Node) ir.Value {
	indices, depth, values := n.Input(0).Cast(tensor.Int64), n.sizeOf(n.Scalar(1).At()), n.Shaped(2, 2)
	axis := n.Axis(indices.Rank()+1, -1)
	indices = indices.Unsqueeze(axis)
	return ir.Map(values.Type, checkShape(indices.Shape.With(axis, depth)), func(at []ir.Expr) ir.Expr {
		index := fromEnd(indices.At(ir.With(at, axis, ir.Coord(0))...), depth)
		return ir.Select(index.Equal(index.Like(at[axis])), values.At(ir.Coord(1)), values.At(ir.Coord(0)))
	})
}

// stepsIn rounds a quotient up as if it had been taken in float64, which ONNX's reference does. A remainder is exact.
func stepsIn(span, delta ir.Expr) ir.Expr {
	if span.Type() == tensor.Float64 {
		return span.Div(delta).Apply(ir.Ceil)
	}
	rest := span.Rem(delta)
	whole := span.Sub(rest).Div(delta).Apply(ir.Round)
	return ir.Select(ir.Select(delta.Less(0), rest.Neg(), rest).Greater(0), whole.Add(1), whole)
}

func rangeOf(n *Node) ir.Value {
	t, start, delta := n.Input(0).Type, n.Scalar(0).At(), n.Scalar(2).At()
	var count sym.Dim
	if t.IsFloat() {
		count = n.sizeOf(n.Checked(stepsIn(n.Scalar(1).At().Sub(start), delta), delta.Abs().Greater(0), "delta is 0").Max(0))
	} else {
		first, span, step := n.Size(0), n.Size(1), n.Size(2)
		start, delta, span = ir.Literal(t, first), ir.Literal(t, step), span.Sub(first)
		if step.Equal(0) {
			invalid("delta is 0")
		}
		if !step.AtLeast(0) {
			span, step = span.Mul(-1), step.Mul(-1)
		}
		count = span.Max(0).CeilDiv(step)
	}
	return ir.Map(t, checkShape(sym.Shape{count}), func(at []ir.Expr) ir.Expr { return start.Like(at[0]).Mul(delta).Add(start) })
}
