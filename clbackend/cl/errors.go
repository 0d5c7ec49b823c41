package cl

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/status"
)

const (
	deviceNotFound    = -1
	deviceUnavailable = -2
	allocationFailure = -4
	outOfResources    = -5
	outOfHostMemory   = -6
	buildFailure      = -11
	eventFailure      = -14
	invalidQueue      = -36
	invalidBinary     = -42
	invalidOptions    = -43
	invalidBufferSize = -61
	platformNotFound  = -1001
	// No specification has this code, which some drivers give once a kernel has crashed.
	kernelCrashed = -9999
)

var errorNames = map[int32]string{
	deviceNotFound:    "DEVICE_NOT_FOUND",
	deviceUnavailable: "DEVICE_NOT_AVAILABLE",
	-3:                "COMPILER_NOT_AVAILABLE",
	allocationFailure: "MEM_OBJECT_ALLOCATION_FAILURE",
	outOfResources:    "OUT_OF_RESOURCES",
	outOfHostMemory:   "OUT_OF_HOST_MEMORY",
	-7:                "PROFILING_INFO_NOT_AVAILABLE",
	-8:                "MEM_COPY_OVERLAP",
	-10:               "IMAGE_FORMAT_NOT_SUPPORTED",
	buildFailure:      "BUILD_PROGRAM_FAILURE",
	-12:               "MAP_FAILURE",
	-13:               "MISALIGNED_SUB_BUFFER_OFFSET",
	eventFailure:      "EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST",
	-30:               "INVALID_VALUE",
	-32:               "INVALID_PLATFORM",
	-33:               "INVALID_DEVICE",
	-34:               "INVALID_CONTEXT",
	-35:               "INVALID_QUEUE_PROPERTIES",
	invalidQueue:      "INVALID_COMMAND_QUEUE",
	-38:               "INVALID_MEM_OBJECT",
	-39:               "INVALID_IMAGE_FORMAT_DESCRIPTOR",
	-40:               "INVALID_IMAGE_SIZE",
	invalidBinary:     "INVALID_BINARY",
	invalidOptions:    "INVALID_BUILD_OPTIONS",
	-44:               "INVALID_PROGRAM",
	-45:               "INVALID_PROGRAM_EXECUTABLE",
	-46:               "INVALID_KERNEL_NAME",
	-47:               "INVALID_KERNEL_DEFINITION",
	-48:               "INVALID_KERNEL",
	-49:               "INVALID_ARG_INDEX",
	-50:               "INVALID_ARG_VALUE",
	-51:               "INVALID_ARG_SIZE",
	-52:               "INVALID_KERNEL_ARGS",
	-54:               "INVALID_WORK_GROUP_SIZE",
	-55:               "INVALID_WORK_ITEM_SIZE",
	-56:               "INVALID_GLOBAL_OFFSET",
	-58:               "INVALID_EVENT",
	-59:               "INVALID_OPERATION",
	invalidBufferSize: "INVALID_BUFFER_SIZE",
	-63:               "INVALID_GLOBAL_WORK_SIZE",
	-64:               "INVALID_PROPERTY",
	-65:               "INVALID_IMAGE_DESCRIPTOR",
	platformNotFound:  "PLATFORM_NOT_FOUND_KHR",
	-1138:             "INVALID_COMMAND_BUFFER_KHR",
	-1140:             "INCOMPATIBLE_COMMAND_QUEUE_KHR",
}

// Error is a failed OpenCL call.
type Error struct {
	Call string
	Code int32
}

func (e *Error) Error() string {
	if name, known := errorNames[e.Code]; known {
		return fmt.Sprintf("%s failed with CL_%s (%d)", e.Call, name, e.Code)
	}
	return fmt.Sprintf("%s failed with OpenCL error %d", e.Call, e.Code)
}

func check(f function, code int32) error {
	switch code {
	case 0:
		return nil
	case allocationFailure, outOfHostMemory, invalidBufferSize:
		return &status.Error{Code: status.OutOfMemory, Err: &Error{f.String(), code}}
	}
	return &status.Error{Code: status.DeviceError, Err: &Error{f.String(), code}}
}

// check adds what the object's context knows to an error, and notices when its device is lost.
func (o object) check(f function, code int32) error {
	if code == 0 {
		return nil
	}
	err, device := check(f, code), o.library.device
	if device == nil {
		return err
	}
	// After a failed wait nobody knows what has run. After the other failures, some drivers hang in their next call.
	lost := f == finish || f == waitForEvents ||
		f.submits() && failedWith(err, deviceUnavailable, outOfResources, eventFailure, invalidQueue, kernelCrashed)
	if lost || status.CodeOf(err) == status.OutOfMemory {
		err = fmt.Errorf("%w, with %d bytes allocated on %s, which has %d and allows %d at once",
			err, o.library.allocated.Load(), device.Name, device.GlobalMem, device.MaxAlloc)
	}
	if lost {
		err := fmt.Errorf("the device is lost, so close this session and open another: %w", err)
		o.library.lost.CompareAndSwap(nil, &status.Error{Code: status.CodeOf(err), Err: err})
		return o.library.lost.Load()
	}
	return err
}

// submits reports the functions through which a failure on the device shows.
func (f function) submits() bool {
	return f == flush || strings.HasPrefix(f.String(), "clEnqueue")
}

// Rejected reports whether an error is the compiler's refusal of one program, and not a failure of the driver.
func Rejected(err error) bool { return failedWith(err, buildFailure, invalidBinary, invalidOptions) }

func failedWith(err error, codes ...int32) bool {
	var failure *Error
	return errors.As(err, &failure) && slices.Contains(codes, failure.Code)
}
