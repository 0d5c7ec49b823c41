package cl

import (
	"bytes"
	"fmt"
	"strings"
	"unsafe"

	"github.com/ort-cl/ort_cl/core/status"
)

// function is an OpenCL function's position in the dispatch table of the cl_khr_icd extension.
type function int

const (
	getPlatformIDs          function = 0
	getPlatformInfo         function = 1
	getDeviceIDs            function = 2
	getDeviceInfo           function = 3
	createContext           function = 4
	retainContext           function = 6
	releaseContext          function = 7
	createCommandQueue      function = 9
	retainCommandQueue      function = 10
	releaseCommandQueue     function = 11
	getCommandQueueInfo     function = 12
	createBuffer            function = 14
	retainMemObject         function = 17
	releaseMemObject        function = 18
	getMemObjectInfo        function = 20
	getImageInfo            function = 21
	createProgramWithSource function = 26
	createProgramWithBinary function = 27
	releaseProgram          function = 29
	buildProgram            function = 30
	getProgramInfo          function = 32
	getProgramBuildInfo     function = 33
	createKernel            function = 34
	releaseKernel           function = 37
	setKernelArg            function = 38
	getKernelWorkGroupInfo  function = 40
	waitForEvents           function = 41
	releaseEvent            function = 44
	getEventProfilingInfo   function = 45
	flush                   function = 46
	finish                  function = 47
	enqueueReadBuffer       function = 48
	enqueueWriteBuffer      function = 49
	enqueueCopyBuffer       function = 50
	enqueueMapBuffer        function = 56
	enqueueUnmapMemObject   function = 58
	enqueueNDRangeKernel    function = 59
	createImage             function = 96
	enqueueFillBuffer       function = 102
	getExtensionFunction    function = 107
)

// An extension's functions aren't in the table. The platform gives their addresses.
const (
	createCommandBuffer function = firstExtension + iota
	commandNDRangeKernel
	finalizeCommandBuffer
	enqueueCommandBuffer
	releaseCommandBuffer
	createImageWithProperties

	firstExtension = getExtensionFunction + 1
)

var functionNames = [...]string{
	getPlatformIDs:          "clGetPlatformIDs",
	getPlatformInfo:         "clGetPlatformInfo",
	getDeviceIDs:            "clGetDeviceIDs",
	getDeviceInfo:           "clGetDeviceInfo",
	createContext:           "clCreateContext",
	retainContext:           "clRetainContext",
	releaseContext:          "clReleaseContext",
	createCommandQueue:      "clCreateCommandQueue",
	retainCommandQueue:      "clRetainCommandQueue",
	releaseCommandQueue:     "clReleaseCommandQueue",
	getCommandQueueInfo:     "clGetCommandQueueInfo",
	createBuffer:            "clCreateBuffer",
	retainMemObject:         "clRetainMemObject",
	releaseMemObject:        "clReleaseMemObject",
	getMemObjectInfo:        "clGetMemObjectInfo",
	getImageInfo:            "clGetImageInfo",
	createProgramWithSource: "clCreateProgramWithSource",
	createProgramWithBinary: "clCreateProgramWithBinary",
	releaseProgram:          "clReleaseProgram",
	buildProgram:            "clBuildProgram",
	getProgramInfo:          "clGetProgramInfo",
	getProgramBuildInfo:     "clGetProgramBuildInfo",
	createKernel:            "clCreateKernel",
	releaseKernel:           "clReleaseKernel",
	setKernelArg:            "clSetKernelArg",
	getKernelWorkGroupInfo:  "clGetKernelWorkGroupInfo",
	waitForEvents:           "clWaitForEvents",
	releaseEvent:            "clReleaseEvent",
	getEventProfilingInfo:   "clGetEventProfilingInfo",
	flush:                   "clFlush",
	finish:                  "clFinish",
	enqueueReadBuffer:       "clEnqueueReadBuffer",
	enqueueWriteBuffer:      "clEnqueueWriteBuffer",
	enqueueCopyBuffer:       "clEnqueueCopyBuffer",
	enqueueMapBuffer:        "clEnqueueMapBuffer",
	enqueueUnmapMemObject:   "clEnqueueUnmapMemObject",
	enqueueNDRangeKernel:    "clEnqueueNDRangeKernel",
	createImage:             "clCreateImage",
	enqueueFillBuffer:       "clEnqueueFillBuffer",
	getExtensionFunction:    "clGetExtensionFunctionAddressForPlatform",
	createCommandBuffer:     "clCreateCommandBufferKHR",
	commandNDRangeKernel:    "clCommandNDRangeKernelKHR",
	finalizeCommandBuffer:   "clFinalizeCommandBufferKHR",
	enqueueCommandBuffer:    "clEnqueueCommandBufferKHR",
	releaseCommandBuffer:    "clReleaseCommandBufferKHR",

	createImageWithProperties: "clCreateImageWithPropertiesINTEL",
}

