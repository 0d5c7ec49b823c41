package program

// #cgo LDFLAGS: -ldl
// #include "compiler_linux.h"
import "C"

import (
	"errors"
	"os/exec"
	"unsafe"
)

// compilerCommand returns what starts a compiler's process, and the path of the library that holds an address.
func compilerCommand(address uintptr) (*exec.Cmd, string, error) {
	program, argument := C.compiler_command[0], C.compiler_command[1]
	if program == nil {
		return nil, "", errors.New("this program can't be started again as a compiler")
	}
	command := &exec.Cmd{Path: C.GoString(program), Args: []string{"ort_cl-compiler"}}
	if argument != nil {
		command.Args = append(command.Args, C.GoString(argument))
	}
	// Go's own copy lacks what the host has set since it started, such as which GPUs are visible.
	for entry := C.environ; entry != nil && *entry != nil; entry = (**C.char)(unsafe.Add(unsafe.Pointer(entry), unsafe.Sizeof(*entry))) {
		command.Env = append(command.Env, C.GoString(*entry))
	}
	command.Env = append(command.Env, C.COMPILER_VARIABLE+"="+C.COMPILER_PROTOCOL)
	return command, C.GoString(C.library_at(C.uintptr_t(address))), nil
}
