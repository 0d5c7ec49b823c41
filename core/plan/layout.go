package plan

import (
	"math/bits"
	"slices"

	"github.com/ort-cl/ort_cl/core/device"
)

// Slot is a range of one slab.
type Slot struct{ Slab, Offset, Bytes int }

// Layout places tensors in slabs so that those alive together don't overlap.
type Layout struct {
	Slots []Slot
	// Slabs holds each slab's size.
	Slabs []int
}

// Bucket rounds a size up by at most a quarter, so that nearby sizes share a layout.
func Bucket(bytes int) int {
	return Align(bytes, max(device.Alignment, 1<<max(bits.Len(uint(bytes))-3, 0)))
}

// Align rounds n up to a multiple of unit.
func Align(n, unit int) int { return (n + unit - 1) / unit * unit }

// Arrange gives each tensor a slot of the size asked for, which is a multiple of device.Alignment or 0 for none.
// A slab exceeds limit only to hold one tensor that does, and only a slot at its start passes the limit.
func Arrange(tensors []Tensor, sizes []int, limit int) Layout {
	type events struct{ born, dying []int }
	var steps []events
	for i, t := range tensors {
		steps = append(steps, make([]events, max(t.Last+1-len(steps), 0))...)
		if sizes[i] > 0 {
			steps[t.First].born = append(steps[t.First].born, i)
			steps[t.Last].dying = append(steps[t.Last].dying, i)
		}
	}
	a := arena{limit: limit}
	slots := make([]Slot, len(tensors))
	for _, step := range steps {
		for _, i := range step.born {
			slots[i] = a.take(sizes[i])
		}
		for _, i := range step.dying {
			a.give(slots[i])
		}
	}
	return Layout{slots, a.slabs}
}

type arena struct {
	limit int
	slabs []int
	holes []Slot
}

// take uses the tightest hole, or else grows a slab.
func (a *arena) take(bytes int) Slot {
	best := -1
	for i, hole := range a.holes {
		reachable := hole.Offset == 0 || hole.Offset+bytes <= a.limit
		if hole.Bytes >= bytes && reachable && (best < 0 || hole.Bytes < a.holes[best].Bytes) {
			best = i
		}
	}
	if best < 0 {
		a.grow(bytes)
		best = len(a.holes) - 1
	}
	hole := a.holes[best]
	a.holes[best] = Slot{hole.Slab, hole.Offset + bytes, hole.Bytes - bytes}
	a.holes = slices.DeleteFunc(a.holes, func(hole Slot) bool { return hole.Bytes == 0 })
	return Slot{hole.Slab, hole.Offset, bytes}
}

// grow makes the last hole one of this size.
func (a *arena) grow(bytes int) {
	for slab, size := range a.slabs {
		missing := bytes
		for _, hole := range a.holes {
			if hole.Slab == slab && hole.Offset+hole.Bytes == size {
				missing -= hole.Bytes
			}
		}
		if size+missing <= a.limit {
			a.slabs[slab] += missing
			a.give(Slot{slab, size, missing})
			return
		}
	}
	a.give(Slot{len(a.slabs), 0, bytes})
	a.slabs = append(a.slabs, bytes)
}

// give joins a slot to the holes beside it, and puts the result last.
func (a *arena) give(freed Slot) {
	a.holes = slices.DeleteFunc(a.holes, func(hole Slot) bool {
		if hole.Slab != freed.Slab || hole.Offset+hole.Bytes != freed.Offset && freed.Offset+freed.Bytes != hole.Offset {
			return false
		}
		freed = Slot{hole.Slab, min(hole.Offset, freed.Offset), hole.Bytes + freed.Bytes}
		return true
	})
	a.holes = append(a.holes, freed)
}
