package clbackend

import (
	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/options"
)

// OpenIn makes a back end in an existing context, whatever device the options name. Back ends in one context can use
// each other's buffers.
func OpenIn(context *cl.Context, opts options.Options) (*Backend, error) {
	shared, err := context.Share()
	if err != nil {
		return nil, err
	}
	return newBackend(shared, capabilitiesOf(shared.Device, opts.Limits), opts)
}

// Adopt returns a buffer over a program's own cl_mem, which must be in the back end's context.
func (b *Backend) Adopt(memory uintptr) (device.Buffer, error) {
	slab, err := b.allocator.Adopt(memory)
	if err != nil {
		return nil, err
	}
	return slab, nil
}

// Context returns the back end's own reference to its context.
func (b *Backend) Context() *cl.Context { return b.context }
