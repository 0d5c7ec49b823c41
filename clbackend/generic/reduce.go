package generic

import (
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

const (
	// A window of up to this many terms is written out, within a bound on the kernel's length, so that it is a Map.
	largestWindow, unrolledCost = 25, 1024
	// These fill a large GPU.
	fullDevice, fullGroups = 1 << 17, 1 << 9
	// Work-groups share an output if each work-item would have more loads than this, and are then left with about the second.
	longReduction, shortReduction = 16, 4
	// Unless the outputs are known to be few, that is the most parts.
	reduceParts = 64
)

// A reduction says how outputs and terms are divided among work-items. See reduce.cl.
type reduction struct {
	outputs, terms             sym.Dim
	along                      bool
	width, lanes, parts, local int
}

func planReduce(p impl.Problem[ir.ReduceOp], dev impl.Device) (impl.Plan, error) {
	if count, static := p.Over.Count().Static(); static && count <= largestWindow && p.Op.Position == ir.NoPosition && count*p.Body.Cost() <= unrolledCost {
		return impl.Plan{fill(p.Value, unrolled(p, count), dev)}, nil
	}
	r := reduction{outputs: p.Shape.Count(), terms: p.Over.Count(), width: 1, lanes: 1, parts: 1}
	if dev.CPU {
		r.shareAmongCores(p, dev)
	} else {
		r.shareOnGPU(p, dev)
	}
	return impl.Plan{r.kernel(p)}, nil
}

// vectorise takes floats in vectors of up to that width, in the direction of memory.
func (r *reduction) vectorise(p impl.Problem[ir.ReduceOp], widest int) {
	r.along = runsAlongMemory(p.Value)
	switch {
	case p.Op.Position != ir.NoPosition || p.Body.Type() != impl.Float:
	case r.along:
		r.width = emit.Width(r.terms, widest)
		r.terms = r.terms.Div(r.width)
	default:
		r.width = emit.Width(r.outputs, widest)
		r.outputs = r.outputs.Div(r.width)
	}
}

func (r *reduction) shareAmongCores(p impl.Problem[ir.ReduceOp], dev impl.Device) {
	const long, widest = 1 << 12, 16
	if !r.terms.AtMost(long) && r.outputs.AtMost(reduceParts) {
		r.vectorise(p, widest)
		r.parts, r.local = reduceParts, 1
		return
	}
	if dev.UseImages && !runsAlongMemory(p.Value) {
		r.vectorise(p, emit.PixelWidth)
	}
	r.local = groupFor(r.outputs, dev.WorkGroup(16)) // Few enough that every core gets some.
}

func (r *reduction) shareOnGPU(p impl.Problem[ir.ReduceOp], dev impl.Device) {
	// This many vectors side by side are a cache line.
	const fewestAcross, warp = 8, 32
	r.vectorise(p, 4)
	r.local = dev.WorkGroup(groupSize)
	if r.along {
		r.lanes = impl.Class(r.terms.Div(max(4/r.width, 2)), 1, r.local, 16)
		// Lanes that aren't needed to fill the device only add barriers.
		for count, static := r.outputs.Static(); static && r.lanes > warp && count*r.lanes > 2*fullDevice; {
			r.lanes /= 2
		}
	} else if !r.terms.AtMost(longReduction) && r.outputs.AtMost(fullDevice) {
		r.lanes = impl.Class(r.terms.Div(2*shortReduction), 1, max(r.local/fewestAcross, 1), 32)
	}
	r.local = groupFor(r.outputs.Mul(r.lanes), r.local)
	tiles := r.outputs.CeilDiv(r.local / r.lanes)
	if r.terms.AtMost(r.lanes*longReduction) || !tiles.AtMost(fullGroups/4) {
		return
	}
	most := reduceParts
	if count, static := tiles.Static(); static {
		most = min(fullGroups/max(count, 1), 2*shortReduction*r.lanes)
	}
	r.parts = impl.Class(r.terms.Div(r.lanes*shortReduction), min(reduceParts/4, most), most, 4)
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
		isTerm := func(axis ir.Expr) bool { return axis.Index() >= v.Rank() }
		if len(at) == 0 || !slices.ContainsFunc(load.Find(ir.KindAxis), isTerm) {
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

func (r *reduction) kernel(p impl.Problem[ir.ReduceOp]) *emit.Kernel {
	t, position := p.Body.Type(), p.Op.Position
	k := templates.Kernel(r.local, r.outputs.CeilDiv(r.local/r.lanes).Mul(r.parts), "reduce")
	best := []emit.Field{emit.Vector(t, r.width).Field("value").AlignedTo(4)} // It is copied as ints.
	if position != ir.NoPosition {
		best = append(best, emit.Int.Field("position"))
	}
	k.Shared = emit.Shared(emit.Struct("Best", best...).Field("best", r.local))
	k.Define(emit.Macros{
		"OUTPUTS": r.outputs, "TERMS": r.terms, "ALONG": r.along, "WIDTH": r.width, "LANES": r.lanes, "PARTS": r.parts,
		"T": emit.TypeName(t, r.width), "IDENTITY": p.Op.Identity(t), "POSITION": position != ir.NoPosition, "LAST": position == ir.Last,
	})
	if r.parts > 1 {
		const wordsOfADoubleAndItsPosition = 4
		k.UseCounters()
		k.RawOutput("PARTIAL", "int", ir.Scratch(ir.Coordinate, r.outputs, r.parts, max(r.width, wordsOfADoubleAndItsPosition)))
	}
	x, y := ir.Result(t, 0), ir.Result(t, 1)
	output, index, stored := ir.Axis(1), ir.Axis(0), r.width
	if r.along {
		output, index, stored = index, output, 1
	}
	k.Function("term", 2, r.width, p.Body.At(slices.Concat(ir.Unflatten(output, p.Shape), ir.Unflatten(index, p.Over))...))
	k.Store("store", p.Value, sym.Shape{p.Shape.Count()}, stored)
	if position == ir.NoPosition {
		k.Function("combine", 0, r.width, x.Apply(p.Op.Combine, y))
		k.Function("combine_elements", 0, 1, x.Apply(p.Op.Combine, y))
		return k
	}
	better := y.Less(x)
	if p.Op.Combine == ir.Min {
		better = x.Less(y)
	}
	k.Function("beats", 0, 1, ir.Select(x.Equal(x), better, y.Equal(y))) //nolint:gocritic // NaN beats every number.
	return k
}
