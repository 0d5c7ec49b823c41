package generic

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
)

func planCutoff(p impl.Problem[ir.CutoffOp], dev impl.Device) (impl.Plan, error) {
	logits, local := p.Operands[ir.CutoffLogits], 1
	if !dev.CPU {
		local = dev.WorkGroup(groupSize)
	}
	k := templates.Kernel(local, logits.Dim(0), "team", "cutoff")
	k.Define(emit.Macros{"CHOICES": logits.Dim(1), "LANES": local})
	k.Load("load", logits, 1)
	k.Load("load_k", p.Operands[ir.CutoffK], 1)
	k.Load("load_p", p.Operands[ir.CutoffP], 1)
	k.Store("store", p.Value, p.Shape, 1)
	return impl.Plan{k}, nil
}
