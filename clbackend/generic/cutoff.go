package generic

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
)

// cutoffWords is the histogram, the two words after it, and room for alignment.
const cutoffWords = 260

func planCutoff(p impl.Problem[ir.CutoffOp], dev impl.Device) (impl.Plan, error) {
	logits, local := p.Operands[ir.CutoffLogits], 1
	if !dev.CPU {
		local = dev.WorkGroup(groupSize)
	}
	if need := 4 * (local + cutoffWords); need > dev.LocalMem {
		return impl.Decline("it needs %d bytes of local memory", need)
	}
	k := templates.Kernel(local, logits.Dim(0), "team", "cutoff")
	k.Define(emit.Macros{"CHOICES": logits.Dim(1), "LANES": local})
	k.Load("load", logits, 1)
	k.Load("load_k", p.Operands[ir.CutoffK], 1)
	k.Load("load_p", p.Operands[ir.CutoffP], 1)
	k.Store("store", p.Value, p.Shape, 1)
	return impl.Plan{k}, nil
}
