package plan

import (
	"math/bits"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Scratch memory has a kind for slabs, which hold the images too where a device allows, and one for images.
const (
	inSlabs = iota
	inImages
	kinds
)

// Scratch is memory that plans share, one run at a time. It only grows, so it settles at what the largest run needs.
type Scratch struct {
	Device device.Device
	held   [kinds][]device.Buffer
}

// Placement is where one plan's tensors are in Scratch. Its zero value has yet to be laid out.
type Placement struct {
	kinds   []int
	layouts [kinds]Layout
}

// Place sets the places of the tensors that need some bytes. They are laid out again only when one outgrows its slot.
func (s *Scratch) Place(p *Plan, at *Placement, needs []int, places []device.Region) error {
	fits := at.kinds != nil
	for i, kind := range at.kinds {
		fits = fits && (needs[i] == 0 || needs[i] <= at.layouts[kind].Slots[i].Bytes)
	}
	if !fits {
		at.arrange(p, needs, s.Device)
	}
	for kind := range at.layouts {
		if err := s.reserve(kind, at.layouts[kind].Slabs); err != nil {
			return err
		}
	}
	for i, kind := range at.kinds {
		if needs[i] > 0 {
			slot := at.layouts[kind].Slots[i]
			places[i] = device.Region{Buffer: s.held[kind][slot.Slab], Offset: slot.Offset}
		}
	}
	return nil
}

// arrange leaves room to grow in the tensors whose size varies.
func (at *Placement) arrange(p *Plan, needs []int, dev device.Device) {
	limit, images := dev.MaxAlloc(), dev.Images()
	var sizes [kinds][]int
	for kind := range sizes {
		sizes[kind] = make([]int, len(needs))
	}
	at.kinds = make([]int, len(needs))
	for i, need := range needs {
		t := &p.Tensors[i]
		size, roomy := Align(need, device.Alignment), Bucket(need)
		if t.Image {
			roomy = min(Align(size, 1<<max(bits.Len(uint(size))-imageBucketBits, 0)), t.Storage.Bytes(images.Activations))
		}
		if _, static := t.Count.Static(); !static && roomy <= limit {
			size = max(size, roomy)
		}
		if t.Image && !images.Shared {
			at.kinds[i] = inImages
		}
		sizes[at.kinds[i]][i] = size
	}
	if images.Shared {
		limit = min(limit, tensor.Float32.Bytes(images.Activations))
	}
	at.layouts[inSlabs] = Arrange(p.Tensors, sizes[inSlabs], limit)
	at.layouts[inImages] = ArrangeWhole(p.Tensors, sizes[inImages])
}

// An image is rounded up by at most a sixteenth, since a smaller tensor already wastes the rest of one.
const imageBucketBits = 5

func (s *Scratch) reserve(kind int, sizes []int) error {
	for i, size := range sizes {
		held := s.held[kind]
		if i < len(held) && held[i].Size() >= size {
			continue
		}
		// Freeing first keeps the peak down.
		for _, slab := range held[i:] {
			slab.Release()
		}
		s.held[kind] = held[:i]
		slab, err := s.alloc(kind, size)
		if err != nil {
			return err
		}
		s.held[kind] = append(s.held[kind], slab)
	}
	return nil
}

func (s *Scratch) alloc(kind, bytes int) (device.Buffer, error) {
	if kind == inImages || s.Device.Images().Shared {
		return s.Device.AllocImage(bytes)
	}
	return s.Device.Alloc(bytes)
}

// Bytes returns the memory that it holds.
func (s *Scratch) Bytes() (bytes int) {
	for _, held := range s.held {
		for _, slab := range held {
			bytes += slab.Size()
		}
	}
	return bytes
}

// Release frees the memory once queued work no longer needs it.
func (s *Scratch) Release() {
	for _, held := range s.held {
		for _, slab := range held {
			slab.Release()
		}
	}
	s.held = [kinds][]device.Buffer{}
}
