// Package mem allocates a device's memory, counts it, and moves data to and from it.
package mem

import (
	"sync"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/core/status"
)

// Allocator makes slabs within limits. It is safe for concurrent use.
type Allocator struct {
	Context *cl.Context
	// Limit, unless it is 0, bounds all of the slabs together.
	Limit int

	lock              sync.Mutex
	held, allocations int
}

// Slab is a buffer that tensors are placed in.
type Slab struct {
	*cl.Buffer
	release func()
}

// Alloc returns a slab, whose content is undefined.
func (a *Allocator) Alloc(bytes int) (*Slab, error) {
	bytes = max(bytes, 1)
	a.lock.Lock()
	defer a.lock.Unlock()
	if a.Limit > 0 && a.held+bytes > a.Limit {
		return nil, status.Errorf(status.OutOfMemory, "%d bytes are needed beside the %d in use, but memory_limit is %d", bytes, a.held, a.Limit)
	}
	buffer, err := a.Context.NewBuffer(bytes)
	if err != nil {
		return nil, err
	}
	a.held += bytes
	a.allocations++
	return &Slab{buffer, sync.OnceFunc(func() {
		buffer.Release()
		a.lock.Lock()
		defer a.lock.Unlock()
		a.held -= bytes
	})}, nil
}

// Release frees the slab once queued work no longer needs it.
func (s *Slab) Release() { s.release() }

// Counts returns the bytes held now, and the number of slabs made so far.
func (a *Allocator) Counts() (held, allocations int) {
	a.lock.Lock()
	defer a.lock.Unlock()
	return a.held, a.allocations
}
