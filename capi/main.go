// Command capi is the C API of include/ort_cl.h. Build it with -buildmode=c-shared.
//
// entries.c defines the public functions, and calls the exports here. Those check their arguments by throwing, and enter
// turns whatever is thrown, or panics, into a status and a message.
package main

// #include "bridge.h"
import "C"

import (
	"strconv"
	"strings"

	ortcl "github.com/ort-cl/ort_cl"
	_ "github.com/ort-cl/ort_cl/capi/ortep" // The same library is ONNX Runtime's plugin.
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/hostenv"
)

func main() {}

// enter runs the body of a public function.
func enter(body func(*call)) C.ort_cl_status {
	err := status.Attempt(func() {
		var c call
		defer c.finish()
		body(&c)
	})
	if err != nil {
		// An export runs on its caller's thread, so this is the caller's last error.
		C.remember_error(C.CString(strings.ReplaceAll(err.Error(), "\x00", `\0`)))
	}
	return C.ort_cl_status(ortcl.CodeOf(err))
}

func must[T any](value T, err error) T {
	status.Check(err)
	return value
}

func reject(format string, args ...any) { status.Throw(ortcl.InvalidArgument, format, args...) }

//export goSetLogLevel
func goSetLogLevel(level C.ort_cl_log_level) C.ort_cl_status {
	return enter(func(*call) {
		hostenv.Refresh() // Or a later one would put ORT_CL_LOG back.
		status.Check(ortcl.SetLogLevel(strconv.Itoa(int(level))))
	})
}
