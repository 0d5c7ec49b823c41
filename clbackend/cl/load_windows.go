package cl

/*
#include <stdint.h>
#include <windows.h>

// It searches the system's folder, and the library's own if it has a full path: never the current folder, or PATH.
static uintptr_t load(const uint16_t *name, int is_path) {
	return (uintptr_t)LoadLibraryExW(name, NULL, LOAD_LIBRARY_SEARCH_SYSTEM32 | (is_path ? LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR : 0));
}

static uintptr_t find(uintptr_t library, const char *name) { return (uintptr_t)GetProcAddress((HMODULE)library, name); }
*/
import "C"

import (
	"path/filepath"
	"unicode/utf16"
	"unsafe"
)

// wholeProcess is the handle of the program itself.
const wholeProcess = 0

const usualLoader = "OpenCL.dll"

// Every driver installs Khronos's loader, and registers with it.
var loaderNames, gpuDriverNames = []string{usualLoader}, []string(nil)

const installAdvice = "install your GPU's driver from Intel, AMD, NVIDIA or Qualcomm, which brings OpenCL. " +
	"ORT_CL_LIBRARY gives the full path of a library in an unusual place"

func loadLibrary(name string) (uintptr, error) {
	wide := utf16.Encode([]rune(filepath.Clean(name) + "\x00"))
	handle, err := C.load((*C.uint16_t)(&wide[0]), C.int(flag(filepath.IsAbs(name))))
	if handle == 0 && err == nil {
		err = errNotLoaded
	}
	if handle == 0 {
		return 0, err
	}
	return uintptr(handle), nil
}

func symbol(handle uintptr, name string) uintptr {
	return uintptr(C.find(C.uintptr_t(handle), (*C.char)(unsafe.Pointer(cString(name)))))
}

// Drivers here replace no signal handlers, and the loader works on its own copy of the environment.
func guardSignals() (restore func())     { return func() {} }
func guardEnvironment() (restore func()) { return func() {} }
