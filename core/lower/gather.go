package lower

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var gatherOps = operators{
	"Gather": one(gather, "axis"),
}

func gather(n *Node) ir.Value {
	data := n.Input(0)
	return n.gathered(data.Type, data.Shape, n.Axis(data.Rank(), 0), n.Input(1), data.At)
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

// indexed returns use(index), where a negative index counts from the end and one out of range fails the run.
func (n *Node) indexed(index ir.Expr, size sym.Dim, use func(ir.Expr) ir.Expr) ir.Expr {
	if !index.Type().IsInteger() {
		invalid("indices are %v, want integers", index.Type())
	}
	index = index.Cast(tensor.Int64)
	index = ir.Select(index.Less(0), index.Add(size), index)
	used := use(index.Cast(ir.Coordinate))
	return ir.Select(index.Within(size), used, n.Fault(used, "an index is out of range"))
}
