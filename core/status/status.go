// Package status holds the error codes and the log that every other package shares.
package status

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
)

// Code classifies an error. The numbers are part of the C API.
type Code int

// The error codes.
const (
	OK Code = iota
	Fail
	InvalidArgument
	NoSuchFile
	InvalidProtobuf
	InvalidGraph
	NotImplemented
	NoDevice
	OutOfMemory
	DeviceError
	Cancelled
)

// Error is an error with a code.
type Error struct {
	Code Code
	Err  error
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// Errorf is fmt.Errorf with a code.
func Errorf(code Code, format string, args ...any) error {
	return &Error{code, fmt.Errorf(format, args...)}
}

// CodeOf returns the outermost code in err's chain, and Fail when there is none.
func CodeOf(err error) Code {
	var coded *Error
	switch {
	case err == nil:
		return OK
	case errors.As(err, &coded):
		return coded.Code
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return Cancelled
	}
	return Fail
}

// Throw abandons the building of a graph. Lowerings are chains of expressions, which could not return errors and stay
// readable. Every caller of such code defers Catch.
func Throw(code Code, format string, args ...any) {
	panic(Errorf(code, format, args...))
}

// Check throws err, unless it is nil.
func Check(err error) {
	if err != nil {
		Throw(CodeOf(err), "%w", err)
	}
}

// Attempt returns what body throws. A wild pointer, or a mapped file that was cut short, also costs an error and not
// the process. That doesn't extend to the goroutines that body starts.
func Attempt(body func()) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer Catch(&err)
	body()
	return nil
}

// Catch, when deferred, stores a thrown error in *err. Any other panic is a bug, and becomes an error that says so.
func Catch(err *error) {
	switch thrown := recover().(type) {
	case nil:
	case *Error:
		*err = thrown
	default:
		logStack(thrown)
		*err = Errorf(Fail, "internal error: %v; please report it, with the output of ORT_CL_LOG=debug", thrown)
	}
}
