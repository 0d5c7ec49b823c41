package main

import (
	"sync"
	"unsafe"

	"github.com/ort-cl/ort_cl/internal/refcount"
)

// object is what a handle stands for.
type object interface{ destroy() }

// shared is an object with the count of the handles, calls and other objects that use it.
type shared[T object] struct {
	object T
	users  *refcount.Count
}

func share[T object](value T) shared[T] { return shared[T]{value, refcount.New(value.destroy)} }

// retain returns s for another user, who releases it.
func (s shared[T]) retain() shared[T] {
	s.users.Retain()
	return s
}

func (s shared[T]) release() { s.users.Release() }

// A handle is a number that is never given out twice, so a stale one is always caught. It is never dereferenced.
var table = struct {
	sync.Mutex
	last    uintptr
	objects map[uintptr]any
}{last: firstHandle, objects: map[uintptr]any{}}

// Handles look like aligned addresses, for the sake of tools and languages that check pointers.
const firstHandle, handleStep = 1 << 20, 16

// number returns the value of a handle. H is a pointer to one of the header's opaque structs.
func number[H any](handle H) uintptr { return *(*uintptr)(unsafe.Pointer(&handle)) }

// publish stores a new handle in *result, which takes over the caller's use of s.
func publish[T object, H any](result *H, s shared[T]) {
	table.Lock()
	defer table.Unlock()
	table.last += handleStep
	table.objects[table.last] = s
	*(*uintptr)(unsafe.Pointer(result)) = table.last
}

// lookUp needs the table's lock.
func lookUp[T object](handle uintptr, name string) shared[T] {
	found, live := table.objects[handle]
	s, fits := found.(shared[T])
	switch {
	case handle == 0:
		reject("%s is NULL", name)
	case !live:
		reject("%s has been released, or isn't a handle", name)
	case !fits:
		reject("%s is a handle of the wrong kind", name)
	}
	return s
}

// call is one call of a public function. It keeps the objects that it borrows alive until it returns.
type call struct{ borrowed []*refcount.Count }

func (c *call) finish() {
	for _, users := range c.borrowed {
		users.Release()
	}
}

func borrow[T object, H any](c *call, handle H, name string) shared[T] {
	table.Lock()
	defer table.Unlock()
	s := lookUp[T](number(handle), name).retain()
	c.borrowed = append(c.borrowed, s.users)
	return s
}

// withdraw ends a handle. Its object is destroyed, if nothing else uses it, when the call returns.
func withdraw[T object, H any](c *call, handle H, name string) {
	if number(handle) == 0 {
		return
	}
	table.Lock()
	defer table.Unlock()
	c.borrowed = append(c.borrowed, lookUp[T](number(handle), name).users)
	delete(table.objects, number(handle))
}
