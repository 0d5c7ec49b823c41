package lower

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var gatherOps = operators{
	"Gather":         one(gather, "axis").takes(2),
	"GatherElements": one(gatherElements, "axis").takes(2),
	"GatherND":       one(gatherND, "batch_dims").takes(2),
}

func gather(n *Node) ir.Value { return n.gather(n.Input(0), n.Axis(n.Input(0).Rank(), 0), n.Input(1)) }

func (n *Node) gather(data ir.Value, axis int, indices ir.Value) ir.Value {
	return n.gathered(data.Type, data.Shape, axis, indices, data.Decoded)
}

// gathered picks along an axis of a tensor that is given by its shape and its elements.
func (n *Node) gathered(t tensor.DType, shape sym.Shape, axis int, indices ir.Value, element func(...ir.Expr) ir.Expr) ir.Value {
	end := axis + indices.Rank()
	return ir.Map(t, sym.ShapeOf(shape[:axis], indices.Shape, shape[axis+1:]), func(at []ir.Expr) ir.Expr {
		return n.indexed(indices.At(at[axis:end]...), shape[axis], func(i ir.Expr) ir.Expr {
			return element(slices.Concat(at[:axis], []ir.Expr{i}, at[end:])...)
		})
	})
}

// fromEnd returns an index as int64, counting a negative one from the end.
func fromEnd(index ir.Expr, size sym.Dim) ir.Expr {
	if !index.Type().IsInteger() {
		invalid("indices are %v, want integers", index.Type())
	}
	index = index.Cast(tensor.Int64)
	return ir.Select(index.Less(0), index.Add(size), index)
}

// indexed returns use(index), where a negative index counts from the end and one out of range fails the run.
func (n *Node) indexed(index ir.Expr, size sym.Dim, use func(ir.Expr) ir.Expr) ir.Expr {
	return n.bounded(fromEnd(index, size), size, use)
}

// bounded is indexed for an index that may not be negative.
func (n *Node) bounded(index ir.Expr, size sym.Dim, use func(ir.Expr) ir.Expr) ir.Expr {
	return n.Checked(use(index.Cast(ir.Coordinate)), index.Within(size), "an index is out of range")
}

// indexedBy is indexed for a tuple, which is the last axis of indices at the given coordinates.
func (n *Node) indexedBy(indices ir.Value, at []ir.Expr, sizes sym.Shape, use func([]ir.Expr) ir.Expr) ir.Expr {
	if len(sizes) == 0 {
		return use(nil)
	}
	last := len(sizes) - 1
	return n.indexed(indices.At(append(slices.Clip(at), ir.Coord(last))...), sizes[last], func(i ir.Expr) ir.Expr {
		return n.indexedBy(indices, at, sizes[:last], func(tuple []ir.Expr) ir.Expr { return use(append(tuple, i)) })
	})
}

// elementIndices returns input 1 and the axis, having checked that its other axes stay within input 0.
func (n *Node) elementIndices() (indices ir.Value, axis int) {
	data := n.Input(0)
	indices, axis = n.Ranked(1, data.Rank()), n.Axis(data.Rank(), 0)
	for i, size := range indices.Shape {
		if i != axis && !size.AtMost(data.Dim(i)) {
			invalid("indices of shape %v reach outside data of shape %v", indices.Shape, data.Shape)
		}
	}
	return indices, axis
}

func gatherElements(n *Node) ir.Value {
	data := n.Input(0)
	indices, axis := n.elementIndices()
	return ir.Map(data.Type, indices.Shape, func(at []ir.Expr) ir.Expr {
		return n.indexed(indices.At(at...), data.Dim(axis), func(i ir.Expr) ir.Expr { return data.At(ir.With(at, axis, i)...) })
	})
}

func gatherND(n *Node) ir.Value {
	data, indices, batch := n.Input(0), n.RankedFrom(1, 1), n.Int("batch_dims", 0)
	outer, end := indices.Rank()-1, batch+indices.Dim(-1).Fix()
	if batch < 0 || batch > outer || end > data.Rank() || !data.Shape[:batch].Equal(indices.Shape[:batch]) {
		invalid("indices %v don't fit data %v with batch_dims=%d", indices.Shape, data.Shape, batch)
	}
	return ir.Map(data.Type, sym.ShapeOf(indices.Shape[:outer], data.Shape[end:]), func(at []ir.Expr) ir.Expr {
		return n.indexedBy(indices, at[:outer], data.Shape[batch:end], func(tuple []ir.Expr) ir.Expr {
			return data.At(slices.Concat(at[:batch], tuple, at[outer:])...)
		})
	})
}
