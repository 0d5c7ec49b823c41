package lower

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var shapeOps = operators{
	"Concat":    one(concat, "axis"),
	"Constant":  one(constant, "value value_float value_floats value_int value_ints"),
	"Reshape":   one(reshape, "allowzero"),
	"Shape":     one(shapeOf, "start end"),
	"Transpose": one(transpose, "perm"),
}

func concat(n *Node) ir.Value { return ir.Concat(n.Axis(n.Input(0).Rank()), n.Inputs()...) }

func constant(n *Node) ir.Value {
	switch {
	case n.HasAttribute("value_float"):
		return ir.Constant(tensor.Of(tensor.Float32, nil, n.Float("value_float")))
	case n.HasAttribute("value_int"):
		return ir.Constant(tensor.Of(tensor.Int64, nil, n.Int("value_int")))
	case n.HasAttribute("value_floats"):
		floats := n.attribute("value_floats", onnx.KindFloats, false).Floats
		return ir.Constant(tensor.Of(tensor.Float32, []int{len(floats)}, floats...))
	case n.HasAttribute("value_ints"):
		ints := n.Ints("value_ints")
		return ir.Constant(tensor.Of(tensor.Int64, []int{len(ints)}, ints...))
	}
	return ir.Constant(n.attribute("value", onnx.KindTensor, false).Tensor)
}

func reshape(n *Node) ir.Value {
	x, shape := n.Input(0), n.Dims(1)
	inferred := -1
	for i, size := range shape {
		switch {
		case size.Equal(-1) && inferred < 0:
			inferred = i
		case size.Equal(0) && !n.Flag("allowzero", false) && i < x.Rank():
			shape[i] = x.Shape[i]
		case !size.AtLeast(0):
			invalid("%v is not a shape", shape)
		}
	}
	if inferred >= 0 {
		shape[inferred] = x.Shape.Count().Div(slices.Delete(slices.Clone(shape), inferred, inferred+1).Count())
	}
	return x.Reshape(shape)
}

func shapeOf(n *Node) ir.Value {
	shape := n.Input(0).Shape
	clamp := func(axis int) int {
		if axis < 0 {
			axis += len(shape)
		}
		return min(max(axis, 0), len(shape))
	}
	start, end := clamp(n.Int("start", 0)), clamp(n.Int("end", len(shape)))
	return dimsValue(shape[start:max(start, end)])
}

// dimsValue returns dimensions as an int64 vector.
func dimsValue(dims sym.Shape) ir.Value {
	return ir.Map(tensor.Int64, sym.ShapeOf(len(dims)), func(at []ir.Expr) ir.Expr {
		element := ir.Literal(tensor.Int64, 0)
		for i, size := range dims {
			element = ir.Select(at[0].Equal(i), size, element)
		}
		return element
	})
}

func transpose(n *Node) ir.Value {
	reversed := ir.Range(0, n.Input(0).Rank())
	slices.Reverse(reversed)
	return n.Input(0).Transpose(n.Ints("perm", reversed...)...)
}
