package lower

import (
	"math"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

var roiOps = operators{
	"MaxRoiPool": one(maxRoiPool, "pooled_shape spatial_scale").takes(2),
	"RoiAlign": one(roiAlign, "coordinate_transformation_mode=half_pixel|output_half_pixel mode=avg|max",
		"output_height output_width sampling_ratio spatial_scale").takes(3),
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
