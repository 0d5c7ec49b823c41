package mem

import (
	"github.com/ort-cl/ort_cl/clbackend/cl"
)

// Images says how an Allocator makes images. Sizes are in pixels.
type Images struct {
	// Width, which is a power of two, and Height bound a 2-D image. Length bounds a 1-D one.
	Width, Height, Length int
	// Shared makes 2-D images as views of slabs.
	Shared, Bindless bool
}

// UsualWidth keeps the rows above and below a pixel close by in the tensor, and a last row's waste to 4 KiB.
const UsualWidth = 256

// widthFor returns the narrowest rows into which some pixels can be folded.
func (i Images) widthFor(pixels int) int {
	width := min(UsualWidth, i.Width)
	for width < i.Width && width*i.Height < pixels {
		width *= 2
	}
	return width
}

func roundUp(n, unit int) int { return (n + unit - 1) / unit * unit }

// AllocImage returns a slab whose View can be 2-D. Unless images are Shared it is one image, and not a buffer.
func (a *Allocator) AllocImage(bytes int) (*Slab, error) {
	pixel := cl.FloatChannel.PixelBytes()
	width := a.Images.widthFor(roundUp(bytes, pixel) / pixel)
	create := func(bytes int) (*cl.Buffer, error) {
		return a.Context.NewImage(cl.Image{Channel: cl.FloatChannel, Width: width, Height: bytes / pixel / width, Bindless: a.Images.Bindless})
	}
	if a.Images.Shared {
		create = a.Context.NewBuffer
	}
	return a.alloc(roundUp(max(bytes, 1), width*pixel), width, create)
}

// View returns the slab as an image, as far as one reaches. It is 2-D for a slab from AllocImage, and otherwise 1-D.
// It is made once, and lasts as long as the slab.
func (s *Slab) View(channel cl.Channel) (*cl.Buffer, error) {
	a := s.owner
	if s.width > 0 && !a.Images.Shared {
		return s.Buffer, nil
	}
	a.lock.Lock()
	defer a.lock.Unlock()
	if s.views[channel] == nil {
		pixels := s.Size() / channel.PixelBytes()
		image := cl.Image{Channel: channel, Width: min(pixels, a.Images.Length), Over: s.Buffer, Bindless: a.Images.Bindless}
		if s.width > 0 {
			image.Width, image.Height = s.width, min(pixels/s.width, a.Images.Height)
		}
		view, err := a.Context.NewImage(image)
		if err != nil {
			return nil, err
		}
		if s.views == nil {
			s.views = map[cl.Channel]*cl.Buffer{}
		}
		s.views[channel] = view
		a.counts.Allocations++
	}
	return s.views[channel], nil
}
