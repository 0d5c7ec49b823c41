package lower

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

var reduceOps = operators{
	"ArgMax":     argReduction(ir.Max),
	"ArgMin":     argReduction(ir.Min),
	"ReduceMean": reduction(ir.Value.Mean),
	"ReduceSum":  reduction(func(x ir.Value, axes ...int) ir.Value { return x.Reduce(ir.Add, axes...) }),
}

func reduction(reduce func(x ir.Value, axes ...int) ir.Value) operator {
	return one(func(n *Node) ir.Value {
		x := n.Input(0)
		axes := n.Axes(1, x.Rank())
		if len(axes) == 0 && !n.Flag("noop_with_empty_axes", false) {
			axes = ir.Range(0, x.Rank())
		}
		return n.keepDims(reduce(x, axes...), axes...)
	}, "axes keepdims noop_with_empty_axes")
}

func argReduction(combine *ir.Func) operator {
	return one(func(n *Node) ir.Value {
		x, position := n.Input(0), ir.First
		if n.Flag("select_last_index", false) {
			position = ir.Last
		}
		axis := n.Axis(x.Rank(), 0)
		return n.keepDims(x.ArgReduce(combine, position, axis), axis)
	}, "axis keepdims select_last_index")
}

func (n *Node) keepDims(reduced ir.Value, axes ...int) ir.Value {
	if n.Flag("keepdims", true) {
		return reduced
	}
	shape := sym.Shape{}
	for axis, size := range reduced.Shape {
		if !slices.Contains(axes, axis) {
			shape = append(shape, size)
		}
	}
	return reduced.Reshape(shape)
}
