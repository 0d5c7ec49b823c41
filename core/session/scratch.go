package session

import (
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/sym"
)

// place gives every tensor its region for this run. Scratch is laid out again only when a tensor outgrows its slot.
func (l *Lane) place(in *instance, env sym.Env, inputs []*Value, outputs []Output) error {
	fits := in.layout.Slots != nil
	for i, h := range in.homes {
		region := h.constant
		if h.input >= 0 {
			region = inputs[h.input].Region
		} else if h.output >= 0 {
			region = outputs[h.output].Into.Region
		}
		in.frame.Places[i], in.needs[i] = region, 0
		if region.Buffer == nil {
			in.needs[i] = in.plan.Tensors[i].Bytes(env)
			fits = fits && in.needs[i] <= in.layout.Slots[i].Bytes
		}
	}
	if !fits {
		in.arrange(l.session.device.MaxAlloc())
	}
	if err := l.reserve(in.layout.Slabs); err != nil {
		return err
	}
	for i, slot := range in.layout.Slots {
		if in.needs[i] > 0 {
			in.frame.Places[i] = device.Region{Buffer: l.scratch[slot.Slab], Offset: slot.Offset}
		}
	}
	return nil
}

// arrange leaves room to grow in the tensors whose size varies.
func (in *instance) arrange(limit int) {
	sizes := make([]int, len(in.needs))
	for i, need := range in.needs {
		sizes[i] = plan.Align(need, device.Alignment)
		if _, static := in.plan.Tensors[i].Count.Static(); !static && plan.Bucket(need) <= limit {
			sizes[i] = plan.Bucket(need)
		}
	}
	in.layout = plan.Arrange(in.plan.Tensors, sizes, limit)
}

// reserve grows the slabs that all of the lane's instances share.
func (l *Lane) reserve(sizes []int) error {
	for i, size := range sizes {
		if i < len(l.scratch) && l.scratch[i].Size() >= size {
			continue
		}
		// Freeing first keeps the peak down.
		for _, slab := range l.scratch[i:] {
			slab.Release()
		}
		l.scratch = l.scratch[:i]
		slab, err := l.session.device.Alloc(size)
		if err != nil {
			return err
		}
		l.scratch = append(l.scratch, slab)
	}
	return nil
}
