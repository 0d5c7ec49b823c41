package generic

import (
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

const (
	// A few long reductions are split into this many parts, which a second launch combines.
	reduceParts = 64
	// That pays from this many terms for each work-item, while there are fewer work-items than fill a large GPU.
	longReduction, fullDevice = 64, 1 << 15
	// A window of up to this many terms is written out, within a bound on the kernel's length, so that it is a Map.
	largestWindow, unrolledCost = 25, 1024
)

func planReduce(p impl.Problem[ir.ReduceOp], dev impl.Device) (impl.Plan, error) {
	outputs, terms := p.Shape.Count(), p.Over.Count()
	if count, static := terms.Static(); static && count <= largestWindow && p.Op.Position == ir.NoPosition && count*p.Body.Cost() <= unrolledCost {
		return impl.Plan{fill(p.Value, unrolled(p, count), dev)}, nil
	}
	output, index := ir.Axis(0), ir.Axis(1)
	term := p.Body.At(slices.Concat(ir.Unflatten(output, p.Shape), ir.Unflatten(index, p.Over))...)

	lanes, long, full := 1, longReduction, fullDevice
	if dev.CPU {
		long, full = long*reduceParts, reduceParts
	} else if runsAlongMemory(p.Value) {
		lanes = impl.Class(terms.Div(4), 1, dev.WorkGroup(groupSize), 16)
	}
	whole := reduction{p, outputs, terms, lanes, 1, term, index}
	if terms.AtMost(lanes*long) || !outputs.AtMost(full/lanes) {
		return impl.Plan{whole.finish(dev)}, nil
	}

	values, positions := ir.Scratch(term.Type(), outputs, reduceParts), ir.Scratch(ir.Coordinate, outputs, reduceParts)
	whole.parts = reduceParts
	first, at := whole.kernel(dev), []ir.Expr{output, index}
	first.Put("keep", 2, 1, values, at, ir.Result(values.Type, 0))
	second := reduction{p, outputs, sym.Const(reduceParts), min(lanes, reduceParts), 1, values.At(at...), index}
	if p.Op.Position != ir.NoPosition {
		first.Put("keep_position", 2, 1, positions, at, ir.Result(positions.Type, 0))
		second.position = positions.At(at...)
	}
	return impl.Plan{first, second.finish(dev)}, nil
}

func unrolled(p impl.Problem[ir.ReduceOp], terms int) ir.Expr {
	total := p.Op.Identity(p.Body.Type())
	for i := range terms {
		total = total.Apply(p.Op.Combine, p.Body.At(slices.Concat(ir.Axes(p.Shape), ir.Unflatten(ir.Coord(i), p.Over))...))
	}
	return p.Epilogue.Given(total)
}

// runsAlongMemory reports whether neighbouring terms are neighbours in memory, so that work-items should share them.
func runsAlongMemory(v ir.Value) bool {
	for _, load := range v.Body.Find(ir.KindLoad) {
		at := slices.DeleteFunc(load.Args(), func(coordinate ir.Expr) bool { return coordinate.Is(0) })
		if len(at) == 0 {
			continue
		}
		for _, axis := range at[len(at)-1].Find(ir.KindAxis) {
			if axis.Index() < v.Rank() {
				return false
			}
		}
	}
	return true
}

// A reduction is one launch. Its term and position are expressions of an output's and a term's index.
type reduction struct {
	impl.Problem[ir.ReduceOp]
	outputs, terms sym.Dim
	lanes, parts   int
	term, position ir.Expr
}

// width is a pixel where the result could then be an image, as that of a wide pooling window can.
func (r reduction) width(dev impl.Device) int {
	if dev.UseImages && r.lanes*r.parts == 1 && r.Op.Position == ir.NoPosition && r.term.Type() == impl.Float && r.outputs.MultipleOf(emit.PixelWidth) {
		return emit.PixelWidth
	}
	return 1
}

func (r reduction) kernel(dev impl.Device) *emit.Kernel {
	local, t := dev.WorkGroup(groupSize), r.term.Type()
	if dev.CPU {
		local = dev.WorkGroup(16) // Few enough that every core gets some.
	}
	width := r.width(dev)
	outputs := r.outputs.Div(width)
	local = groupFor(outputs.Mul(r.parts*r.lanes), local)
	k := templates.Kernel(local, outputs.Mul(r.parts).CeilDiv(local/r.lanes), "reduce")
	k.Define(emit.Macros{
		"OUTPUTS": outputs, "WIDTH": width, "TERMS": r.terms, "LANES": r.lanes, "PARTS": r.parts, "T": emit.TypeName(t, width),
		"IDENTITY": r.Op.Identity(t), "POSITION": r.Op.Position != ir.NoPosition, "LAST": r.Op.Position == ir.Last,
	})
	k.Function("term", 2, width, r.term.At(ir.Axis(1), ir.Axis(0)))
	k.Function("position", 2, 1, r.position)
	x, y := ir.Result(t, 0), ir.Result(t, 1)
	if r.Op.Position == ir.NoPosition {
		k.Function("combine", 0, width, x.Apply(r.Op.Combine, y))
		return k
	}
	better := y.Less(x)
	if r.Op.Combine == ir.Min {
		better = x.Less(y)
	}
	k.Function("beats", 0, 1, ir.Select(x.Equal(x), better, y.Equal(y))) //nolint:gocritic // NaN beats every number.
	return k
}

func (r reduction) finish(dev impl.Device) *emit.Kernel {
	k := r.kernel(dev)
	k.Store("store", r.Value, sym.Shape{r.outputs}, r.width(dev))
	return k
}
