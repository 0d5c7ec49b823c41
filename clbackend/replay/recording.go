package replay

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/ort-cl/ort_cl/clbackend/build"
	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/mem"
	"github.com/ort-cl/ort_cl/core/device"
)

// recording implements device.Recording. Each launch has a cl_kernel of its own, so a replay sets only the arguments
// that have changed, which is usually none.
type recording struct {
	queue    *queue
	commands []command
	checks   bool
	// recorder is nil unless a command buffer may take the list's place.
	recorder *recorder
	launches atomic.Pointer[map[string]int]

	block *mem.Slab
	// bound is what the kernels and the parameter block hold now. It is empty when that isn't known.
	bound device.Frame
}

// A command launches one step, or several.
type command interface {
	// bind sets the arguments for frame's places.
	bind(r *recording, frame device.Frame) error
	launch(q *cl.Queue, frame device.Frame) error
	// time launches on a profiling queue, waits, and returns the time of each step.
	time(r *recording, q *cl.Queue, frame device.Frame) ([]time.Duration, error)
	count() (implementation string, launches int)
	release()
}

func (q *queue) Record(steps []device.Step) (device.Recording, error) {
	recorder, err := q.newRecorder(steps)
	if err != nil {
		return nil, err
	}
	r := &recording{queue: q, recorder: recorder}
	r.launches.Store(&map[string]int{})
	for len(steps) > 0 {
		kernel, count := kernelOf(steps[0]), 1
		for kernel.Persistent != nil && count < len(steps) && kernelOf(steps[count]).Entry == kernel.Entry {
			count++
		}
		switch exclusive := exclusiveOn(q.Context.Device); {
		case kernel.Persistent != nil:
			r.commands = append(r.commands, &persistent{steps: steps[:count], exclusive: exclusive})
		case kernel.Together:
			r.commands = append(r.commands, &single{Step: steps[0], Kernel: kernel, exclusive: exclusive})
		default:
			r.commands = append(r.commands, &single{Step: steps[0], Kernel: kernel})
		}
		r.checks, steps = r.checks || kernel.Checks || kernel.Persistent != nil, steps[count:]
	}
	return r, nil
}

func kernelOf(step device.Step) *build.Kernel { return step.Kernel.(*build.Kernel) }

func (r *recording) Replay(frame device.Frame) error {
	if err := r.bind(frame); err != nil {
		return err
	}
	if r.recorder != nil {
		if queued, err := r.recorder.enqueue(r, frame); queued {
			return err
		}
	}
	return r.launchAll(r.queue.cl, frame)
}

// launchAll launches on the recording's queue, or into a command buffer.
func (r *recording) launchAll(to *cl.Queue, frame device.Frame) error {
	q, flushEvery := r.queue, r.queue.FlushEvery
	for _, c := range r.commands {
		err := c.launch(to, frame)
		if flushEvery > 0 && to == q.cl && err == nil {
			q.unflushed = (q.unflushed + 1) % flushEvery
			if q.unflushed == 0 {
				err = to.Flush()
			}
		}
		if err != nil {
			name, _ := c.count()
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (r *recording) Profile(frame device.Frame, stop func() error) ([]time.Duration, error) {
	if err := r.bind(frame); err != nil {
		return nil, err
	}
	if err := r.queue.cl.Finish(); err != nil {
		return nil, err
	}
	profiling, err := r.queue.Context.NewQueue(true)
	if err != nil {
		return nil, err
	}
	defer profiling.Release()
	var times []time.Duration
	for _, c := range r.commands {
		more, err := c.time(r, profiling, frame)
		if err == nil {
			err = stop()
		}
		if err != nil {
			return nil, err
		}
		times = append(times, more...)
	}
	return times, nil
}

func (r *recording) bind(frame device.Frame) error {
	r.queue.checked = r.queue.checked || r.checks
	if r.recorder != nil {
		r.recorder.follow(r.bound, frame)
	}
	err := r.writeParams(frame.Params)
	if err == nil && !slices.Equal(frame.Places, r.bound.Places) {
		err = r.bindPlaces(frame)
	}
	if err != nil {
		r.bound = device.Frame{}
	}
	return err
}

func (r *recording) writeParams(params []int64) (err error) {
	if slices.Equal(params, r.bound.Params) {
		return nil
	}
	if r.block == nil {
		if r.block, err = r.queue.Allocator.Alloc(len(bytesOf(params))); err != nil {
			return err
		}
	}
	r.bound.Params = append(r.bound.Params[:0], params...)
	return r.queue.stage.Write(r.block.Buffer, 0, bytesOf(params))
}

func (r *recording) bindPlaces(frame device.Frame) error {
	launches := map[string]int{}
	for _, c := range r.commands {
		if err := c.bind(r, frame); err != nil {
			return err
		}
		name, count := c.count()
		launches[name] += count
	}
	if !maps.Equal(launches, r.Launches()) {
		r.launches.Store(&launches)
	}
	r.bound.Places = append(r.bound.Places[:0], frame.Places...)
	return nil
}

// moved reports whether any of a step's operands is not where it was last bound.
func (r *recording) moved(step device.Step, frame device.Frame) bool {
	return len(r.bound.Places) == 0 || slices.ContainsFunc(step.Places, func(i int) bool { return frame.Places[i] != r.bound.Places[i] })
}

func (r *recording) Launches() map[string]int { return *r.launches.Load() }

func (r *recording) Mode() string {
	if r.recorder != nil && r.recorder.used.Load() {
		return "command_buffer"
	}
	return "list"
}

func (r *recording) Release() {
	if r.recorder != nil {
		r.recorder.release()
	}
	for _, c := range r.commands {
		c.release()
	}
	if r.block != nil {
		r.block.Release()
	}
}

func bytesOf(words []int64) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(words))), 8*len(words))
}
