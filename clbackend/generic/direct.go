package generic

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
)

// A work-item computes up to this many rows of one pixel, and a work-group up to directSide such blocks each way.
const directRows, directSide = 4, 8

// planDirect serves GPUs whose local memory isn't real, and CPUs that are asked for images.
func planDirect(p impl.MatMul, dev impl.Device) (impl.Plan, error) {
	switch {
	case dev.CPU && !dev.UseImages:
		return impl.Decline("it is for images, and for GPUs")
	case !dev.CPU && dev.LocalMemIsReal:
		return impl.Decline("local memory is faster here")
	case !dev.UseImages && p.FewRows(directRows):
		return impl.Decline("with so few rows, work-items should share each sum")
	}
	rows, columns, local := p.RowClass(directRows), emit.PixelWidth*p.Op.Parts, dev.WorkGroup(directSide*directSide)
	across, width := min(local, directSide), emit.Width(p.K, emit.PixelWidth)
	if rows < directRows {
		local = groupFor(p.N.CeilDiv(columns), local)
		across = local
	}
	k := templates.Kernel(local, p.Batch.Mul(p.M.CeilDiv(local/across*rows)).Mul(p.N.CeilDiv(across*columns)), "direct")
	packed := p.HasNibbles(8) && p.K.MultipleOf(8)
	if packed {
		width = 8
		p.LoadNibbles(k)
	} else {
		k.Load("load_b", p.B, width)
	}
	k.Load("load_a", p.A, width)
	k.Define(emit.Macros{"ROWS": rows, "COLUMNS": columns, "ACROSS": across, "WIDTH": width, "PACKED": packed})
	p.DescribeFours(k)
	return impl.Plan{k}, nil
}
