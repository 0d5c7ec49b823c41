package generic

import (
	"math"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

const (
	attentionRows   = 8  // each keeps its sums in registers
	attentionKeys   = 64 // every work-item scans this many scores for their maximum
	attentionSplits = 16 // what joins them is unrolled
	earlyFloats     = 96 // a work-item's sums, and the values that it loads with the keys
)

func planAttention(p impl.Attention, dev impl.Device) (impl.Plan, error) {
	rows := attentionRows
	if p.Queries.Is(1) {
		rows = min(p.Group, rows)
	}
	widest := min(emit.Width(sym.Const(p.Size), 16), emit.Width(sym.Const(p.ValueSize), 16))
	local, width := 1, widest
	if !dev.CPU {
		local, width = dev.WorkGroup(attentionKeys), min(width, 4)
	}
	team := func() int { return min(impl.PowerOfTwo(p.ValueSize/width), local) }
	shared := func() emit.Type {
		vector, slices := emit.Floats(width), local/team()
		return emit.Shared(
			vector.Field("queries", rows, p.Size/width), vector.Field("outputs", slices, p.ValueSize/width),
			emit.Float.Field("scores", rows, attentionKeys), emit.Float.Field("weights", rows, attentionKeys*impl.CeilDiv(local, attentionKeys)),
			emit.Float.Field("totals", slices), emit.Int.Field("arrival"))
	}
	// With one query there are too few heads to fill a GPU, so the keys are split as well.
	groups, splits := p.Batch.Mul(p.KVHeads).Mul(p.Queries.Mul(p.Group).CeilDiv(rows)), 1
	if !dev.CPU && p.Queries.Is(1) {
		// It waits for its loads, so it has more work-items to make them at once.
		local, width = dev.WorkGroup(groupSize/2), min(widest, 8)
		if p.Mixed || groups.AtMost(dev.ComputeUnits) {
			splits, local = attentionSplits, dev.WorkGroup(groupSize)
			if isDesktop(dev) && p.KVHeads*splits > 2*dev.ComputeUnits {
				splits /= 2 // The rest would wait for a second wave.
			}
		}
		for local > attentionKeys && dev.Holds(shared()) != nil {
			local /= 2
		}
	}
	if err := dev.Holds(shared()); err != nil {
		return nil, err
	}

	k := templates.Kernel(local, groups.Mul(splits), "share", "attention")
	k.Shared = shared()
	k.Define(emit.Macros{"ROWS": rows, "KEYS": attentionKeys, "SPLITS": splits, "TEAM": team(), "WIDTH": width})
	held := (rows + impl.CeilDiv(attentionKeys, local/team())) * impl.CeilDiv(p.ValueSize/width, team()) * width
	// The last work-group to arrive joins one row's splits sooner than a launch does, and several rows' later.
	joins := splits > 1 && rows == 1 && !p.Mixed
	k.Define(emit.Macros{"EARLY": isDesktop(dev) && p.Queries.Is(1) && held <= earlyFloats, "JOINS": joins})
	p.Describe(k)
	p.LoadAndAppend(k, rows, width)
	if splits == 1 {
		p.StoreResults(k, width)
		return impl.Plan{k}, nil
	}
	k.Define(emit.Macros{"ALL_TILES": groups})
	if joins {
		k.UseCounters()
		k.RawOutput("PARTIAL", "int", ir.Scratch(ir.Coordinate, groups, splits, p.ValueSize+2))
		p.StoreResults(k, 1)
		return impl.Plan{k}, nil
	}
	heads := sym.ShapeOf(splits, p.Batch, p.Dim(2))
	sums, tops, totals := ir.Scratch(impl.Float, heads, p.ValueSize), ir.Scratch(impl.Float, heads), ir.Scratch(impl.Float, heads)
	k.Store("store_sums", sums, sums.Shape, width)
	k.Store("store_top", tops, heads, 1)
	k.Store("store_total", totals, heads, 1)
	join, at, width := forEach(p.Shape.With(0, p.Batch), p.Type.Bits(), dev)
	join.Put("compute", 1, width, p.Value, at, joinSplits(p, sums, tops, totals, []ir.Expr{at[0], at[2], at[3]}))
	return impl.Plan{k, join}, nil
}

// joinSplits adds up the splits' sums and totals, each of which is relative to its own highest score.
func joinSplits(p impl.Attention, sums, tops, totals ir.Value, at []ir.Expr) ir.Expr {
	of := func(v ir.Value, split int) ir.Expr {
		return v.At(append([]ir.Expr{ir.Coord(split)}, at[:v.Rank()-1]...)...)
	}
	top := ir.Literal(impl.Float, -math.MaxFloat32)
	for split := range tops.Dim(0).Fix() {
		top = top.Max(of(tops, split))
	}
	sum, total := ir.Literal(impl.Float, 0), ir.Literal(impl.Float, 0)
	for split := range tops.Dim(0).Fix() {
		weight := of(tops, split).Sub(top).Apply(ir.Exp)
		sum, total = sum.Add(weight.Mul(of(sums, split))), total.Add(weight.Mul(of(totals, split)))
	}
	return sum.Mul(p.Normaliser(at[1], total, top))
}
