// Package cl is the OpenCL binding. It loads the driver at run time, so building it needs no OpenCL headers or library.
//
// Objects may be shared between goroutines, except that a Kernel's arguments belong to one at a time. Release may be
// called twice, but not while the object is in use.
package cl

/*
#include <stddef.h>
#include <stdint.h>

typedef uintptr_t word;
typedef struct { int32_t status; word event; } enqueued;

_Static_assert(sizeof(word) == 8, "OpenCL's bit fields must fit a word");

// Every OpenCL argument is an integer or a pointer, and callers clean up the stack, so one signature serves for all.
static word call(word f, word a0, word a1, word a2, word a3, word a4, word a5, word a6, word a7, word a8, word a9) {
	return ((word (*)(word, word, word, word, word, word, word, word, word, word))f)(a0, a1, a2, a3, a4, a5, a6, a7, a8, a9);
}

// The rest keep what OpenCL takes by address on the C stack, where it costs no Go allocation.

static int32_t set_argument(word f, word kernel, word index, uint64_t value, size_t size) {
	uint32_t narrow = (uint32_t)value;
	return (int32_t)call(f, kernel, index, size, size == 4 ? (word)&narrow : (word)&value, 0, 0, 0, 0, 0, 0);
}

static enqueued launch(word f, word queue, word kernel, size_t first, size_t global, size_t local, word want_event) {
	enqueued r = {0, 0};
	r.status = (int32_t)call(f, queue, kernel, 1, first ? (word)&first : 0, (word)&global, (word)&local, 0, 0, want_event ? (word)&r.event : 0, 0);
	return r;
}

// Of the recording calls, only this one has had the same signature in every revision of cl_khr_command_buffer.
static int32_t record(word f, word buffer, word kernel, size_t first, size_t global, size_t local) {
	typedef int32_t command(word, word, word, word, uint32_t, size_t *, size_t *, size_t *, uint32_t, word, word, word);
	return ((command *)f)(buffer, 0, 0, kernel, 1, first ? &first : NULL, &global, &local, 0, 0, 0, 0);
}

static int32_t replay(word f, word buffer) { return (int32_t)call(f, 0, 0, buffer, 0, 0, 0, 0, 0, 0, 0); }

static enqueued transfer(word f, word queue, word buffer, word wait, word offset, word size, void *data, word want_event) {
	enqueued r = {0, 0};
	r.status = (int32_t)call(f, queue, buffer, wait, offset, size, (word)data, 0, 0, want_event ? (word)&r.event : 0, 0);
	return r;
}

static int32_t await(word f, word event) { return (int32_t)call(f, 1, (word)&event, 0, 0, 0, 0, 0, 0, 0, 0); }
*/
import "C"

import (
	"runtime"
	"unsafe"
)

// Calls go through cgo because purego.SyscallN allocates, and costs two or three times as much.

// callAddress calls a C function. Arguments that are written uintptr(unsafe.Pointer(p)) stay valid during the call.
//
//go:uintptrescapes
func callAddress(address uintptr, args ...uintptr) uintptr {
	var a [10]uintptr
	copy(a[:], args)
	return callWords(address, a)
}

func callWords(address uintptr, a [10]uintptr) uintptr {
	return uintptr(C.call(C.word(address), C.word(a[0]), C.word(a[1]), C.word(a[2]), C.word(a[3]), C.word(a[4]),
		C.word(a[5]), C.word(a[6]), C.word(a[7]), C.word(a[8]), C.word(a[9])))
}

// object is an OpenCL handle, and the library that it came from.
type object struct {
	library *library
	handle  uintptr
}

// call calls a function whose first argument is the object, and which returns a status.
//
//go:uintptrescapes
func (o object) call(f function, args ...uintptr) error {
	a := [10]uintptr{o.handle}
	copy(a[1:], args)
	return o.callWords(f, a)
}

// callWords is call without allocation. Its arguments include the object, and can't point to Go's stack or heap.
func (o object) callWords(f function, a [10]uintptr) error {
	address := o.address(f)
	if address == 0 {
		return o.unavailable(f)
	}
	return o.check(f, int32(callWords(address, a)))
}

// create calls a function of the object's driver that returns a handle, and stores a status through its last argument.
//
//go:uintptrescapes
func (o object) create(f function, args ...uintptr) (object, error) {
	address := o.address(f)
	if address == 0 {
		return object{}, o.unavailable(f)
	}
	var a [10]uintptr
	copy(a[:], args)
	handle, code := callForHandle(address, a, len(args))
	if handle == 0 && code == 0 {
		code = outOfHostMemory
	}
	if code != 0 {
		return object{}, o.check(f, code)
	}
	return object{o.library, handle}, nil
}

func callForHandle(address uintptr, a [10]uintptr, statusAt int) (handle uintptr, code int32) {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	stored := new(int32)
	pinner.Pin(stored)
	a[statusAt] = uintptr(unsafe.Pointer(stored))
	handle = callWords(address, a)
	return handle, *stored
}

func (o object) setArgument(index int, value uint64, size uintptr) error {
	address := o.address(setKernelArg)
	if address == 0 {
		return o.unavailable(setKernelArg)
	}
	return o.check(setKernelArg, int32(C.set_argument(C.word(address), C.word(o.handle), C.word(index), C.uint64_t(value), C.size_t(size))))
}

func (o object) launch(kernel object, first, global, local int, wantEvent bool) (Event, error) {
	address := o.address(enqueueNDRangeKernel)
	if address == 0 {
		return Event{}, o.unavailable(enqueueNDRangeKernel)
	}
	result := C.launch(C.word(address), C.word(o.handle), C.word(kernel.handle), C.size_t(first), C.size_t(global), C.size_t(local), flag(wantEvent))
	return o.enqueued(enqueueNDRangeKernel, result)
}

func (o object) record(kernel object, first, global, local int) error {
	address := o.address(commandNDRangeKernel)
	if address == 0 {
		return o.unavailable(commandNDRangeKernel)
	}
	code := C.record(C.word(address), C.word(o.handle), C.word(kernel.handle), C.size_t(first), C.size_t(global), C.size_t(local))
	return o.check(commandNDRangeKernel, int32(code))
}

func (o object) replay() error {
	address := o.address(enqueueCommandBuffer)
	if address == 0 {
		return o.unavailable(enqueueCommandBuffer)
	}
	return o.check(enqueueCommandBuffer, int32(C.replay(C.word(address), C.word(o.handle))))
}

func (o object) transfer(f function, buffer object, offset int, data []byte, wait, wantEvent bool) (Event, error) {
	address := o.address(f)
	if address == 0 {
		return Event{}, o.unavailable(f)
	}
	result := C.transfer(C.word(address), C.word(o.handle), C.word(buffer.handle), flag(wait), C.word(offset),
		C.word(len(data)), unsafe.Pointer(&data[0]), flag(wantEvent))
	return o.enqueued(f, result)
}

func (o object) enqueued(f function, result C.enqueued) (Event, error) {
	if result.status != 0 {
		return Event{}, o.check(f, int32(result.status))
	}
	return Event{object{o.library, uintptr(result.event)}}, nil
}

func (o object) await() error {
	address := o.address(waitForEvents)
	if address == 0 {
		return o.unavailable(waitForEvents)
	}
	return o.check(waitForEvents, int32(C.await(C.word(address), C.word(o.handle))))
}

func flag(on bool) C.word {
	if on {
		return 1
	}
	return 0
}

// pointer turns an address outside Go's memory into a pointer.
func pointer(address uintptr) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&address)) }

// cString returns text with a NUL after it.
func cString(text string) *byte { return &append([]byte(text), 0)[0] }
