package session

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/plan"
)

// lend puts an instance's host inputs and outputs where they lie, if the device can use them there, and notes which.
// A cancelled run mustn't leave behind a kernel that uses the caller's memory, so the work must be known to be quick.
func (l *Lane) lend(in *instance, inputs []*Value, outputs []Output) error {
	clear(in.lent)
	queue, borrows := l.Queue.(device.Borrower)
	if !borrows || !l.lends || in.appends || l.ctx.Done() != nil && !in.isQuick() {
		return nil
	}
	for i, h := range in.homes {
		given := h.given(inputs, outputs)
		if given == nil || given.OnDevice() {
			continue
		}
		buffer, err := queue.Borrow(given.Data, h.input < 0)
		if err != nil {
			return err
		} else if buffer != nil {
			in.frame.Places[i], in.lent[i], l.hasLent = device.Region{Buffer: buffer}, true, true
		}
	}
	return nil
}

// appendsInPlace reports a plan that writes to one of its inputs.
func appendsInPlace(p *plan.Plan) bool {
	return slices.ContainsFunc(p.Tensors, func(t plan.Tensor) bool { return t.Value.Op == ir.CacheAppendOp{InPlace: true} })
}
