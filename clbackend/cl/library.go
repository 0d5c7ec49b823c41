package cl

import (
	"errors"
	"fmt"
	"sync/atomic"
	"unsafe"

	"github.com/ort-cl/ort_cl/core/status"
)

// library is a loaded OpenCL loader or driver. It is never unloaded, since drivers leave threads running.
type library struct {
	name string
	// listPlatforms is clGetPlatformIDs, or a driver's clIcdGetPlatformIDsKHR.
	listPlatforms uintptr
	// exports is nil for an installable driver, whose functions are in its objects' dispatch tables.
	exports *[firstExtension]uintptr

	// Each context has its own copy of the library, in which the rest is set.
	device     *Device
	extensions [len(functionNames) - int(firstExtension)]uintptr
	allocated  atomic.Int64
	lost       atomic.Pointer[status.Error]
}

// forContext returns the library for the objects of a new context.
func (d *Device) forContext() *library {
	own := &library{name: d.library.name, exports: d.library.exports, device: d}
	if lookUp := d.platform.address(getExtensionFunction); lookUp != 0 {
		for i, name := range functionNames[firstExtension:] {
			own.extensions[i] = callAddress(lookUp, d.platform.handle, uintptr(unsafe.Pointer(cString(name))))
		}
	}
	return own
}

var errNotLoaded = errors.New("can't be loaded")

// openLibrary loads a loader, an installable driver, or a driver that exports OpenCL itself.
func openLibrary(name string) (*library, error) {
	handle, err := loadLibrary(name)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNotLoaded, err)
	}
	// A driver's own entry point comes first, because dlsym would also find the exports of a loader that it links to.
	if entry := driverEntry(handle); entry != 0 {
		return &library{name: name, listPlatforms: entry}, nil
	}
	if exporter := exportsOf(name, handle); exporter != nil {
		return exporter, nil
	}
	return nil, errors.New("is not an OpenCL library: it has neither clGetPlatformIDs nor clIcdGetPlatformIDsKHR")
}

func driverEntry(handle uintptr) uintptr {
	const name = "clIcdGetPlatformIDsKHR"
	if lookUp := symbol(handle, "clGetExtensionFunctionAddress"); lookUp != 0 {
		if entry := callAddress(lookUp, uintptr(unsafe.Pointer(cString(name)))); entry != 0 {
			return entry
		}
	}
	return symbol(handle, name)
}

// exportsOf returns nil if handle doesn't export OpenCL.
func exportsOf(name string, handle uintptr) *library {
	var exports [firstExtension]uintptr
	for f, symbolName := range functionNames[:firstExtension] {
		if symbolName != "" {
			exports[f] = symbol(handle, symbolName)
		}
	}
	if exports[getPlatformIDs] == 0 {
		return nil
	}
	return &library{name: name, listPlatforms: exports[getPlatformIDs], exports: &exports}
}

// platform is one driver's group of devices.
type platform struct {
	object
	// These record the steps of the driver's start-up that have succeeded once.
	madeContext, builtSource, builtBinary atomic.Bool
}

func (l *library) platforms() ([]*platform, error) {
	handles, err := list(platformNotFound, func(capacity uintptr, into *uintptr, count *uint32) error {
		code := callAddress(l.listPlatforms, capacity, uintptr(unsafe.Pointer(into)), uintptr(unsafe.Pointer(count)))
		return check(getPlatformIDs, int32(code))
	})
	platforms := make([]*platform, len(handles))
	for i, handle := range handles {
		platforms[i] = &platform{object: object{l, handle}}
	}
	return platforms, err
}

func (p *platform) deviceHandles() ([]uintptr, error) {
	const allTypes = 0xFFFFFFFF
	return list(deviceNotFound, func(capacity uintptr, into *uintptr, count *uint32) error {
		return p.call(getDeviceIDs, allTypes, capacity, uintptr(unsafe.Pointer(into)), uintptr(unsafe.Pointer(count)))
	})
}

// list asks for a count and then for that many handles. OpenCL reports an empty list as the error none.
func list(none int32, get func(capacity uintptr, into *uintptr, count *uint32) error) ([]uintptr, error) {
	var count uint32
	if err := get(0, nil, &count); err != nil && !failedWith(err, none) {
		return nil, err
	} else if err != nil || count == 0 {
		return nil, nil
	}
	handles := make([]uintptr, count)
	if err := get(uintptr(count), &handles[0], nil); err != nil {
		return nil, err
	}
	return handles, nil
}
