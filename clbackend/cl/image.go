package cl

import (
	"fmt"
	"unsafe"

	"github.com/ort-cl/ort_cl/core/status"
)

// Channel is the type of each of a pixel's four components. Every device with images has these.
type Channel uint32

// The values are OpenCL's.
const (
	Uint8Channel Channel = 0x10DA
	HalfChannel  Channel = 0x10DD
	FloatChannel Channel = 0x10DE
)

// PixelBytes returns the size of four components.
func (c Channel) PixelBytes() int {
	return map[Channel]int{Uint8Channel: 4, HalfChannel: 8, FloatChannel: 16}[c]
}

// Image describes an image. One with no Height has one dimension, and must be Over a buffer.
type Image struct {
	Channel       Channel
	Width, Height int
	// Over, unless nil, is the buffer whose memory it is.
	Over *Buffer
	// Bindless asks Intel's driver for a handle, and fails without one.
	Bindless bool
}

// NewImage returns a memory object that serves only as a kernel's argument.
func (c *Context) NewImage(image Image) (*Buffer, error) {
	const rgba, image2D, image1DBuffer, bindlessProperty, bindlessHandle = 0x10B5, 0x10F1, 0x10F6, 0x10060, 0x10061
	format := [2]uint32{rgba, uint32(image.Channel)}
	description := struct {
		kind                                               uint32
		width, height, depth, layers, rowPitch, slicePitch uintptr
		mipLevels, samples                                 uint32
		buffer                                             uintptr
	}{kind: image2D, width: uintptr(image.Width), height: uintptr(image.Height)}
	if image.Height == 0 {
		description.kind = image1DBuffer
	}
	result := &Buffer{size: image.Width * max(image.Height, 1) * image.Channel.PixelBytes()}
	if image.Over != nil {
		description.buffer = image.Over.handle
	} else {
		result.counted = int64(result.size)
	}

	var err error
	switch properties := [...]uint64{bindlessProperty, 1, 0}; {
	case !image.Bindless:
		result.object, err = c.create(createImage, c.handle, memReadWrite, uintptr(unsafe.Pointer(&format)), uintptr(unsafe.Pointer(&description)), 0)
	case c.library.extensions[createImageWithProperties-firstExtension] == 0:
		err = status.Errorf(status.DeviceError, "the driver has no %v", createImageWithProperties)
	default:
		result.object, err = c.create(createImageWithProperties, c.handle, uintptr(unsafe.Pointer(&properties)), memReadWrite,
			uintptr(unsafe.Pointer(&format)), uintptr(unsafe.Pointer(&description)), 0)
	}
	if err != nil {
		return nil, fmt.Errorf("making an image of %d by %d pixels: %w", image.Width, max(image.Height, 1), err)
	}
	c.library.allocated.Add(result.counted)
	if !image.Bindless {
		return result, nil
	}
	handle, err := query[uint64](result.object, getImageInfo, bindlessHandle)
	if err == nil && handle == 0 {
		err = status.Errorf(status.DeviceError, "the driver gives an image the bindless handle 0")
	}
	if err != nil {
		result.Release()
		return nil, err
	}
	return result, nil
}
