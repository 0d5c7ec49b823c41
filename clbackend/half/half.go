// Package half is the overlay for devices with cl_khr_fp16. Where a product's operands may be rounded to float16, it
// multiplies them so, and adds up in float32.
package half

import (
	"embed"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
)

// Overlay lists the implementations.
var Overlay = impl.Overlay{
	Name:   "half",
	Serves: func(dev impl.Device) bool { return dev.FP16 },
	// Operands that take half the registers matter where a tile can't be shared through local memory instead.
	Pays:            func(dev impl.Device) bool { return !dev.CPU && !dev.LocalMemIsReal },
	Implementations: []impl.Implementation{impl.ForMatMul("half/gemm", planGEMM)},
}

//go:embed *.cl
var files embed.FS

var templates = impl.Templates{Files: files}

const (
	// A work-item computes a block of this many rows and columns, and a work-group up to groupSide blocks each way.
	block, groupSide = 4, 8
	fewestRows       = 2 * block
)

func planGEMM(p impl.MatMul, dev impl.Device) (impl.Plan, error) {
	local, width := dev.WorkGroup(groupSide*groupSide), emit.Width(p.K, 8)
	switch {
	case p.Op.Whole:
		return impl.Decline("it would round the products of integers")
	case !p.Op.AllowFP16:
		return impl.Decline("it would round the operands to float16")
	case p.FewRows(fewestRows):
		return impl.Decline("with so few rows, reading the weights takes longer than multiplying")
	case width < 2:
		return impl.Decline("K must be even")
	}
	across := min(local, groupSide)
	k := templates.Kernel(local, p.Batch.Mul(p.M.CeilDiv(local/across*block)).Mul(p.N.CeilDiv(across*block*p.Op.Parts)), "gemm")
	k.Define(emit.Macros{"SIDE": block, "ACROSS": across, "WIDTH": width, "STAND_IN": dev.StandIn})
	p.DescribeFours(k)
	k.Load("load_a", p.A, width)
	k.Load("load_b", p.B, width)
	return impl.Plan{k}, nil
}
