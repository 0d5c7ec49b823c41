package passes

import (
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// groupWidth returns how many channels of its operand, an image, make each row of a Norm, or 0.
func groupWidth(norm ir.Value) int {
	x := norm.Operands[0].Base()
	channels, static := x.Dim(1).Static()
	for width := 1; static && width <= channels; width++ {
		if channels%width == 0 && x.Shape[2:].Count().Mul(width) == norm.Dim(-1) {
			return width
		}
	}
	return 0
}

// normalisesGroups reports a group or instance norm of a moved value.
func normalisesGroups(v ir.Value, moved map[ir.Value]ir.Value) bool {
	op, isNorm := v.Op.(ir.NormOp)
	return isNorm && op.Center && v.Epilogue == ir.Result(tensor.Float32, 0) && moved[v.Operands[0].Base()].Exists() &&
		!v.Shape.Count().Is(0) && groupWidth(v) > 0
}

// normaliseGroups computes such a norm from x, which has its channels last.
//
// One pass over x gives the sums and sums of squares of each channel in runs of pixels, and the statistics come from
// those. They are taken about the run's first pixel, so that a large mean doesn't cancel the variance.
func normaliseGroups(norm, x ir.Value) ir.Value {
	const run = 64
	sum, width := ir.ReduceOp{Combine: ir.Add}, groupWidth(norm)
	batch, pixels, channels := x.Dim(0), x.Shape[1:x.Rank()-1].Count(), x.Dim(-1)
	runs, groups, flat := pixels.CeilDiv(run), channels.Div(width), x.Reshape(batch, pixels, channels)
	sums := ir.Reduce(sum, tensor.Float32, sym.ShapeOf(batch, runs, 2, channels), sym.ShapeOf(run), func(at, i []ir.Expr) ir.Expr {
		first := at[1].Mul(run)
		pixel := first.Add(i[0])
		if !pixels.MultipleOf(run) {
			pixel = ir.Select(pixel.Less(pixels), pixel, first)
		}
		difference := flat.At(at[0], pixel, at[3]).Sub(flat.At(at[0], first, at[3]))
		return ir.Select(at[2].Equal(0), difference, difference.Mul(difference))
	}).Reshape(batch, runs, 2, groups, width)

	average := func(term func(at []ir.Expr, count, first, sum, squares ir.Expr) ir.Expr) ir.Value {
		return ir.Reduce(sum, tensor.Float32, sym.Shape{batch, groups}, sym.ShapeOf(runs, width), func(at, r []ir.Expr) ir.Expr {
			power := func(i int) ir.Expr { return sums.At(at[0], r[0], ir.Coord(i), at[1], r[1]) }
			count := ir.Coord(pixels).Sub(r[0].Mul(run)).Min(run).Cast(tensor.Float32)
			return term(at, count, flat.Reshape(batch, pixels, groups, width).At(at[0], r[0].Mul(run), at[1], r[1]), power(0), power(1))
		}).Div(norm.Dim(-1))
	}
	mean := average(func(_ []ir.Expr, count, first, sum, _ ir.Expr) ir.Expr { return count.Mul(first).Add(sum) })
	variance := average(func(at []ir.Expr, count, first, sum, squares ir.Expr) ir.Expr {
		offset := first.Sub(mean.At(at...))
		return squares.Add(offset.Mul(sum.Mul(2).Add(count.Mul(offset))))
	})
	factor := variance.Each(func(x ir.Expr) ir.Expr { return x.Like(1).Div(x.Add(norm.Op.(ir.NormOp).Epsilon).Apply(ir.Sqrt)) })
	return ir.Map(norm.Type, x.Shape, func(at []ir.Expr) ir.Expr {
		group := at[len(at)-1].Div(width)
		return x.At(at...).Sub(mean.At(at[0], group)).Mul(factor.At(at[0], group))
	})
}
