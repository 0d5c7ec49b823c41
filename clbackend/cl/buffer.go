package cl

import (
	"cmp"
	"errors"
	"fmt"
	"unsafe"

	"github.com/ort-cl/ort_cl/core/status"
)

// Buffer is device memory.
type Buffer struct {
	object
	size int
	// counted is its part of what the context has allocated.
	counted int64
	// parent is the cl_mem that an adopted sub-buffer is a part of, from byte origin.
	parent uintptr
	origin int
}

// Flags for clCreateBuffer.
const (
	memReadWrite    = 1 << 0
	memReadOnly     = 1 << 2
	memUseHostPtr   = 1 << 3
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
	return &Buffer{object: created, size: bytes, counted: int64(bytes)}, nil
}

// Borrow returns a buffer that is the host's memory. That must stay alive until the queued work that uses it has ended.
func (c *Context) Borrow(data []byte, write bool) (*Buffer, error) {
	flags := uintptr(memUseHostPtr | memReadOnly)
	if write {
		flags = memUseHostPtr | memReadWrite
	}
	created, err := c.create(createBuffer, c.handle, flags, uintptr(len(data)), uintptr(unsafe.Pointer(&data[0])))
	if err != nil {
		return nil, fmt.Errorf("sharing %d bytes with the device: %w", len(data), err)
	}
	return &Buffer{object: created, size: len(data)}, nil
}

// Publish queues what makes kernels' writes to a borrowed buffer show in the host's memory.
func (q *Queue) Publish(b *Buffer) error {
	const mapRead = 1
	mapped, err := q.create(enqueueMapBuffer, q.handle, b.handle, 0, mapRead, 0, uintptr(b.size), 0, 0, 0)
	if err != nil {
		return err
	}
	return q.call(enqueueUnmapMemObject, b.handle, mapped.handle, 0, 0, 0)
}

// Whole returns the cl_mem whose memory the buffer is, and where in that it starts.
func (b *Buffer) Whole() (memory uintptr, origin int) { return cmp.Or(b.parent, b.handle), b.origin }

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
