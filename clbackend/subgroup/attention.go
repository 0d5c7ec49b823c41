package subgroup

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

const (
	// A task keeps the sums of this many heads, which share its keys.
	taskHeads = 4
	// With few heads, this many work-groups share the keys of each.
	keyGroups = 4
)

// PlanAttention attends for single queries.
func PlanAttention(p impl.Attention, dev impl.Device) (impl.Plan, error) {
	rows, width := min(p.Group, taskHeads), min(emit.Width(sym.Const(p.Size), 4), emit.Width(sym.Const(p.ValueSize), 4))
	if dev.Subgroups == "" || !p.Queries.Is(1) {
		return impl.Decline("it serves one query, with subgroups")
	}
	groups, shares := p.Batch.Mul(p.KVHeads*impl.CeilDiv(p.Group, rows)), 1
	if p.Mixed || groups.AtMost(4*dev.ComputeUnits) {
		shares = keyGroups
	}
	splits := shares * groupTasks
	// A part is a task's sums, and then its highest score and its total, each in a vector of its own.
	parts := ir.Scratch(impl.Float, p.Batch, p.KVHeads*p.Group, splits, p.ValueSize+2*width)
	sizes := emit.Macros{"ROWS": rows, "SHARES": shares, "WIDTH": width, "SPLITS": splits}

	k := newKernel(dev, groups.Mul(shares), "attention", emit.Floats(width).Field("kept", rows*p.Size/width))
	if err := dev.Holds(k.Shared); err != nil {
		return nil, err
	}
	k.Define(sizes)
	p.Describe(k)
	p.LoadAndAppend(k, rows, width)
	k.Store("store_part", parts, parts.Shape, width)

	join := templates.Kernel(dev.WorkGroup(keyGroups*groupTasks), p.Batch.Mul(p.KVHeads*p.Group), "join")
	join.Shared = emit.Shared(emit.Float.Field("tops", splits), emit.Float.Field("weights", splits), emit.Float.Field("totals", splits))
	join.Define(sizes)
	p.Describe(join)
	join.Load("load_part", parts, width)
	join.Load("load_number", parts, 1)
	p.StoreResults(join, width)
	return impl.Plan{k, join}, nil
}
