package generic

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
)

func planChoose(p impl.Problem[ir.ChooseOp], dev impl.Device) (impl.Plan, error) {
	scores := p.Operands[0]
	count, local := scores.Dim(1).Fix(), 1
	shared := emit.Shared(emit.Float.Field("scores", count))
	switch {
	case scores.Type.Compute() != impl.Float:
		return impl.Decline("it compares float32, not %v", scores.Type)
	case dev.Holds(shared) != nil:
		return impl.Decline("a row doesn't fit in local memory")
	case !dev.CPU:
		local = dev.WorkGroup(min(impl.PowerOfTwo(count), groupSize))
	}
	k := templates.Kernel(local, p.Dim(0), "share", "choose")
	k.Shared = shared
	k.Define(emit.Macros{"SCORES": count, "CHOICES": p.Dim(1)})
	k.Load("load", scores, 1)
	k.Store("store", p.Value, p.Shape, 1)
	return impl.Plan{k}, nil
}

func planGroup(p impl.Problem[ir.GroupOp], dev impl.Device) (impl.Plan, error) {
	chosen, local := p.Operands[0], 1
	if !dev.CPU {
		local = dev.WorkGroup(groupSize)
	}
	shared := emit.Shared(emit.Int.Field("loads", p.Op.Experts), emit.Int.Field("found", local))
	if err := dev.Holds(shared); err != nil {
		return nil, err
	}
	pairs := chosen.Shape.Count()
	k := templates.Kernel(local, p.Op.Experts, "share", "group")
	k.Shared = shared
	k.Define(emit.Macros{"EXPERTS": p.Op.Experts, "ROWS": p.Op.Rows, "PAIRS": pairs, "CHOICES": chosen.Dim(1), "GROUPS": p.Op.Groups(pairs)})
	k.Load("load", chosen.Flat(), 1)
	k.Store("store", p.Value, p.Shape, 1)
	return impl.Plan{k}, nil
}
