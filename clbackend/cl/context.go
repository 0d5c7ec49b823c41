package cl

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/ort-cl/ort_cl/core/status"
)

// Context owns the queues, memory and programs of one device.
type Context struct {
	Device *Device
	object
	// onlyQueue is set in a context from Adopt.
	onlyQueue object
}

// NewContext returns a context that holds only this device.
func (d *Device) NewContext() (*Context, error) {
	const contextPlatform = 0x1084
	defer guardUntil(&d.platform.madeContext)()
	settings, handle := [...]uintptr{contextPlatform, d.platform.handle, 0}, d.handle
	created, err := d.platform.create(createContext, uintptr(unsafe.Pointer(&settings)), 1, uintptr(unsafe.Pointer(&handle)), 0, 0)
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", d.Name, err)
	}
	d.platform.madeContext.Store(true)
	return &Context{Device: d, object: object{d.forContext(), created.handle}}, nil
}

// keptContexts holds a context for each device that SharedContext has opened.
var keptContexts = struct {
	sync.Mutex
	of map[*Device]*Context
}{of: map[*Device]*Context{}}

// SharedContext returns a reference to the one context that the process keeps for the device, since making one can take
// seconds. A context that has been lost is replaced.
func (d *Device) SharedContext() (*Context, error) {
	keptContexts.Lock()
	defer keptContexts.Unlock()
	if old := keptContexts.of[d]; old == nil || old.Lost() != nil {
		fresh, err := d.NewContext()
		if err != nil {
			return nil, err
		}
		if keptContexts.of[d] = fresh; old != nil {
			old.Release()
		}
	}
	return keptContexts.of[d].Share()
}

// Lost returns the error that every call gives once the device has failed, and until then nil.
func (c *Context) Lost() error {
	if lost := c.library.lost.Load(); lost != nil {
		return lost
	}
	return nil
}

// Release drops the context. The driver keeps it until its other objects are released too.
func (c *Context) Release() {
	c.onlyQueue.release(releaseCommandQueue)
	c.release(releaseContext)
}

// Buffer is device memory.
type Buffer struct {
	object
	size int
	// counted is its part of what the context has allocated.
	counted int64
}

// Flags for clCreateBuffer.
const (
	memReadWrite    = 1 << 0
	memAllocHostPtr = 1 << 4
)

// NewBuffer allocates memory, whose content is undefined. Some drivers report a lack of it only at its first use.
func (c *Context) NewBuffer(bytes int) (*Buffer, error) { return c.newBuffer(memReadWrite, bytes) }

func (c *Context) newBuffer(flags uintptr, bytes int) (*Buffer, error) {
	if bytes <= 0 {
		return nil, status.Errorf(status.InvalidArgument, "%v: a buffer can't have %d bytes", createBuffer, bytes)
	}
	created, err := c.create(createBuffer, c.handle, flags, uintptr(bytes), 0)
	if err != nil {
		return nil, fmt.Errorf("allocating %d bytes: %w", bytes, err)
	}
	c.library.allocated.Add(int64(bytes))
	return &Buffer{created, bytes, int64(bytes)}, nil
}

// Size returns the buffer's size in bytes.
func (b *Buffer) Size() int { return b.size }

// Release frees the memory once queued work no longer needs it.
func (b *Buffer) Release() {
	if b.handle != 0 {
		b.library.allocated.Add(-b.counted)
	}
	b.release(releaseMemObject)
}

// Pinned is host memory that the device copies to and from directly, several times faster than ordinary memory.
type Pinned struct {
	Bytes  []byte
	buffer *Buffer
	queue  *Queue
}

// NewPinned allocates and maps pinned memory. Release it before q.
func (c *Context) NewPinned(q *Queue, bytes int) (*Pinned, error) {
	const blocking, mapReadWrite = 1, 1<<0 | 1<<1
	buffer, err := c.newBuffer(memReadWrite|memAllocHostPtr, bytes)
	if err != nil {
		return nil, err
	}
	mapped, err := q.create(enqueueMapBuffer, q.handle, buffer.handle, blocking, mapReadWrite, 0, uintptr(bytes), 0, 0, 0)
	if err != nil {
		buffer.Release()
		return nil, fmt.Errorf("pinning %d bytes: %w", bytes, err)
	}
	return &Pinned{unsafe.Slice((*byte)(pointer(mapped.handle)), bytes), buffer, q}, nil
}

// Release waits for the work on the memory's queue, and frees it.
func (p *Pinned) Release() {
	if p.Bytes == nil {
		return
	}
	err := p.queue.call(enqueueUnmapMemObject, p.buffer.handle, uintptr(unsafe.Pointer(&p.Bytes[0])), 0, 0, 0)
	if err = errors.Join(err, p.queue.Finish()); err != nil && p.queue.library.lost.Load() == nil {
		status.Logf(status.Warning, "releasing pinned memory: %v", err)
	}
	p.Bytes = nil
	p.buffer.Release()
}
