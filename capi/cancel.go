package main

// #include "bridge.h"
import "C"

import (
	"context"
	"sync"
	"time"

	"github.com/ort-cl/ort_cl/internal/background"
)

type cancelObject struct {
	lock    sync.Mutex
	context context.Context
	request context.CancelFunc
}

// destroy leaves the context alone: releasing the handle doesn't cancel a stream that was given it.
func (*cancelObject) destroy() {}

func (o *cancelObject) renew() { o.context, o.request = context.WithCancel(context.Background()) }

func (c *call) context(handle *C.ort_cl_cancel) (ctx context.Context) {
	if handle == nil {
		return context.Background()
	}
	c.withCancel(handle, func(o *cancelObject) { ctx = o.context })
	return ctx
}

func (c *call) withCancel(handle *C.ort_cl_cancel, use func(*cancelObject)) {
	o := borrow[*cancelObject](c, handle, "cancel").object
	o.lock.Lock()
	defer o.lock.Unlock()
	use(o)
}

//export goCancelCreate
func goCancelCreate(result **C.ort_cl_cancel) C.ort_cl_status {
	return enter(func(*call) {
		clearResult(result, "cancel")
		o := &cancelObject{}
		o.renew()
		publish(result, share(o))
	})
}

//export goCancelRequest
func goCancelRequest(handle *C.ort_cl_cancel) C.ort_cl_status {
	return enter(func(c *call) { c.withCancel(handle, func(o *cancelObject) { o.request() }) })
}

//export goCancelReset
func goCancelReset(handle *C.ort_cl_cancel) C.ort_cl_status {
	return enter(func(c *call) {
		c.withCancel(handle, func(o *cancelObject) {
			// Calls in progress must stay attached to a context that hasn't been cancelled.
			if o.context.Err() != nil {
				o.renew()
			}
		})
	})
}

//export goCancelRelease
func goCancelRelease(handle *C.ort_cl_cancel) C.ort_cl_status {
	return enter(func(c *call) { withdraw[*cancelObject](c, handle, "cancel") })
}

// Handlers run at exit in reverse order, so this one is added late, to come before the driver's destructors.
func init() { background.OnAbandon = func() { C.wait_at_exit() } }

//export goWaitForAbandoned
func goWaitForAbandoned() {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	background.StopAll()
	_ = background.All.Wait(ctx) // After that, the exit takes its chance.
}
