package cl

import (
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"
)

// Context owns the queues, memory and programs of one device.
type Context struct {
	Device *Device
	object
	// onlyQueue is set in a context from Adopt.
	onlyQueue object
}

// A ContextID is the same for all references to a context and, if it came from Adopt, its queue.
type ContextID struct{ context, queue uintptr }

// ID identifies the context for as long as it is held.
func (c *Context) ID() ContextID { return ContextID{c.handle, c.onlyQueue.handle} }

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
		keptContexts.of[d] = fresh
		if old != nil {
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

// guardUntil guards the handlers unless the driver is past a step of its start-up. Guarding for ever could undo a
// handler that the host installs from another thread during a build.
func guardUntil(done *atomic.Bool) (restore func()) {
	if done.Load() {
		return func() {}
	}
	return guardSignals()
}
