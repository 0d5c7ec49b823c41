package cl

import (
	"errors"
	"fmt"

	"github.com/ort-cl/ort_cl/core/status"
)

const (
	deviceNotFound    = -1
	allocationFailure = -4
	outOfHostMemory   = -6
	invalidBufferSize = -61
	platformNotFound  = -1001
)

var errorNames = map[int32]string{
	deviceNotFound:    "DEVICE_NOT_FOUND",
	-2:                "DEVICE_NOT_AVAILABLE",
	-3:                "COMPILER_NOT_AVAILABLE",
	allocationFailure: "MEM_OBJECT_ALLOCATION_FAILURE",
	-5:                "OUT_OF_RESOURCES",
	outOfHostMemory:   "OUT_OF_HOST_MEMORY",
	-7:                "PROFILING_INFO_NOT_AVAILABLE",
	-8:                "MEM_COPY_OVERLAP",
	-11:               "BUILD_PROGRAM_FAILURE",
	-12:               "MAP_FAILURE",
	-14:               "EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST",
	-30:               "INVALID_VALUE",
	-32:               "INVALID_PLATFORM",
	-33:               "INVALID_DEVICE",
	-34:               "INVALID_CONTEXT",
	-35:               "INVALID_QUEUE_PROPERTIES",
	-36:               "INVALID_COMMAND_QUEUE",
	-38:               "INVALID_MEM_OBJECT",
	-42:               "INVALID_BINARY",
	-43:               "INVALID_BUILD_OPTIONS",
	-44:               "INVALID_PROGRAM",
	-45:               "INVALID_PROGRAM_EXECUTABLE",
	-46:               "INVALID_KERNEL_NAME",
	-48:               "INVALID_KERNEL",
	-49:               "INVALID_ARG_INDEX",
	-50:               "INVALID_ARG_VALUE",
	-51:               "INVALID_ARG_SIZE",
	-52:               "INVALID_KERNEL_ARGS",
	-54:               "INVALID_WORK_GROUP_SIZE",
	-55:               "INVALID_WORK_ITEM_SIZE",
	-58:               "INVALID_EVENT",
	-59:               "INVALID_OPERATION",
	invalidBufferSize: "INVALID_BUFFER_SIZE",
	-63:               "INVALID_GLOBAL_WORK_SIZE",
	platformNotFound:  "PLATFORM_NOT_FOUND_KHR",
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

func failedWith(err error, code int32) bool {
	var failure *Error
	return errors.As(err, &failure) && failure.Code == code
}
