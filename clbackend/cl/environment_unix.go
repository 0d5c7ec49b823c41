//go:build unix

package cl

// #include <stdlib.h>
import "C"

import (
	"strings"
	"unsafe"
)

// loaderLists are the variables that a loader splits at colons.
var loaderLists = []string{"OCL_ICD_FILENAMES", "OPENCL_LAYERS"}

// guardEnvironment returns the function that mends those variables. Khronos's loader splits them in place, after which
// the host's child processes would get only the first driver.
func guardEnvironment() (restore func()) {
	saved := map[string]string{}
	for _, name := range loaderLists {
		saved[name] = hostVariable(name)
	}
	return func() {
		for name, value := range saved {
			if strings.HasPrefix(value, hostVariable(name)+":") {
				C.setenv(cText(name), cText(value), 1)
			}
		}
	}
}

func hostVariable(name string) string { return C.GoString(C.getenv(cText(name))) }

func cText(s string) *C.char { return (*C.char)(unsafe.Pointer(cString(s))) }
