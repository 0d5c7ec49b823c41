package clbackend

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/mem"
	"github.com/ort-cl/ort_cl/core/device"
)

// recording implements device.Recording. Each launch has a cl_kernel of its own, so a replay sets only the arguments
// that have changed, which is usually none.
type recording struct {
	queue    *queue
	commands []command
	launches map[string]int
	checks   bool

	block *mem.Slab
	// bound is what the kernels and the parameter block hold now. It is empty when that isn't known.
	bound device.Frame
}

type command struct {
	device.Step
	*compiled
	instance *cl.Kernel
}

func (q *queue) Record(steps []device.Step) (device.Recording, error) {
	r := &recording{queue: q, launches: map[string]int{}}
	for _, step := range steps {
		kernel := step.Kernel.(*compiled)
		instance, err := kernel.program.NewKernel(kernel.name)
		if err != nil {
			r.Release()
			return nil, err
		}
		r.commands = append(r.commands, command{step, kernel, instance})
		r.launches[kernel.implementation]++
		r.checks = r.checks || slices.Contains(kernel.arguments, emit.Argument{Kind: emit.FirstCheck})
	}
	return r, nil
}

func (r *recording) Replay(frame device.Frame) error {
	if err := r.bind(frame); err != nil {
		r.bound = device.Frame{}
		return err
	}
	r.queue.checked = r.queue.checked || r.checks
	for i := range r.commands {
		c := &r.commands[i]
		if err := r.queue.cl.Launch(c.instance, int(frame.Params[c.Groups])*c.local, c.local); err != nil {
			return fmt.Errorf("%s: %w", c.implementation, err)
		}
	}
	return nil
}

func (r *recording) bind(frame device.Frame) (err error) {
	if !slices.Equal(frame.Params, r.bound.Params) {
		bytes := unsafe.Slice((*byte)(unsafe.Pointer(&frame.Params[0])), 8*len(frame.Params))
		if r.block == nil {
			if r.block, err = r.queue.backend.allocator.Alloc(len(bytes)); err != nil {
				return err
			}
		}
		if err := r.queue.stage.Write(r.block.Buffer, 0, bytes); err != nil {
			return err
		}
		r.bound.Params = append(r.bound.Params[:0], frame.Params...)
	}
	if slices.Equal(frame.Places, r.bound.Places) {
		return nil
	}
	for i := range r.commands {
		if err := r.setArguments(&r.commands[i], frame); err != nil {
			return err
		}
	}
	r.bound.Places = append(r.bound.Places[:0], frame.Places...)
	return nil
}

func (r *recording) setArguments(c *command, frame device.Frame) (err error) {
	if len(r.bound.Places) > 0 && !slices.ContainsFunc(c.Places, func(i int) bool { return frame.Places[i] != r.bound.Places[i] }) {
		return nil
	}
	for i, argument := range c.arguments {
		switch place := frame.Places[c.Places[argument.Operand]]; argument.Kind {
		case emit.Slab:
			err = c.instance.SetBuffer(i, bufferOf(place))
		case emit.Offset:
			err = c.instance.SetUint64(i, uint64(place.Offset))
		case emit.Params:
			err = c.instance.SetBuffer(i, r.block.Buffer)
		case emit.FirstParam:
			err = c.instance.SetInt32(i, int32(c.Params))
		case emit.State:
			err = c.instance.SetBuffer(i, r.queue.state.Buffer)
		case emit.FirstCheck:
			err = c.instance.SetInt32(i, int32(c.Check))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *recording) Launches() map[string]int { return r.launches }
func (r *recording) Mode() string             { return "list" }

func (r *recording) Release() {
	for _, c := range r.commands {
		c.instance.Release()
	}
	if r.block != nil {
		r.block.Release()
	}
}
