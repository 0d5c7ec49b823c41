package plan

import (
	"cmp"
	"slices"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// chooseImages makes an image of each tensor whose launches all allow it. A launch may mix images and buffers, so
// nothing is ever converted: the first launch reads an input from a buffer, and the last writes an output to one.
func (p *Plan) chooseImages(limits device.Images) {
	suits := slices.Repeat([]ir.Pixels{ir.WholePixels}, len(p.Tensors))
	for i, launch := range p.Launches {
		operands, room := launch.Operands(), map[bool]int{false: limits.Reads, true: limits.Writes}
		for j, pixels := range launch.Pixels() {
			place, writes := p.Steps[i].Places[j], operands[j].Write
			room[writes]--
			if room[writes] < 0 {
				pixels = ir.NoPixels
			}
			suits[place] = min(suits[place], pixels)
		}
	}
	for place := range p.Tensors {
		t := &p.Tensors[place]
		floats := t.Storage == tensor.Float32 || t.Storage == tensor.Float16
		switch {
		case t.Value.IsConstant():
			t.Image = (floats || t.Storage == tensor.Uint8) && suits[place] == ir.WholePixels && t.Count.AtMost(limits.Weights)
		case t.Storage == tensor.Float32 && !t.Value.IsGiven() && !slices.Contains(p.Outputs, place):
			t.Image = suits[place] != ir.NoPixels && t.Count.AtMost(limits.Activations)
		}
		if t.Image {
			p.Images++
		}
	}
}

// ArrangeWhole is Arrange for memory that can't be divided, as an image can't: each slot is the start of a slab.
// Larger tensors choose first, so a slab is as large as its first tensor, and the slabs come largest first.
func ArrangeWhole(tensors []Tensor, sizes []int) Layout {
	var order []int
	for i, size := range sizes {
		if size > 0 {
			order = append(order, i)
		}
	}
	// Which of two equal neighbours goes first decides whether a third tensor finds a slab free, so both are tried.
	forward := firstFit(tensors, sizes, slices.Clone(order))
	slices.Reverse(order)
	if backward := firstFit(tensors, sizes, order); backward.total() < forward.total() {
		return backward
	}
	return forward
}

func (l Layout) total() (bytes int) {
	for _, size := range l.Slabs {
		bytes += size
	}
	return bytes
}

func firstFit(tensors []Tensor, sizes, order []int) Layout {
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(sizes[j], sizes[i]) })
	layout := Layout{Slots: make([]Slot, len(tensors))}
	var tenants [][]int
	for _, i := range order {
		meets := func(j int) bool { return tensors[i].First <= tensors[j].Last && tensors[j].First <= tensors[i].Last }
		slab := slices.IndexFunc(tenants, func(others []int) bool { return !slices.ContainsFunc(others, meets) })
		if slab < 0 {
			slab, tenants, layout.Slabs = len(tenants), append(tenants, nil), append(layout.Slabs, sizes[i])
		}
		tenants[slab], layout.Slots[i] = append(tenants[slab], i), Slot{Slab: slab, Bytes: layout.Slabs[slab]}
	}
	return layout
}
