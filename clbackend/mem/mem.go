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
	Limit  int
	Images Images

	lock    sync.Mutex
	counts  Counts
	adopted map[uintptr]*Slab // by cl_mem
}

// Counts are the bytes held now, the part of them that came from AllocImage, and the buffers and images made so far.
type Counts struct{ Bytes, ImageBytes, Allocations int }

// Slab is a buffer that tensors are placed in.
type Slab struct {
	*cl.Buffer
	release func()

	owner *Allocator
	// width is that of its 2-D images, or 0.
	width int
	views map[cl.Channel]*cl.Buffer
	// adoptions counts the calls of Adopt that have yet to be released.
	adoptions int
}

// Alloc returns a slab, whose content is undefined.
func (a *Allocator) Alloc(bytes int) (*Slab, error) {
	return a.alloc(max(bytes, 1), 0, a.Context.NewBuffer)
}

func (a *Allocator) alloc(bytes, width int, create func(bytes int) (*cl.Buffer, error)) (*Slab, error) {
	a.lock.Lock()
	defer a.lock.Unlock()
	if held := a.counts.Bytes; a.Limit > 0 && held+bytes > a.Limit {
		return nil, status.Errorf(status.OutOfMemory, "%d bytes are needed beside the %d in use, but memory_limit is %d", bytes, held, a.Limit)
	}
	buffer, err := create(bytes)
	if err != nil {
		return nil, err
	}
	count := func(bytes int) {
		a.counts.Bytes += bytes
		if width > 0 {
			a.counts.ImageBytes += bytes
		}
	}
	count(bytes)
	a.counts.Allocations++
	slab := &Slab{Buffer: buffer, owner: a, width: width}
	slab.release = sync.OnceFunc(func() {
		for _, view := range slab.views {
			view.Release()
		}
		buffer.Release()
		a.lock.Lock()
		defer a.lock.Unlock()
		count(-bytes)
	})
	return slab, nil
}

// Adopt returns a slab over a program's own cl_mem, which counts against no limit. A cl_mem has one slab, so that a run
// sees which tensors share memory. Release it once for each call.
func (a *Allocator) Adopt(memory uintptr) (*Slab, error) {
	a.lock.Lock()
	defer a.lock.Unlock()
	slab := a.adopted[memory]
	if slab == nil {
		buffer, err := a.Context.AdoptBuffer(memory)
		if err != nil {
			return nil, err
		}
		slab = &Slab{Buffer: buffer, release: func() { a.disown(memory) }}
		if a.adopted == nil {
			a.adopted = map[uintptr]*Slab{}
		}
		a.adopted[memory] = slab
	}
	slab.adoptions++
	return slab, nil
}

func (a *Allocator) disown(memory uintptr) {
	a.lock.Lock()
	defer a.lock.Unlock()
	slab := a.adopted[memory]
	slab.adoptions--
	if slab.adoptions == 0 {
		delete(a.adopted, memory)
		slab.Buffer.Release()
	}
}

// Release frees the slab once queued work no longer needs it.
func (s *Slab) Release() { s.release() }

// Counts returns them as they are now.
func (a *Allocator) Counts() Counts {
	a.lock.Lock()
	defer a.lock.Unlock()
	return a.counts
}
