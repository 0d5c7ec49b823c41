package clbackend

import (
	"errors"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/emit"
)

var errRefused = errors.New("the driver refuses to launch one of its kernels with CL_OUT_OF_RESOURCES, as it does when that needs too many registers")

// tryLaunch returns nil unless the driver refuses a kernel. In a run, it would be too late to choose another.
func (b *Backend) tryLaunch(o *order) (*unfit, error) {
	q, err := b.context.NewQueue(false)
	if err != nil {
		return nil, err
	}
	defer q.Release()
	kernel, err := o.program.NewKernel(o.name)
	if err != nil {
		return nil, err
	}
	defer kernel.Release()
	memory, err := b.context.NewBuffer(cl.FloatChannel.PixelBytes())
	if err != nil {
		return nil, err
	}
	defer memory.Release()
	for i, argument := range o.arguments {
		switch {
		case argument.Image.Valid():
			pixel := cl.Image{Channel: channels[argument.Image], Width: 1, Height: 1}
			if argument.Linear {
				pixel.Height, pixel.Over = 0, memory
			}
			var image *cl.Buffer
			if image, err = b.context.NewImage(pixel); err == nil {
				defer image.Release()
				err = kernel.SetBuffer(i, image)
			}
		case argument.Kind == emit.Offset:
			err = kernel.SetUint64(i, 0)
		case argument.Kind == emit.FirstParam, argument.Kind == emit.FirstCheck:
			err = kernel.SetInt32(i, 0)
		default:
			err = kernel.SetBuffer(i, memory)
		}
		if err != nil {
			return nil, err
		}
	}
	switch refused, err := q.TryLaunch(kernel, o.local); {
	case !refused:
		return nil, err
	case isBase(o.implementation): // Nothing else is left, and fewer work-items have more registers each.
		return &unfit{workGroup: o.local / 2, reason: errRefused}, nil
	}
	return &unfit{reason: errRefused}, nil
}