func (f function) String() string { return functionNames[f] }

func (f function) releases() bool { return strings.HasPrefix(f.String(), "clRelease") }

// address finds f for this object. It is 0 when the object is released, its device is lost, or the driver lacks f.
func (o object) address(f function) uintptr {
	switch {
	case o.handle == 0, o.library.lost.Load() != nil && !f.releases():
		return 0
	case f >= firstExtension:
		return o.library.extensions[f-firstExtension]
	case o.library.exports != nil:
		return o.library.exports[f]
	}
	// Each of an installable driver's objects begins with a pointer to its table. This is all that a loader does.
	table := *(*unsafe.Pointer)(pointer(o.handle))
	return *(*uintptr)(unsafe.Add(table, uintptr(f)*unsafe.Sizeof(o.handle)))
}

func (o object) unavailable(f function) error {
	if o.handle == 0 {
		return status.Errorf(status.Fail, "%v: the object has been released", f)
	}
	if lost := o.library.lost.Load(); lost != nil {
		return lost
	}
	return status.Errorf(status.DeviceError, "%s has no %v; OpenCL 1.2 or later is needed", o.library.name, f)
}

// release drops the handle. Nobody could act on a failure, so it is only logged.
func (o *object) release(f function) {
	if o.handle == 0 {
		return
	}
	if err := o.callWords(f, [10]uintptr{o.handle}); err != nil {
		status.Logf(status.Warning, "%v", err)
	}
	o.handle = 0
}

// info calls one of the clGet...Info functions. The selectors are the arguments between the object and the size.
func (o object) info(f function, value unsafe.Pointer, size uintptr, selectors ...uintptr) (needed uintptr, err error) {
	if len(selectors) == 1 {
		err = o.call(f, selectors[0], size, uintptr(value), uintptr(unsafe.Pointer(&needed)))
	} else {
		err = o.call(f, selectors[0], selectors[1], size, uintptr(value), uintptr(unsafe.Pointer(&needed)))
	}
	if err != nil {
		return 0, fmt.Errorf("querying property %#x: %w", selectors[len(selectors)-1], err)
	}
	return needed, nil
}

func query[T any](o object, f function, selectors ...uintptr) (T, error) {
	var value T
	_, err := o.info(f, unsafe.Pointer(&value), unsafe.Sizeof(value), selectors...)
	return value, err
}

func queryBytes(o object, f function, selectors ...uintptr) ([]byte, error) {
	size, err := o.info(f, nil, 0, selectors...)
	if err != nil || size == 0 {
		return nil, err
	}
	data := make([]byte, size)
	_, err = o.info(f, unsafe.Pointer(&data[0]), size, selectors...)
	return data, err
}

func queryText(o object, f function, selectors ...uintptr) (string, error) {
	data, err := queryBytes(o, f, selectors...)
	data, _, _ = bytes.Cut(data, []byte{0})
	return string(bytes.TrimSpace(data)), err
}
