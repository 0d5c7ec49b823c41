package generic

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
)

// A block of outputs is large enough to pay for unpacking its operands, and with them fits a core's second cache.
const panelTall, panelWide, panelDepth = 144, 128, 128

func planPanel(p impl.MatMul, dev impl.Device) (impl.Plan, error) {
	switch {
	case !dev.CPU:
		return impl.Decline("it keeps its blocks in a CPU's caches")
	case p.FewRows(16):
		return impl.Decline("too few rows to pay for unpacking the weights")
	}
	// The sums take three quarters of the registers, of which there are twice as many when they are 16 wide.
	rows, vectors, wide := 6, 1, panelWide
	if dev.VectorWidth >= 16 {
		rows, vectors = 12, 2
	}
	if dev.ComputeUnits > 4 {
		wide /= 2 // So that every core gets some.
	}
	k := templates.Kernel(1, p.Batch.Mul(p.M.CeilDiv(panelTall)).Mul(p.N.CeilDiv(wide)), "panel")
	width, stored := emit.Width(p.K, 16), emit.Width(p.Dim(-1), 16/p.Op.Parts)
	k.Define(emit.Macros{
		"TALL": panelTall, "WIDE": wide, "DEPTH": panelDepth, "ROWS": rows, "VECTORS": vectors, "WIDTH": width, "RESULTS": stored * p.Op.Parts,
	})
	k.Load("load_a", p.A, width)
	k.Load("load_b", p.B, width)
	p.Describe(k, stored)
	p.DescribeIndex(k)
	return impl.Plan{k}, nil
}
