package lower

import (
	"math"
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var sliceOps = operators{
	"CenterCropPad":   one(centerCropPad, "axes").takes(2),
	"Pad":             one(pad, "mode=constant|reflect|edge|wrap pads value").takes(4),
	"ReverseSequence": one(reverseSequence, "batch_axis=0|1 time_axis=0|1").takes(2),
	"Slice":           one(slice, "axes ends starts").takes(5),
	"Split":           many(split, "axis num_outputs split").takes(2).gives(unbounded),
	"Trilu":           one(trilu, "upper").takes(2),
}

func slice(n *Node) ir.Value {
	x, starts := n.Input(0), n.DimsOr(1, "starts")
	ends, axes, steps := n.DimsOr(2, "ends"), n.Axes(3, x.Rank()), slices.Repeat([]int{1}, len(starts))
	if len(axes) == 0 {
		axes = checkAxes(ir.Range(0, len(starts)), x.Rank())
	}
	if n.Has(4) {
		steps = n.Dims(4).Fix()
	}
	if len(ends) != len(starts) || len(axes) != len(starts) || len(steps) != len(starts) || slices.Contains(steps, 0) {
		invalid("starts %v, ends %v, axes %v and steps %v don't describe a slice", starts, ends, axes, steps)
	}
	for i, axis := range checkDistinct(axes) {
		// No axis is longer than this, and larger steps would overflow.
		x = strided(x, axis, starts[i], ends[i], min(max(steps[i], -math.MaxInt32), math.MaxInt32))
	}
	return x
}

func strided(x ir.Value, axis int, start, end sym.Dim, step int) ir.Value {
	size := x.Dim(axis)
	clamp := func(index sym.Dim, low int, high sym.Dim) sym.Dim {
		if !index.AtLeast(0) {
			index = index.Add(size)
		}
		return index.Max(low).Min(high)
	}
	var length sym.Dim
	if step > 0 {
		start = clamp(start, 0, size)
		length = clamp(end, 0, size).Sub(start).Max(0).CeilDiv(step)
	} else {
		start = clamp(start, 0, size.Sub(1))
		length = start.Sub(clamp(end, -1, size.Sub(1))).Max(0).CeilDiv(-step)
	}
	if step == 1 {
		return x.Slice(axis, start, length)
	}
	return ir.Map(x.Type, x.Shape.With(axis, length), func(at []ir.Expr) ir.Expr {
		return x.At(ir.With(at, axis, at[axis].Mul(step).Add(start))...)
	})
}

func split(n *Node) []ir.Value {
	x, count := n.Input(0), len(n.source.Outputs)
	axis, lengths := n.Axis(x.Rank(), 0), n.DimsOr(1, "split")
	if len(lengths) == 0 {
		if n.Int("num_outputs", count) != count {
			invalid("num_outputs is %d, but there are %d outputs", n.Int("num_outputs"), count)
		}
		part := x.Dim(axis).CeilDiv(count)
		lengths = append(slices.Repeat(sym.Shape{part}, count-1), x.Dim(axis).Sub(part.Mul(count-1)))
	}
	return splitBy(x, axis, checkLength("split", lengths, count))
}

func splitBy(x ir.Value, axis int, lengths sym.Shape) []ir.Value {
	var start sym.Dim
	parts := make([]ir.Value, len(lengths))
	for i, length := range lengths {
		if !length.AtLeast(0) || !length.AtMost(x.Dim(axis)) {
			invalid("can't split axis %d of %v into %v", axis, x.Shape, lengths)
		}
		parts[i], start = x.Slice(axis, start, length), start.Add(length)
	}
	if !start.Equal(x.Dim(axis)) {
		invalid("can't split axis %d of %v into %v", axis, x.Shape, lengths)
	}
	return parts
}

func pad(n *Node) ir.Value {
	x := n.Input(0)
	axes, fill := orAll(n.Axes(3, x.Rank()), x.Rank()), x.Like(n.Float("value", 0))
	if n.Has(2) {
		fill = n.Scalar(2)
	}
	pads := checkLength("pads", n.DimsOr(1, "pads"), 2*len(axes))
	for i, axis := range checkDistinct(axes) {
		before, after := pads[i], pads[i+len(axes)]
		if mode := n.Text("mode", "constant"); mode == "constant" {
			x = padWith(x, axis, before, after, fill)
		} else {
			x = extend(padWith(x, axis, before.Min(0), after.Min(0), fill), axis, before.Max(0), after.Max(0), borders[mode])
		}
	}
	return x
}

// padWith adds elements, given as to Value.Like, at the ends of an axis. Negative amounts crop.
func padWith(x ir.Value, axis int, before, after sym.Dim, fill any) ir.Value {
	if before.Is(0) && after.Is(0) {
		return x
	}
	return ir.Map(x.Type, checkShape(x.Shape.With(axis, x.Dim(axis).Add(before).Add(after))), func(at []ir.Expr) ir.Expr {
		from := at[axis].Sub(before)
		return ir.Select(from.Within(x.Dim(axis)), x.At(ir.With(at, axis, from)...), x.Like(fill).At())
	})
}

// A border brings any coordinate into an axis that isn't empty.
type border func(i, size ir.Expr) ir.Expr

var borders = map[string]border{
	"edge": func(i, size ir.Expr) ir.Expr { return i.Clamp(0, size.Sub(1)) },
	"wrap": floorMod,
	"reflect": func(i, size ir.Expr) ir.Expr {
		period := size.Sub(1).Mul(2).Max(1)
		return floorMod(i, period).Min(period.Sub(floorMod(i, period)))
	},
	"symmetric": func(i, size ir.Expr) ir.Expr {
		period := size.Mul(2)
		return floorMod(i, period).Min(period.Sub(1).Sub(floorMod(i, period)))
	},
}

func extend(x ir.Value, axis int, before, after sym.Dim, inside border) ir.Value {
	if before.Add(after).Equal(0) {
		return x
	}
	if x.Dim(axis).Equal(0) {
		invalid("axis %d of %v is empty, so there is nothing to pad it with", axis, x.Shape)
	}
	return ir.Map(x.Type, checkShape(x.Shape.With(axis, x.Dim(axis).Add(before).Add(after))), func(at []ir.Expr) ir.Expr {
		return x.At(ir.With(at, axis, inside(at[axis].Sub(before), ir.Coord(x.Dim(axis))))...)
	})
}

func centerCropPad(n *Node) ir.Value {
	x := n.Input(0)
	axes := orAll(checkAxes(n.Ints("axes"), x.Rank()), x.Rank())
	for i, size := range checkLength("shape", n.Dims(1), len(axes)) {
		extra := size.Sub(x.Dim(axes[i]))
		before := extra.Div(2)
		if !extra.AtLeast(0) {
			before = extra.CeilDiv(2)
		}
		x = padWith(x, axes[i], before, extra.Sub(before), 0)
	}
	return x
}

func reverseSequence(n *Node) ir.Value {
	x, batch, time := n.RankedFrom(0, 2), n.Int("batch_axis", 1), n.Int("time_axis", 0)
	checkDistinct([]int{batch, time})
	return reverseUpTo(x, time, batch, n.lengths(1, x.Dim(batch), x.Dim(time)))
}

// lengths returns input i, which holds the length of each sequence in a batch, as coordinates.
func (n *Node) lengths(i int, batch, longest sym.Dim) ir.Value {
	return ir.Zip(ir.Coordinate, func(length ...ir.Expr) ir.Expr {
		return n.Checked(length[0].Cast(ir.Coordinate), length[0].Within(longest.Add(1)), "a sequence's length is out of range")
	}, n.Shaped(i, batch))
}

func reverseUpTo(x ir.Value, time, batch int, lengths ir.Value) ir.Value {
	return ir.Map(x.Type, x.Shape, func(at []ir.Expr) ir.Expr {
		mirrored := lengths.At(at[batch]).Sub(1).Sub(at[time])
		return x.At(ir.With(at, time, ir.Select(mirrored.AtLeast(0), mirrored, at[time]))...)
	})
}

func trilu(n *Node) ir.Value {
	x, diagonal := n.RankedFrom(0, 2), ir.Literal(tensor.Int64, 0)
	if n.Has(1) {
		diagonal = n.Scalar(1).At()
	}
	return ir.Map(x.Type, x.Shape, func(at []ir.Expr) ir.Expr {
		offset := diagonal.Like(at[len(at)-1].Sub(at[len(at)-2]))
		if n.Flag("upper", true) {
			return ir.Select(offset.AtLeast(diagonal), x.At(at...), 0)
		}
		return ir.Select(offset.AtMost(diagonal), x.At(at...), 0)
	})
}
