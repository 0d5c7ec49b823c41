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

func nonMaxSuppression(n *Node) ir.Value {
	scores, none := n.Ranked(1, 3), ir.Full(tensor.Int64, sym.ShapeOf(0, 3), 0)
	if !n.Has(2) || !n.Size(2).AtLeast(1) || scores.Shape.Count().Equal(0) {
		return none
	}
	overlap, ranked := scores.Like(0), scores.Each(func(x ir.Expr) ir.Expr { return ir.Select(x.IsNaN(), math.Inf(1), x) })
	if n.Has(3) {
		overlap = n.Scalar(3)
	}
	if n.Has(4) {
		ranked = n.Scalar(4).Apply(ir.Less, scores).Where(scores, math.NaN())
	}
	picked := ir.Suppress(n.corners(n.Shaped(0, scores.Dim(0), scores.Dim(2), 4)), ranked, overlap, n.Size(2).Min(scores.Dim(2)))
	positions := n.positionsOf(runningCount(picked.Like(0).Apply(ir.AtMost, picked).Flat()), picked)
	return ir.Map(tensor.Int64, sym.ShapeOf(positions.Shape, 3), func(at []ir.Expr) ir.Expr {
		place := ir.Unflatten(positions.At(at[0]), picked.Shape)
		return choose(ir.Coordinate, at[1], ir.With(place, 2, picked.At(place...))).Cast(tensor.Int64)
	})
}

// corners gives each box as its lower corner and then its upper one.
func (n *Node) corners(boxes ir.Value) ir.Value {
	return ir.Map(boxes.Type, boxes.Shape, func(at []ir.Expr) ir.Expr {
		first, second := boxes.At(at[0], at[1], at[2].Rem(2)), boxes.At(at[0], at[1], at[2].Rem(2).Add(2))
		if n.Flag("center_point_box", false) {
			return ir.Select(at[2].Less(2), first.Sub(second.Div(2)), first.Add(second.Div(2)))
		}
		return ir.Select(at[2].Less(2), first.Min(second), first.Max(second))
	}).WithOp(ir.MapOp{Stored: true})
}
