package main

// #include "bridge.h"
import "C"

import (
	"strings"
	"sync"

	ortcl "github.com/ort-cl/ort_cl"
	"github.com/ort-cl/ort_cl/internal/hostenv"
)

func devices() ([]C.ort_cl_device_info, error) {
	hostenv.Refresh()
	if _, err := ortcl.Devices(); err != nil {
		return nil, err
	}
	return described(), nil
}

// Once found, devices don't change, so they are described once, in memory that is never freed.
var described = sync.OnceValue(func() []C.ort_cl_device_info {
	found, _ := ortcl.Devices()
	infos := make([]C.ort_cl_device_info, len(found))
	for i, d := range found {
		infos[i] = C.ort_cl_device_info{
			struct_size:        C.sizeof_ort_cl_device_info,
			name:               C.CString(d.Name),
			vendor:             C.CString(d.Vendor),
			platform:           C.CString(d.Platform),
			driver:             C.CString(d.Driver),
			version:            C.CString(d.Version),
			uuid:               C.CString(d.UUID),
			_type:              C.CString(d.Type),
			extensions:         C.CString(strings.Join(d.Extensions, " ")),
			global_memory:      C.uint64_t(d.GlobalMem),
			max_alloc:          C.uint64_t(d.MaxAlloc),
			local_memory:       C.uint64_t(d.LocalMem),
			compute_units:      C.uint32_t(d.ComputeUnits),
			max_work_group:     C.uint32_t(d.MaxWorkGroup),
			compute_capability: C.uint32_t(d.ComputeCapability),
			has_images:         flag(d.Images),
		}
	}
	return infos
})

//export goDeviceCount
func goDeviceCount(count *C.size_t) C.ort_cl_status {
	return enter(func(*call) {
		clearResult(count, "count")
		*count = C.size_t(len(must(devices())))
	})
}

//export goDeviceDescribe
func goDeviceDescribe(index C.size_t, info *C.ort_cl_device_info) C.ort_cl_status {
	return enter(func(*call) {
		checkStruct(info, "info")
		*info = element(must(devices()), index, "devices")
	})
}

//export goDeviceReport
func goDeviceReport(options *C.ort_cl_options, selfTest C.int32_t, result **C.char) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "json")
		*result = toJSON(must(ortcl.Report(c.config(options).Options, selfTest != 0)))
	})
}
