package main

// #include "bridge.h"
import "C"

import (
	"encoding/json"
	"unsafe"

	ortcl "github.com/ort-cl/ort_cl"
	"github.com/ort-cl/ort_cl/core/status"
)

// maxArrayBytes is above any real array, and below a negative count that was converted to size_t.
const maxArrayBytes = 1 << 46

// view returns the caller's array without copying it. T may be a const twin of the element type.
func view[T, P any](first *P, count C.size_t, name string) []T {
	var element T
	switch {
	case count == 0:
		return nil
	case first == nil:
		reject("%s is NULL, but its length is %d", name, count)
	case uintptr(count) > maxArrayBytes/unsafe.Sizeof(element):
		reject("%s can't have a length of %d", name, count)
	}
	return unsafe.Slice((*T)(unsafe.Pointer(first)), count)
}

func text[P any](first *P, name string) string {
	if first == nil {
		reject("%s is NULL", name)
	}
	return optionalText(first)
}

func optionalText[P any](first *P) string { return C.GoString((*C.char)(unsafe.Pointer(first))) }

func element[T any](list []T, index C.size_t, what string) T {
	if index >= C.size_t(len(list)) {
		reject("index %d is out of range: there are %d %s", index, len(list), what)
	}
	return list[index]
}

// clearResult checks a pointer for a result, and leaves nothing stale in it should the call fail.
func clearResult[T any](result *T, name string) {
	if result == nil {
		reject("%s is NULL, so the result has nowhere to go", name)
	}
	clear(unsafe.Slice((*byte)(unsafe.Pointer(result)), unsafe.Sizeof(*result)))
}

// checkStruct checks the struct_size that every public struct begins with.
func checkStruct[T any](s *T, name string) {
	if s == nil {
		reject("%s is NULL", name)
	}
	if size := *(*C.size_t)(unsafe.Pointer(s)); uintptr(size) != unsafe.Sizeof(*s) {
		reject("%s.struct_size is %d, but API version %d has %d; set it with ORT_CL_INIT, or upgrade the library to match the header",
			name, size, C.ORT_CL_API_VERSION, unsafe.Sizeof(*s))
	}
}

// readGrown copies a struct that has grown since it had a size of first. Fields that the caller lacks are 0.
func readGrown[T any](s *T, first uintptr, name string) (whole T) {
	copy(grownBytes(&whole, unsafe.Sizeof(whole)), grownBytes(s, grownSize(s, first, name)))
	return whole
}

// writeGrown fills in the fields of such a struct that the caller has.
func writeGrown[T any](s *T, whole T, first uintptr, name string) {
	const head = unsafe.Sizeof(C.size_t(0))
	copy(grownBytes(s, grownSize(s, first, name))[head:], grownBytes(&whole, unsafe.Sizeof(whole))[head:])
}

func grownSize[T any](s *T, first uintptr, name string) uintptr {
	if s == nil || uintptr(*(*C.size_t)(unsafe.Pointer(s))) != first {
		checkStruct(s, name)
		return unsafe.Sizeof(*s)
	}
	return first
}

func grownBytes[T any](s *T, size uintptr) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(s)), size)
}

func flag(on bool) C.int32_t {
	if on {
		return 1
	}
	return 0
}

func toJSON(value any) *C.char { return C.CString(string(must(json.Marshal(value)))) }

// arena is C memory that lives as long as one object. The caller may keep pointers to it, as it may not to Go's.
type arena []unsafe.Pointer

// alloc returns zeros, and never NULL.
func (a *arena) alloc(bytes int) unsafe.Pointer {
	block := C.calloc(1, C.size_t(max(bytes, 1)))
	if block == nil {
		status.Throw(ortcl.OutOfMemory, "there isn't enough host memory for %d bytes", bytes)
	}
	*a = append(*a, block)
	return block
}

func (a *arena) free() {
	for _, block := range *a {
		C.free(block)
	}
	*a = nil
}

func (a *arena) text(value string) *C.char {
	return (*C.char)(unsafe.Pointer(keep(a, append([]byte(value), 0))))
}

// keep copies values that hold no Go pointers into the arena.
func keep[T any](a *arena, values []T) *T {
	var element T
	first := (*T)(a.alloc(len(values) * int(unsafe.Sizeof(element))))
	copy(unsafe.Slice(first, len(values)), values)
	return first
}
