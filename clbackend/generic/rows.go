package generic

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

const (
	// A work-group takes no longer over a row of this length than the launches of its decomposition do.
	longestLoneRow = 1 << 14
	// Adding more terms to one float32 loses too many digits. The decomposition sums them in runs.
	longestSum = 1 << 14
)

func planNorm(p impl.Problem[ir.NormOp], dev impl.Device) (impl.Plan, error) {
	return planRows(p.Value, dev, emit.Macros{"SOFTMAX": false, "CENTER": p.Op.Center, "EPSILON": p.Op.Epsilon})
}

func planSoftmax(p impl.Problem[ir.SoftmaxOp], dev impl.Device) (impl.Plan, error) {
	return planRows(p.Value, dev, emit.Macros{"SOFTMAX": true})
}

func planRows(v ir.Value, dev impl.Device, macros emit.Macros) (impl.Plan, error) {
	x := v.Operands[0]
	if x.Type.Compute() != impl.Float {
		return impl.Decline("it computes in float32, not %v", x.Type)
	}
	shape := sym.Shape{v.Shape[:v.Rank()-1].Count(), v.Dim(-1)}
	local, lanes, width := 1, 1, emit.Width(shape[1], 16)
	if !dev.CPU {
		if !shape[1].AtMost(longestLoneRow) && shape[0].AtMost(2*dev.ComputeUnits) {
			return impl.Decline("so few long rows would leave the device idle")
		}
		local, width = dev.WorkGroup(groupSize), min(width, 4)
		lanes = impl.Class(shape[1].Div(2*width), 1, local, 16)
		if areFewRows(shape) {
			// The device waits for each work-item's loads, so it has only one vector to load.
			width = emit.Width(shape[1], 8)
			lanes = impl.Class(shape[1].Div(width), 1, dev.WorkGroup(2*groupSize), 2)
			local = max(lanes, dev.WorkGroup(groupSize/4))
		}
	}
	if !shape[1].AtMost(longestSum * lanes * width) {
		return impl.Decline("sums over such long rows would lose precision")
	}
	k := templates.Kernel(local, shape[0].CeilDiv(local/lanes), "team", "rows")
	k.Shared = emit.Shared(emit.Float.Field("scratch", local))
	k.Define(macros)
	k.Define(emit.Macros{"ROWS": shape[0], "LENGTH": shape[1], "LANES": lanes, "WIDTH": width})
	k.Load("load", x.Reshape(shape), width)
	k.Store("store", v, shape, width)
	return impl.Plan{k}, nil
}

// areFewRows reports rows of a fixed length that leave most of a GPU idle. It passes over a varying multiple of several
// heads, which would divide the sizes at a place where no other kernel does, and so cost another compilation.
func areFewRows(shape sym.Shape) bool {
	const most = 128
	_, fixedCount := shape[0].Static()
	_, fixedLength := shape[1].Static()
	return fixedLength && (fixedCount || shape[0].Factor() == 1) && shape[0].AtMost(most)
}
