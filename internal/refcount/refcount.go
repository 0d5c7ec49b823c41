// Package refcount lets an object be closed while it is in use, and destroys it when the last user has left.
package refcount

import "sync"

// Count counts the users of an object. The owner is one of them, until Close.
type Count struct {
	lock    sync.Mutex
	users   int
	closed  bool
	destroy func()
}

// New returns a count that calls destroy once, when the owner and every other user have left.
func New(destroy func()) *Count { return &Count{users: 1, destroy: destroy} }

// Acquire adds a user, unless the owner has closed the object.
func (c *Count) Acquire() bool {
	c.lock.Lock()
	defer c.lock.Unlock()
	if !c.closed {
		c.users++
	}
	return !c.closed
}

// Retain adds a user on behalf of one that is already counted, so it works after Close too.
func (c *Count) Retain() {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.users++
}

// Release ends one Acquire or Retain.
func (c *Count) Release() {
	c.lock.Lock()
	c.users--
	last := c.users == 0
	c.lock.Unlock()
	if last {
		c.destroy()
	}
}

// Close ends the owner's use. Calling it again does nothing.
func (c *Count) Close() {
	c.lock.Lock()
	first := !c.closed
	c.closed = true
	c.lock.Unlock()
	if first {
		c.Release()
	}
}
