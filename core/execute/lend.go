package execute

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/plan"
)

// lend puts an instance's host inputs and outputs where they lie, if the device can use them there, and notes which.
// A cancelled run mustn't leave behind a kernel that uses the caller's memory, so the work must be known to be quick.
func (e *Executor) lend(in *instance, inputs, outputs []*device.Value) error {
	clear(in.lent)
	queue, borrows := e.Queue.(device.Borrower)
	if !borrows || !e.Lends || in.appends || e.ctx.Done() != nil && !in.isQuick() {
		return nil
	}
	for i, b := range in.Bindings {
		v := given(b, inputs, outputs)
		if v == nil || v.OnDevice() {
			continue
		}
		buffer, err := queue.Borrow(v.Data, b.Input < 0)
		if err != nil {
			return err
		} else if buffer != nil {
			in.frame.Places[i], in.lent[i], e.hasLent = device.Region{Buffer: buffer}, true, true
		}
	}
	return nil
}

// appendsInPlace reports a plan that writes to one of its inputs.
func appendsInPlace(p *plan.Plan) bool {
	return slices.ContainsFunc(p.Tensors, func(t plan.Tensor) bool { return t.Value.Op == ir.CacheAppendOp{InPlace: true} })
}
