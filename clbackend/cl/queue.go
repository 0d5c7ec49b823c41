package cl

import (
	"fmt"
	"runtime"
	"unsafe"

	"github.com/ort-cl/ort_cl/core/status"
)

// Queue runs commands in order. A command of no bytes or no work-items does nothing, where OpenCL would refuse it.
type Queue struct {
	object
	// recording, if set, is the command buffer that takes launches. There is then no object, so any other call fails.
	recording *CommandBuffer
}

// NewQueue returns a queue. With profiling, its events have times.
func (c *Context) NewQueue(profiling bool) (*Queue, error) {
	const queueProfiling = 1 << 1
	var flags uintptr
	if profiling {
		flags = queueProfiling
	}
	var created object
	var err error
	if c.onlyQueue.handle != 0 && !profiling {
		created, err = c.onlyQueue.retain(retainCommandQueue)
	} else {
		created, err = c.create(createCommandQueue, c.handle, c.Device.handle, flags)
	}
	if err != nil {
		return nil, err
	}
	return &Queue{object: created}, nil
}

// Write copies data to a buffer. Without wait, data must stay reachable and unchanged until the queue has done so.
func (q *Queue) Write(b *Buffer, offset int, data []byte, wait bool) error {
	_, err := q.move(enqueueWriteBuffer, b, offset, data, wait, false)
	return err
}

// Read copies from a buffer. Without wait, data must stay reachable and unread until the queue has done so.
func (q *Queue) Read(b *Buffer, offset int, data []byte, wait bool) error {
	_, err := q.move(enqueueReadBuffer, b, offset, data, wait, false)
	return err
}

// ReadEvent is Read without waiting. The caller releases the event.
func (q *Queue) ReadEvent(b *Buffer, offset int, data []byte) (Event, error) {
	return q.move(enqueueReadBuffer, b, offset, data, false, true)
}

func (q *Queue) move(f function, b *Buffer, offset int, data []byte, wait, wantEvent bool) (Event, error) {
	if err := b.holds(f, offset, len(data)); err != nil || len(data) == 0 {
		return Event{}, err
	}
	return q.transfer(f, b.object, offset, data, wait, wantEvent)
}

// holds checks a range, since drivers either don't or say only CL_INVALID_VALUE.
func (b *Buffer) holds(f function, offset, bytes int) error {
	switch {
	case b.handle == 0:
		return b.unavailable(f)
	case offset < 0 || bytes < 0 || bytes > b.size-offset:
		return status.Errorf(status.InvalidArgument, "%v: %d bytes at offset %d are outside a buffer of %d", f, bytes, offset, b.size)
	}
	return nil
}

// Copy copies between ranges that don't overlap.
func (q *Queue) Copy(to *Buffer, toOffset int, from *Buffer, fromOffset, bytes int) error {
	if err := to.holds(enqueueCopyBuffer, toOffset, bytes); err != nil {
		return err
	}
	if err := from.holds(enqueueCopyBuffer, fromOffset, bytes); err != nil || bytes == 0 {
		return err
	}
	return q.callWords(enqueueCopyBuffer,
		[10]uintptr{q.handle, from.handle, to.handle, uintptr(fromOffset), uintptr(toOffset), uintptr(bytes)})
}

// zeros is the pattern for Zero. As a global it never moves.
var zeros [2]uint64

// Zero clears a range.
func (q *Queue) Zero(b *Buffer, offset, bytes int) error {
	if err := b.holds(enqueueFillBuffer, offset, bytes); err != nil || bytes == 0 {
		return err
	}
	// Some drivers store one pattern per work-item, so use the widest that divides the offset and the size.
	widths := uintptr(offset|bytes) | unsafe.Sizeof(zeros)
	return q.callWords(enqueueFillBuffer,
		[10]uintptr{q.handle, b.handle, uintptr(unsafe.Pointer(&zeros)), widths & -widths, uintptr(offset), uintptr(bytes)})
}

// Launch queues global work-items in groups of local, which must divide global.
func (q *Queue) Launch(k *Kernel, global, local int) error {
	_, err := q.run(k, 0, global, local, false)
	return err
}

// LaunchFrom is Launch with a global offset.
func (q *Queue) LaunchFrom(k *Kernel, first, global, local int) error {
	_, err := q.run(k, first, global, local, false)
	return err
}

// LaunchEvent is Launch with an event, which the caller releases.
func (q *Queue) LaunchEvent(k *Kernel, global, local int) (Event, error) {
	return q.run(k, 0, global, local, true)
}

func (q *Queue) run(k *Kernel, first, global, local int, wantEvent bool) (event Event, err error) {
	switch {
	case k.handle == 0:
		err = k.unavailable(enqueueNDRangeKernel)
	case global < 0 || local <= 0 || global%local != 0:
		err = status.Errorf(status.InvalidArgument, "%v: the work-items must make whole groups", enqueueNDRangeKernel)
	case global == 0:
	case q.recording != nil:
		err = q.recording.add(k, first, global, local)
	default:
		event, err = q.launch(k.object, first, global, local, wantEvent)
	}
	if err != nil {
		return Event{}, fmt.Errorf("kernel %s, %d work-items in groups of %d: %w", k.name, global, local, err)
	}
	return event, nil
}

// TryLaunch launches one work-group in two dimensions, by which a kernel can know it, and waits. It reports whether the
// driver refused the kernel for lack of resources, which then doesn't count as losing the device.
func (q *Queue) TryLaunch(k *Kernel, local int) (refused bool, err error) {
	address := q.address(enqueueNDRangeKernel)
	if address == 0 {
		return false, q.unavailable(enqueueNDRangeKernel)
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	size := &[2]uintptr{uintptr(local), 1}
	pinner.Pin(size)
	sizes := uintptr(unsafe.Pointer(size))
	code := int32(callWords(address, [10]uintptr{q.handle, k.handle, uintptr(len(size)), 0, sizes, sizes}))
	if code == outOfResources {
		return true, nil
	} else if code != 0 {
		return false, q.check(enqueueNDRangeKernel, code)
	}
	return false, q.Finish()
}

// Flush submits the queued commands to the device. While they are being recorded, there are none.
func (q *Queue) Flush() error {
	if q.recording != nil {
		return nil
	}
	return q.callWords(flush, [10]uintptr{q.handle})
}

// Finish waits for the queued commands.
func (q *Queue) Finish() error { return q.callWords(finish, [10]uintptr{q.handle}) }

// Release drops the queue. Queued commands still run.
func (q *Queue) Release() { q.release(releaseCommandQueue) }

// Event marks the end of a command. The zero Event stands for a command that had nothing to do.
type Event struct{ object }

// Wait blocks until the command has run.
func (e Event) Wait() error {
	if e.handle == 0 {
		return nil
	}
	return e.await()
}

// Release drops the event. As an Event is a value, this must be called once only.
func (e Event) Release() { e.release(releaseEvent) }

// Times returns the device's clock, in nanoseconds, at the start and end of a finished command on a profiling queue.
func (e Event) Times() (start, end uint64, err error) {
	const commandStart, commandEnd = 0x1282, 0x1283
	if e.handle == 0 {
		return 0, 0, nil
	}
	if start, err = query[uint64](e.object, getEventProfilingInfo, commandStart); err != nil {
		return 0, 0, err
	}
	end, err = query[uint64](e.object, getEventProfilingInfo, commandEnd)
	return start, end, err
}
