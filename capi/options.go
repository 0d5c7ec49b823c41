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
	lock         sync.Mutex
	values       ortcl.Options
	opencl       ortcl.OpenCL
	initializers tensorSet
}

func (o *optionsObject) destroy() { o.initializers.clear() }

// config returns a snapshot, or the defaults for NULL.
func (c *call) config(handle *C.ort_cl_options) ortcl.Config {
	hostenv.Refresh()
	if handle == nil {
		return ortcl.Config{}
	}
	o := borrow[*optionsObject](c, handle, "options").object
	o.lock.Lock()
	defer o.lock.Unlock()
	config := ortcl.Config{OpenCL: o.opencl, Options: maps.Clone(o.values), Initializers: map[string]*ortcl.Tensor{}}
	for name, value := range o.initializers {
		c.borrowed = append(c.borrowed, value.retain().users)
		config.Initializers[name] = value.object.get()
	}
	return config
}

// options is config for a generator, which takes no initialisers.
func (c *call) options(handle *C.ort_cl_options) (ortcl.OpenCL, ortcl.Options) {
	config := c.config(handle)
	if len(config.Initializers) > 0 {
		reject("these options have initialisers from ort_cl_options_set_initializer, which only a session takes")
	}
	return config.OpenCL, config.Options
}

//export goOptionsCreate
func goOptionsCreate(result **C.ort_cl_options) C.ort_cl_status {
	return enter(func(*call) {
		clearResult(result, "options")
		publish(result, share(&optionsObject{values: ortcl.Options{}, initializers: tensorSet{}}))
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

//export goOptionsSetInitializer
func goOptionsSetInitializer(handle *C.ort_cl_options, name *C.const_char, tensor *C.ort_cl_tensor) C.ort_cl_status {
	return enter(func(c *call) {
		o := borrow[*optionsObject](c, handle, "options").object
		key, value := text(name, "name"), borrow[*tensorObject](c, tensor, "tensor")
		o.lock.Lock()
		defer o.lock.Unlock()
		o.initializers.put(key, value.retain())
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
