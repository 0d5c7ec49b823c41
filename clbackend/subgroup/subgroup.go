// Package subgroup is the overlay for devices with subgroups, Khronos's or Intel's. A subgroup adds up a row
// by itself, with no local memory and no barrier. The kernels work at whatever size the compiler gives subgroups.
package subgroup

import (
	"embed"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

// Overlay lists the implementations.
var Overlay = impl.Overlay{
	Name:     "subgroup",
	Serves:   func(dev impl.Device) bool { return dev.Subgroups != "" },
	Standard: func(dev impl.Device) string { return dev.Subgroups },
	// A CPU's subgroup is one vector, which the generic kernels for it fill just as well.
	Pays: func(dev impl.Device) bool { return !dev.CPU },
	Implementations: []impl.Implementation{
		impl.ForMatMul("subgroup/matvec", planMatVec),
		impl.For("subgroup/norm", func(p impl.Problem[ir.NormOp], dev impl.Device) (impl.Plan, error) {
			return planRows(p.Value, p.Op, dev)
		}),
		impl.For("subgroup/softmax", func(p impl.Problem[ir.SoftmaxOp], dev impl.Device) (impl.Plan, error) {
			return planRows(p.Value, ir.NormOp{}, dev)
		}),
		impl.ForAttention("subgroup/attention", PlanAttention),
	},
}

//go:embed *.cl
var files embed.FS

var templates = impl.Templates{Files: files}

const (
	// A work-group holds the widest subgroup that any GPU has, and has a task for each of eight narrow ones.
	groupSize, groupTasks = 128, 8
	standInSize           = 8
	// A longer row is better shared by a whole work-group.
	longestRow = 2048
	// A matrix-vector task keeps this many sums for each of up to mostTokens rows of A.
	taskRows, mostTokens = 4, 4
)

// newKernel starts a kernel that keeps the given fields in local memory.
func newKernel(dev impl.Device, groups sym.Dim, name string, kept ...emit.Field) *emit.Kernel {
	local, parts := dev.WorkGroup(groupSize), 1
	if dev.StandIn {
		local = dev.WorkGroup(standInSize)
		parts = local
	}
	k := templates.Kernel(local, groups, "team", name)
	k.Shared = emit.Shared(append(kept, emit.Float.Field("parts", parts))...)
	k.Define(emit.Macros{"STAND_IN": dev.StandIn, "TASKS": groupTasks})
	return k
}

func planRows(v ir.Value, norm ir.NormOp, dev impl.Device) (impl.Plan, error) {
	x, shape := v.Operands[0], sym.Shape{v.Shape[:v.Rank()-1].Count(), v.Dim(-1)}
	switch {
	case x.Type.Compute() != impl.Float:
		return impl.Decline("it computes in float32, not %v", x.Type)
	case !shape[1].AtMost(longestRow):
		return impl.Decline("a row is too long for one subgroup")
	}
	k, width := newKernel(dev, shape[0].CeilDiv(groupTasks), "rows"), emit.Width(shape[1], 4)
	k.Define(emit.Macros{
		"ROWS": shape[0], "LENGTH": shape[1], "WIDTH": width, "SOFTMAX": v.Op == ir.SoftmaxOp{}, "CENTER": norm.Center, "EPSILON": norm.Epsilon,
	})
	k.Load("load", x.Reshape(shape), width)
	k.Store("store", v, shape, width)
	return impl.Plan{k}, nil
}

func planMatVec(p impl.MatMul, dev impl.Device) (impl.Plan, error) {
	width := emit.Width(p.K, 8)
	switch {
	case !p.FewRows(mostTokens):
		return impl.Decline("too many rows for one pass over the weights")
	case p.Op.Bits != 0 && (!p.HasNibbles(8) || width != 8):
		return impl.Decline("it dequantises eight plain weights of 4 bits at a time")
	}
	k := newKernel(dev, p.Batch.Mul(p.N.CeilDiv(groupTasks*taskRows)), "matvec")
	p.Describe(k, 1)
	norm, normalises := p.Norm()
	normalises = normalises && !norm.Center
	if !normalises {
		norm = impl.Norm{Input: p.A, Finish: ir.Result(impl.Float, 0)}
	}
	k.Define(emit.Macros{"TOKENS": p.RowClass(mostTokens), "ROWS": taskRows, "WIDTH": width, "NORM": normalises, "EPSILON": norm.Epsilon})
	k.Load("load_a", norm.Input, width)
	k.Function("finish_a", 3, width, norm.Finish)
	if p.Op.Bits == 0 {
		k.Load("load_b", p.B, width)
	} else {
		p.LoadNibbles(k)
	}
	return impl.Plan{k}, nil
}
