package lower

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var shapeOps = operators{
	"Concat":       one(concat, "axis").takes(unbounded),
	"DepthToSpace": one(depthToSpace, "blocksize mode=DCR|CRD"),
	"Expand":       one(expand).takes(2),
	"Flatten":      one(flatten, "axis"),
	"Identity":     one(func(n *Node) ir.Value { return n.Input(0) }).onAnyValue(),
	"Reshape":      one(reshape, "allowzero").takes(2),
	"Shape":        one(shapeOf, "start end").onAnyValue(),
	"Size":         one(func(n *Node) ir.Value { return dimValue(n.Input(0).Shape.Count()) }).onAnyValue(),
	"SpaceToDepth": one(spaceToDepth, "blocksize mode=DCR|CRD"),
	"Squeeze":      one(squeeze, "axes").takes(2),
	"Tile":         one(tile).takes(2),
	"Transpose":    one(transpose, "perm"),
	"Unsqueeze":    one(unsqueeze, "axes").takes(2),
}

func concat(n *Node) ir.Value { return ir.Concat(n.Axis(n.Input(0).Rank()), n.Inputs()...) }

func expand(n *Node) ir.Value {
	x := n.Input(0)
	return x.Expand(ir.Broadcast(x.Shape, checkShape(n.Dims(1))))
}

func flatten(n *Node) ir.Value {
	x := n.Input(0)
	if n.Int("axis", 1) == x.Rank() {
		return asMatrix(x, x.Rank())
	}
	return asMatrix(x, n.Axis(x.Rank(), 1))
}

// asMatrix makes rows of the axes from axis on.
func asMatrix(x ir.Value, axis int) ir.Value {
	return x.Reshape(x.Shape[:axis].Count(), x.Shape[axis:].Count())
}

func reshape(n *Node) ir.Value {
	x, shape := n.Input(0), n.Dims(1)
	inferred := -1
	for i, size := range shape {
		switch {
		case size.Equal(-1) && inferred < 0:
			inferred, shape[i] = i, sym.Const(1)
		case !n.Flag("allowzero", false) && i < x.Rank() && size != x.Shape[i] && size.Equal(0):
			shape[i] = x.Shape[i]
		}
	}
	checkShape(shape)
	if inferred >= 0 {
		shape[inferred] = inferSize(x.Shape, shape)
	}
	return x.Reshape(shape)
}

// inferSize returns the factor that to lacks. As in ONNX Runtime, empty axes that both shapes have cancel.
func inferSize(from, to sym.Shape) sym.Dim {
	if !to.Count().Equal(0) {
		return from.Count().Div(to.Count())
	}
	filled := func(shape sym.Shape) sym.Dim {
		return slices.DeleteFunc(slices.Clone(shape), func(size sym.Dim) bool { return size.Equal(0) }).Count()
	}
	return filled(from).Div(filled(to))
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

// dimValue returns an int or a Dim as an int64 scalar.
func dimValue(size any) ir.Value { return ir.Full(tensor.Int64, sym.Shape{}, size) }

// dimsValue returns dimensions as an int64 vector.
func dimsValue(dims sym.Shape) ir.Value {
	return ir.Map(tensor.Int64, sym.ShapeOf(len(dims)), func(at []ir.Expr) ir.Expr {
		return choose(tensor.Int64, at[0], dims)
	})
}

// choose returns choices[i], each of which is anything that ir.Literal takes.
func choose[T any](t tensor.DType, i ir.Expr, choices []T) ir.Expr {
	chosen := ir.Literal(t, 0)
	for j, choice := range choices {
		chosen = ir.Select(i.Equal(j).Or(j == 0), ir.Literal(t, choice), chosen)
	}
	return chosen
}

func squeeze(n *Node) ir.Value {
	x := n.Input(0)
	axes := n.Axes(1, x.Rank())
	if len(axes) == 0 {
		axes = slices.DeleteFunc(ir.Range(0, x.Rank()), func(axis int) bool { return !x.Dim(axis).Equal(1) })
	}
	if slices.ContainsFunc(axes, func(axis int) bool { return !x.Dim(axis).Equal(1) }) {
		invalid("can't squeeze axes %v of %v", axes, x.Shape)
	}
	return dropAxes(x, axes...)
}

// dropAxes removes axes of size 1.
func dropAxes(x ir.Value, axes ...int) ir.Value {
	shape := sym.Shape{}
	for axis, size := range x.Shape {
		if !slices.Contains(axes, axis) {
			shape = append(shape, size)
		}
	}
	return x.Reshape(shape)
}

func unsqueeze(n *Node) ir.Value {
	x, axes := n.Input(0), n.DimsOr(1, "axes").Fix()
	for _, axis := range slices.Sorted(slices.Values(checkDistinct(checkAxes(axes, x.Rank()+len(axes))))) {
		x = x.Unsqueeze(axis)
	}
	return x
}

// along returns a vector with the shape that broadcasts it along one axis of a tensor of the given rank.
func along(vector ir.Value, axis, rank int) ir.Value {
	return vector.Reshape(vector.Shape.Count(), slices.Repeat([]int{1}, rank-axis-1))
}

func tile(n *Node) ir.Value {
	x := n.Input(0)
	shape := sym.Shape(checkLength("repeats", checkShape(n.Dims(1)), x.Rank()))
	for axis, size := range x.Shape {
		shape[axis] = shape[axis].Mul(size)
	}
	return ir.Map(x.Type, checkShape(shape), func(at []ir.Expr) ir.Expr {
		for axis, size := range x.Shape {
			if shape[axis] != size {
				at = ir.With(at, axis, at[axis].Rem(size))
			}
		}
		return x.At(at...)
	})
}

func transpose(n *Node) ir.Value {
	reversed := ir.Range(0, n.Input(0).Rank())
	slices.Reverse(reversed)
	return n.Input(0).Transpose(n.Ints("perm", reversed...)...)
}

func depthToSpace(n *Node) ir.Value {
	x, block := n.Ranked(0, 4), n.Positive("blocksize")
	batch, channels, height, width := x.Dim(0), x.Dim(1).Div(block*block), x.Dim(2), x.Dim(3)
	blocks := x.Reshape(batch, block, block, channels, height, width).Transpose(0, 3, 4, 1, 5, 2)
	if n.Text("mode", "DCR") == "CRD" {
		blocks = x.Reshape(batch, channels, block, block, height, width).Transpose(0, 1, 4, 2, 5, 3)
	}
	return blocks.Reshape(batch, channels, height.Mul(block), width.Mul(block))
}

func spaceToDepth(n *Node) ir.Value {
	x, block := n.Ranked(0, 4), n.Positive("blocksize")
	batch, channels, height, width := x.Dim(0), x.Dim(1), x.Dim(2).Div(block), x.Dim(3).Div(block)
	order := []int{0, 3, 5, 1, 2, 4}
	if n.Text("mode", "DCR") == "CRD" {
		order = []int{0, 1, 3, 5, 2, 4}
	}
	blocks := x.Reshape(batch, channels, height, block, width, block).Transpose(order...)
	return blocks.Reshape(batch, channels.Mul(block*block), height, width)
}
