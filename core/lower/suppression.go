package lower

import (
	"math"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var suppressionOps = operators{
	"NonMaxSuppression": one(nonMaxSuppression, "center_point_box=0|1").takes(5),
}

// nonMaxSuppression picks the best remaining box of every class at once, until none remains.
func nonMaxSuppression(n *Node) ir.Value {
	scores, none := n.Ranked(1, 3), ir.Full(tensor.Int64, sym.ShapeOf(0, 3), 0)
	if !n.Has(2) || !n.Size(2).AtLeast(1) || scores.Shape.Count().Equal(0) {
		return none
	}
	boxes, overlap := n.Shaped(0, scores.Dim(0), scores.Dim(2), 4), scores.Like(0)
	if n.Has(3) {
		overlap = n.Scalar(3)
	}
	open := ir.Full(ir.Truth, scores.Shape, true)
	if n.Has(4) {
		open = n.Scalar(4).Apply(ir.Less, scores)
	}
	_, picks := n.iterate(loop{n.Size(2).Min(scores.Dim(2)), []ir.Value{open}, []ir.Value{boxes, scores, overlap}, suppress})
	picked := picks[0].Reshape(picks[0].Dim(0), scores.Shape[:2]).Move(0, 2)
	positions := n.positionsOf(runningCount(picked.Like(0).Apply(ir.AtMost, picked).Flat()))
	return ir.Map(tensor.Int64, sym.ShapeOf(positions.Shape, 3), func(at []ir.Expr) ir.Expr {
		place := ir.Unflatten(positions.At(at[0]), picked.Shape)
		return choose(ir.Coordinate, at[1], ir.With(place, 2, picked.At(place...))).Cast(tensor.Int64)
	})
}

// suppress emits each class's best open box or -1, and closes those that overlap it.
func suppress(n *Node, _ ir.Value, state, given []ir.Value) (more ir.Value, next, emitted []ir.Value) {
	open, boxes, scores, threshold := state[0], given[0], given[1], given[2]
	ranked := open.Where(scores.Apply(ir.Max, -math.MaxFloat32), negativeInfinity)
	best := ranked.ArgReduce(ir.Max, ir.First, 2).Cast(ir.Coordinate)
	remaining := ir.Map(ir.Truth, open.Shape, func(at []ir.Expr) ir.Expr {
		chosen := best.At(at[0], at[1], ir.Coord(0))
		overlaps := n.overlapOf(boxes, at[0], chosen, at[2]).Greater(threshold.At())
		return open.At(at...).And(overlaps.Or(at[2].Equal(chosen)).Not())
	})
	return remaining.Flat().Reduce(ir.Max, 0), []ir.Value{remaining}, []ir.Value{open.Take(2, best).Where(best, -1)}
}

// overlapOf returns the intersection of two boxes over their union.
func (n *Node) overlapOf(boxes ir.Value, image, a, b ir.Expr) ir.Expr {
	span := func(box ir.Expr, axis int) (low, high ir.Expr) {
		first, second := boxes.At(image, box, ir.Coord(axis)), boxes.At(image, box, ir.Coord(axis+2))
		if n.Flag("center_point_box", false) {
			return first.Sub(second.Div(2)), first.Add(second.Div(2))
		}
		return first.Min(second), first.Max(second)
	}
	areaA := ir.Literal(boxes.Type, 1)
	areaB, shared := areaA, areaA
	for axis := range 2 {
		lowA, highA := span(a, axis)
		lowB, highB := span(b, axis)
		areaA, areaB = areaA.Mul(highA.Sub(lowA)), areaB.Mul(highB.Sub(lowB))
		shared = shared.Mul(highA.Min(highB).Sub(lowA.Max(lowB)).Max(0))
	}
	return ir.Select(shared.Greater(0), shared.Div(areaA.Add(areaB).Sub(shared)), 0)
}
