package generic

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
)

// planDot serves products of few rows on a GPU, and every product elsewhere.
func planDot(p impl.MatMul, dev impl.Device) (impl.Plan, error) {
	// Sixteen sums fit the registers of both kinds of device.
	tokens := impl.Class(p.M, 1, 4, 4)
	rows, tiles, local, width := min(16/tokens, 8), 1, 1, emit.Width(p.K, 16)
	if dev.CPU {
		tiles = 8 // A work-group should outlast the cost of starting it.
	} else {
		width = min(width, 8)
		fitting := dev.LocalMem / (4 * 2 * (tokens*rows + 1))
		local = impl.Class(p.K.Div(2*width), 1, dev.WorkGroup(min(groupSize, fitting)), 16)
	}
	k := templates.Kernel(local, p.Batch.Mul(p.M.CeilDiv(tokens)).Mul(p.N.CeilDiv(rows*tiles)), "team", "dot")
	packed := p.Op.Bits > 0 && width >= 8
	k.Define(emit.Macros{"TOKENS": tokens, "ROWS": rows, "TILES": tiles, "WIDTH": width, "LANES": local, "PACKED": packed})
	p.Describe(k, 1)
	p.LoadNormalised(k, width, p.M.AtMost(tokens))
	if !packed {
		k.Load("load_b", p.B, width)
		return impl.Plan{k}, nil
	}
	weights, zeros := p.Operands[ir.MatMulB], p.Operands[ir.MatMulZeros]
	k.Raw("WEIGHTS", "uchar", weights)
	k.Define(emit.Macros{"ROW_BYTES": weights.Dim(1), "WHOLE_ZEROS": !zeros.Exists() || zeros.Type.IsInteger()})
	p.LoadScales(k)
	return impl.Plan{k}, nil
}
