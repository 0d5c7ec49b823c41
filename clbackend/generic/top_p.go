package generic

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

const (
	// One work-group would take as long over a large vocabulary as a small model does over a step.
	topPParts = 32
	// The histogram has a bin for each value of a byte.
	topPBins = 256
)

func planTopP(p impl.Problem[ir.TopPOp], dev impl.Device) (impl.Plan, error) {
	logits, local := p.Operands[ir.TopPLogits], 1
	if !dev.CPU {
		local = dev.WorkGroup(groupSize)
	}
	shared := emit.Shared(
		emit.Float.Field("scratch", local), emit.Float.Field("masses", topPBins), emit.Uint.Field("bins", topPBins), emit.Uint.Field("sixteens", 16),
		emit.Uint.Field("found"), emit.Uint.Field("wanted"), emit.Uint.Field("length"), emit.Uint.Field("high"), emit.Uint.Field("low"))
	if err := dev.Holds(shared); err != nil {
		return nil, err
	}
	rows, share := logits.Dim(0), impl.CeilDiv(logits.Dim(1).Fix(), topPParts)
	// Each phase writes what is listed for it, and reads what the earlier ones wrote.
	type scratch struct {
		name, cType string
		value       ir.Value
	}
	phases := [][]scratch{
		{{"TOPS", "float", ir.Scratch(impl.Float, rows, topPParts)}},
		{{"HISTOGRAMS", "uint", ir.Scratch(tensor.Uint32, rows, topPParts, topPBins)}},
		{
			{"CANDIDATES", "float", ir.Scratch(impl.Float, rows, topPParts, share)},
			{"LENGTHS", "int", ir.Scratch(tensor.Int32, rows, topPParts)},
			{"MASSES", "float", ir.Scratch(impl.Float, rows)},
		},
		nil,
	}
	var plan impl.Plan
	for phase, writes := range phases {
		k := templates.Kernel(local, rows.Mul(topPParts), "team", "top_p")
		k.Shared = shared
		if writes == nil {
			k.Groups = rows
			k.Store("store", p.Value, p.Shape, 1)
		}
		k.Define(emit.Macros{"PHASE": phase, "CHOICES": logits.Dim(1).Fix(), "PARTS": topPParts, "SHARE": share, "LANES": local})
		for operand, name := range []string{"load", "load_scale", "load_k", "load_p", "load_gap"} {
			k.Load(name, p.Operands[operand], 1)
		}
		for _, earlier := range phases[:phase] {
			for _, s := range earlier {
				k.Raw(s.name, s.cType, s.value)
			}
		}
		for _, s := range writes {
			k.RawOutput(s.name, s.cType, s.value)
		}
		plan = append(plan, k)
	}
	return plan, nil
}
