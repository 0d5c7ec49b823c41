package build

import (
	"errors"
	"fmt"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/dispatch"
	"github.com/ort-cl/ort_cl/clbackend/emit"
)

// measure returns nil if a kernel can run work-groups of the size that it was written for.
func (b *Builder) measure(e Entry, local int) (*dispatch.Unfit, error) {
	if b.capabilities.IgnoreKernelLimits {
		return nil, nil
	}
	kernel, err := e.Program.NewKernel(e.Name)
	if err != nil {
		return nil, err
	}
	defer kernel.Release()
	limit, limitErr := kernel.MaxWorkGroup()
	bytes, bytesErr := kernel.LocalMem()
	switch err := errors.Join(limitErr, bytesErr); {
	case err != nil:
		return nil, err
	case limit < local:
		return &dispatch.Unfit{WorkGroup: limit, Reason: fmt.Errorf("the driver allows one of its kernels %d work-items, not %d", limit, local)}, nil
	case bytes > b.capabilities.LocalMem:
		return &dispatch.Unfit{WorkGroup: local / 2, Reason: fmt.Errorf("one of its kernels takes %d bytes of local memory", bytes)}, nil
	}
	return nil, nil
}

var errRefused = errors.New("the driver refuses to launch one of its kernels with CL_OUT_OF_RESOURCES, as it does when that needs too many registers")

// tryLaunch returns nil unless the driver refuses a kernel. In a run, it would be too late to choose another.
func (b *Builder) tryLaunch(o *order) (*dispatch.Unfit, error) {
	b.trying.Lock()
	defer b.trying.Unlock()
	q, err := b.context.NewQueue(false)
	if err != nil {
		return nil, err
	}
	defer q.Release()
	kernel, err := o.Program.NewKernel(o.Name)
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
			pixel := cl.Image{Channel: Channel(argument), Width: 1, Height: 1}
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
	case dispatch.IsBase(o.implementation): // Nothing else is left, and fewer work-items have more registers each.
		return &dispatch.Unfit{WorkGroup: o.local / 2, Reason: errRefused}, nil
	}
	return &dispatch.Unfit{Reason: errRefused}, nil
}
