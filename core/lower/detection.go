package lower

import (
	"math"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var detectionOps = operators{
	"MaxRoiPool":        one(maxRoiPool, "pooled_shape spatial_scale"),
	"NonMaxSuppression": one(nonMaxSuppression, "center_point_box=0|1"),
	"RoiAlign": one(roiAlign, "coordinate_transformation_mode=half_pixel|output_half_pixel mode=avg|max",
		"output_height output_width sampling_ratio spatial_scale"),
}

// largest reads back the largest of some counts, each of which belongs to a region and to one of its two axes.
func (n *Node) largest(regions sym.Dim, count func(region ir.Expr, axis int) ir.Expr) sym.Shape {
	counts := ir.Reduce(maximising, ir.Coordinate, sym.ShapeOf(2), sym.Shape{regions}, func(axis, region []ir.Expr) ir.Expr {
		return ir.Select(axis[0].Equal(0), count(region[0], 0), count(region[0], 1))
	})
	largest := n.dims(counts.Apply(ir.Max, 1))
	if !largest.Count().AtMost(math.MaxInt32) {
		invalid("a region is too large")
	}
	return largest
}

func roiAlign(n *Node) ir.Value {
	x, count := n.Ranked(0, 4), n.Ranked(1, 2).Dim(0)
	regions, images := n.Shaped(1, count, 4), n.Shaped(2, count)
	bins, ratio := []int{n.Positive("output_height", 1), n.Positive("output_width", 1)}, n.Int("sampling_ratio", 0)
	shifted := n.Opset >= 16 && n.Text("coordinate_transformation_mode", "half_pixel") == "half_pixel"
	extent := func(region ir.Expr, axis int) (start, bin, samples ir.Expr) {
		edge := func(i int) ir.Expr { return regions.At(region, ir.Coord(i-axis)).Mul(n.Float("spatial_scale", 1)) }
		start, bin = edge(1), edge(3).Sub(edge(1)).Max(1).Div(bins[axis])
		if shifted {
			start, bin = edge(1).Sub(0.5), edge(3).Sub(edge(1)).Div(bins[axis])
		}
		return start, bin, ir.Select(ir.Literal(ir.Truth, ratio > 0), ratio, toCoordinate(bin.Apply(ir.Ceil)))
	}
	over := sym.ShapeOf(ratio, ratio)
	if ratio <= 0 {
		over = n.largest(count, func(region ir.Expr, axis int) ir.Expr {
			_, _, samples := extent(region, axis)
			return samples
		})
	}
	op := map[string]ir.ReduceOp{"avg": summing, "max": maximising}[n.Text("mode", "avg")]
	return ir.Reduce(op, x.Type, sym.ShapeOf(count, x.Dim(1), bins), over, func(at, sample []ir.Expr) ir.Expr {
		used, near, total, position := ir.Literal(ir.Truth, true), ir.Literal(ir.Truth, true), ir.Coord(1), make([]ir.Expr, 2)
		for axis := range position {
			start, bin, samples := extent(at[0], axis)
			place := start.Add(bin.Like(at[2+axis]).Mul(bin)).Add(bin.Like(sample[axis]).Add(0.5).Mul(bin).Div(bin.Like(samples)))
			used, total = used.And(sample[axis].Less(samples.Max(1))), total.Mul(samples.Max(0))
			near, position[axis] = near.And(place.AtLeast(-1)).And(place.AtMost(x.Dim(2+axis))), place.Clamp(0, x.Dim(2+axis).Sub(1))
		}
		value := n.bounded(images.At(at[0]), x.Dim(0), func(image ir.Expr) ir.Expr {
			terms := corners(x, []ir.Expr{image, at[1]}, position)
			if op == maximising { // ONNX takes the largest weighted corner, not the largest sample.
				return terms[0].Max(terms[1]).Max(terms[2]).Max(terms[3])
			}
			return sumOf(terms).Div(terms[0].Like(total))
		})
		return ir.Select(used, ir.Select(near.And(total.Greater(0)), value, 0), op.Identity(x.Type))
	})
}

func maxRoiPool(n *Node) ir.Value {
	x, count := n.Ranked(0, 4), n.Ranked(1, 2).Dim(0)
	regions, bins := n.Shaped(1, count, 5), n.perAxis("pooled_shape", 2, 1, 1)
	extent := func(region ir.Expr, axis int) (start, size ir.Expr) {
		edge := func(i int) ir.Expr {
			place := regions.At(region, ir.Coord(i-axis)).Mul(n.Float("spatial_scale", 1))
			return toCoordinate(ir.Select(place.Less(0), place.Sub(0.5), place.Add(0.5)))
		}
		return edge(2), single(edge(4).Sub(edge(2)).Add(1).Max(1)).Div(bins[axis])
	}
	over := n.largest(count, func(region ir.Expr, axis int) ir.Expr {
		_, size := extent(region, axis)
		return toCoordinate(size).Add(2).Min(x.Dim(2 + axis))
	})
	return ir.Reduce(maximising, x.Type, sym.ShapeOf(count, x.Dim(1), bins), over, func(at, step []ir.Expr) ir.Expr {
		filled, pixel := ir.Literal(ir.Truth, true), make([]ir.Expr, 2)
		for axis := range pixel {
			start, size := extent(at[0], axis)
			edge := func(offset int, round *ir.Func) ir.Expr {
				return toCoordinate(single(at[2+axis].Add(offset)).Mul(size).Apply(round)).Add(start).Clamp(0, x.Dim(2+axis))
			}
			first, end := edge(0, ir.Floor), edge(1, ir.Ceil)
			filled, pixel[axis] = filled.And(first.Less(end)), first.Add(step[axis]).Min(end.Sub(1))
		}
		return n.bounded(toCoordinate(regions.At(at[0], ir.Coord(0))), x.Dim(0), func(image ir.Expr) ir.Expr {
			return ir.Select(filled, x.At(image, at[1], pixel[0], pixel[1]), 0)
		})
	})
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
