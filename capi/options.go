package main

// #include "bridge.h"
import "C"

import (
	"maps"
	"strings"
	"sync"
	"unsafe"

	ortcl "github.com/ort-cl/ort_cl"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/hostenv"
)

type optionsObject struct {
	lock   sync.Mutex
	values ortcl.Options
	opencl ortcl.OpenCL
}

func (*optionsObject) destroy() {}

// options returns a snapshot, or the defaults for NULL.
func (c *call) options(handle *C.ort_cl_options) (ortcl.OpenCL, ortcl.Options) {
	hostenv.Refresh()
	if handle == nil {
		return ortcl.OpenCL{}, nil
	}
	o := borrow[*optionsObject](c, handle, "options").object
	o.lock.Lock()
	defer o.lock.Unlock()
	return o.opencl, maps.Clone(o.values)
}

//export goOptionsCreate
func goOptionsCreate(result **C.ort_cl_options) C.ort_cl_status {
	return enter(func(*call) {
		clearResult(result, "options")
		publish(result, share(&optionsObject{values: ortcl.Options{}}))
	})
}

//export goOptionsSet
func goOptionsSet(handle *C.ort_cl_options, name, value *C.const_char) C.ort_cl_status {
	return enter(func(c *call) {
		o := borrow[*optionsObject](c, handle, "options").object
		key, setting := text(name, "name"), text(value, "value")
		status.Check(ortcl.CheckOption(key, setting))
		o.lock.Lock()
		defer o.lock.Unlock()
		o.values[strings.ToLower(strings.TrimSpace(key))] = setting
	})
}

//export goOptionsUseOpenCL
func goOptionsUseOpenCL(handle *C.ort_cl_options, context, queue unsafe.Pointer) C.ort_cl_status {
	return enter(func(c *call) {
		o := borrow[*optionsObject](c, handle, "options").object
		if context == nil || queue == nil {
			reject("the context or the queue is NULL; both are needed")
		}
		o.lock.Lock()
		defer o.lock.Unlock()
		o.opencl = ortcl.OpenCL{Context: uintptr(context), Queue: uintptr(queue)}
	})
}

//export goOptionsRelease
func goOptionsRelease(handle *C.ort_cl_options) C.ort_cl_status {
	return enter(func(c *call) { withdraw[*optionsObject](c, handle, "options") })
}
