// Package ortep is OpenCLExecutionProvider, a plugin for stock ONNX Runtime (ORT).
//
// tables.c holds the functions that ORT calls, which enter Go through the exports named ep.... Code here throws, and
// enter turns whatever is thrown, or panics, into ORT's status.
package ortep

// #include "bridge.h"
import "C"

import (
	"errors"
	"reflect"
	"runtime"
	"runtime/cgo"
	"unsafe"

	"github.com/ort-cl/ort_cl/core/status"
)

// ref is a pointer to one of ORT's objects. slot names one of its functions.
type (
	ref  = C.ref
	slot = C.int
)

func enter(body func()) ref {
	err := status.Attempt(body)
	if err == nil {
		return 0
	}
	// Never ORT_EP_FAIL, on which Python quietly runs the model again on the CPU.
	code := C.k_ORT_FAIL
	if status.CodeOf(err) == status.InvalidArgument {
		code = C.k_ORT_INVALID_ARGUMENT
	}
	return invoke(C.OrtApi_CreateStatus, code, "ort_cl: "+err.Error())
}

func must[T any](value T, err error) T {
	status.Check(err)
	return value
}

// invoke calls ORT with integers, strings, pointers and slices, and returns whatever the function does.
func invoke(f slot, args ...any) ref {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	var words C.arguments
	for i, arg := range args {
		if text, isText := arg.(string); isText {
			arg = append([]byte(text), 0)
		}
		switch value := reflect.ValueOf(arg); {
		case value.CanInt():
			words.of[i] = ref(value.Int())
		case value.CanUint():
			words.of[i] = ref(value.Uint())
		default:
			pinner.Pin(value.UnsafePointer())
			words.of[i] = ref(value.Pointer())
		}
	}
	return C.call_host(f, words)
}

// call is invoke for a function that returns a status.
func call(f slot, args ...any) { checkStatus(invoke(f, args...)) }

func checkStatus(failure ref) {
	if failure != 0 {
		defer invoke(C.OrtApi_ReleaseStatus, failure)
		status.Check(errors.New(text(invoke(C.OrtApi_GetErrorMessage, failure))))
	}
}

// get is call for a function whose last argument receives its result.
func get[T any](f slot, args ...any) T {
	result := new(T)
	call(f, append(args, result)...)
	return *result
}

func getText(f slot, owner ref) string { return text(get[ref](f, owner)) }

func modelPathOf(graph ref) string { return pathText(get[ref](C.OrtApi_Graph_GetModelPath, graph)) }

// list reads an array through the pair of functions that count it and fill it.
func list(count, fill slot, owner ref) []ref {
	items := make([]ref, get[int](count, owner))
	if len(items) > 0 {
		call(fill, owner, items, len(items))
	}
	return items
}

// at returns memory that isn't Go's.
func at[T any](address ref, count int) []T {
	return unsafe.Slice(*(**T)(unsafe.Pointer(&address)), count)
}

func text(address ref) string { return C.GoString(*(**C.char)(unsafe.Pointer(&address))) }

// newPairs returns an OrtKeyValuePairs, which the caller releases.
func newPairs(values map[string]string) (pairs ref) {
	invoke(C.OrtApi_CreateKeyValuePairs, &pairs)
	for key, value := range values {
		invoke(C.OrtApi_AddKeyValuePair, pairs, key, value)
	}
	return pairs
}

func readPairs(pairs ref) map[string]string {
	var keys, values ref
	var count int
	invoke(C.OrtApi_GetKeyValuePairs, pairs, &keys, &values, &count)
	result := map[string]string{}
	for i, key := range at[ref](keys, count) {
		result[text(key)] = text(at[ref](values, count)[i])
	}
	return result
}

// allocated checks one of the objects that tables.c makes.
func allocated(object ref) ref {
	if object == 0 {
		status.Throw(status.OutOfMemory, "the host is out of memory")
	}
	return object
}

func objectOf[T any](handle C.uintptr_t) T { return cgo.Handle(handle).Value().(T) }

//export epRelease
func epRelease(handle C.uintptr_t) {
	logFailure(func() {
		defer cgo.Handle(handle).Delete()
		objectOf[interface{ close() }](handle).close()
	})
}

// logFailure is enter for the calls that ORT gives no way to fail.
func logFailure(body func()) {
	if err := status.Attempt(body); err != nil {
		status.Logf(status.Errors, "%v", err)
	}
}
