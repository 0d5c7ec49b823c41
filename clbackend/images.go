package clbackend

import (
	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/mem"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var channels = map[tensor.DType]cl.Channel{tensor.Float32: cl.FloatChannel, tensor.Float16: cl.HalfChannel, tensor.Uint8: cl.Uint8Channel}

// Images implements device.Device.
func (b *Backend) Images() device.Images {
	dev := &b.capabilities
	if !dev.UseImages {
		return device.Images{}
	}
	return device.Images{
		Weights: emit.PixelWidth * dev.ImageLength, Activations: emit.PixelWidth * dev.ImageWidth * dev.ImageHeight,
		Reads: dev.ImageReads, Writes: dev.ImageWrites, Shared: dev.ImagesShareSlabs,
	}
}

// AllocImage implements device.Device.
func (b *Backend) AllocImage(bytes int) (device.Buffer, error) {
	return b.allocWith(bytes, b.allocator.AllocImage)
}

// setImages must come before anything is selected or allocated.
func (b *Backend) setImages(use, shared, bindless bool) {
	dev := &b.capabilities
	dev.UseImages, dev.ImagesShareSlabs, dev.Bindless = use, shared, bindless
	b.allocator.Images = mem.Images{Width: dev.ImageWidth, Height: dev.ImageHeight, Length: dev.ImageLength, Shared: shared, Bindless: bindless}
}
