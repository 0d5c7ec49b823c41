package lower

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var scatterOps = operators{
	"Scatter":         one(scatterElements, "axis").takes(3),
	"ScatterElements": one(scatterElements, "axis", scatterReductions).takes(3),
	"ScatterND":       one(scatterND, scatterReductions).takes(3),
	"TensorScatter":   one(tensorScatter, "axis mode=linear|circular").takes(3),
}

const scatterReductions = "reduction=none|add|mul|max|min|mean"

// scatter updates data, as rows that start at an axis. places has each update's row.
func (n *Node) scatter(data ir.Value, axis int, places, updates ir.Value) ir.Value {
	rows, places := asMatrix(data, axis), places.Flat()
	updates = updates.Reshape(places.Shape, rows.Dim(1))
	reduction := n.Text("reduction", "none")
	combine := map[string]*ir.Func{"add": ir.Add, "mul": ir.Mul, "max": ir.Max, "min": ir.Min, "mean": ir.Add}[reduction]
	if data.Type == tensor.Bool && combine == ir.Add {
		combine = ir.Or
	}
	if reduction != "mean" {
		return rows.Scatter(places, updates, combine).Reshape(data.Shape)
	}
	ones := func(like ir.Value) ir.Value { return ir.Full(ir.Coordinate, like.Shape.With(1, 1), 1) }
	counts := ones(rows).Scatter(places, ones(updates), ir.Add)
	if data.Type.IsFloat() {
		return rows.Scatter(places, updates, ir.Add).Div(counts.Cast(data.Type.Compute())).Reshape(data.Shape)
	}
	sums := rows.Cast(tensor.Int64).Scatter(places, updates.Cast(tensor.Int64), ir.Add)
	return zip(sums, counts.Cast(tensor.Int64), floorDiv).Cast(data.Type).Reshape(data.Shape)
}

func scatterElements(n *Node) ir.Value {
	data := n.Input(0)
	indices, axis := n.elementIndices()
	// Indices that were expanded over the last axes move whole rows, as in a graph network, and far fewer need sorting.
	depth, index := data.Rank(), indices.At(ir.Axes(indices.Shape)...)
	if indices.IsMap() {
		index = indices.Body
	}
	for depth > axis+1 && !slices.Contains(index.Find(ir.KindAxis), ir.Axis(depth-1)) && indices.Dim(depth-1).Equal(data.Dim(depth-1)) {
		depth--
	}
	places := ir.Map(ir.Coordinate, indices.Shape[:depth], func(at []ir.Expr) ir.Expr {
		return n.indexed(index, data.Dim(axis), func(i ir.Expr) ir.Expr { return ir.Flatten(ir.With(at, axis, i), data.Shape[:depth]) })
	})
	return n.scatter(data, depth, places, n.Shaped(2, indices.Shape))
}

func scatterND(n *Node) ir.Value {
	data, indices := n.Input(0), n.RankedFrom(1, 1)
	outer, depth := indices.Shape[:indices.Rank()-1], indices.Dim(-1).Fix()
	if depth > data.Rank() {
		invalid("indices %v don't fit data %v", indices.Shape, data.Shape)
	}
	places := ir.Map(ir.Coordinate, outer, func(at []ir.Expr) ir.Expr {
		return n.indexedBy(indices, at, data.Shape[:depth], func(tuple []ir.Expr) ir.Expr { return ir.Flatten(tuple, data.Shape[:depth]) })
	})
	return n.scatter(data, depth, places, n.Shaped(2, outer, data.Shape[depth:]))
}

func tensorScatter(n *Node) ir.Value {
	cache := n.Input(0)
	axis := n.Axis(cache.Rank(), -2)
	capacity, length := cache.Dim(axis), n.Ranked(1, cache.Rank()).Dim(axis)
	update, starts := n.Shaped(1, cache.Shape.With(axis, length)), ir.Full(tensor.Int64, cache.Shape[:1], 0)
	if axis == 0 || !length.AtMost(capacity) {
		invalid("can't write %v into %v along axis %d", update.Shape, cache.Shape, axis)
	}
	if n.Has(2) {
		starts = n.Shaped(2, cache.Dim(0))
	}
	return ir.Map(cache.Type, cache.Shape, func(at []ir.Expr) ir.Expr {
		start := starts.At(at[0])
		row := start.Like(at[axis]).Sub(start)
		if n.Text("mode", "linear") == "circular" {
			row = floorMod(row, row.Like(capacity))
		} else {
			row = n.Checked(row, start.Within(capacity.Sub(length).Add(1)), "write_indices reaches outside the cache")
		}
		return ir.Select(row.Within(length), update.At(ir.With(at, axis, row.Cast(ir.Coordinate))...), cache.At(at...))
	})
}
