// Package ortcl runs ONNX models on OpenCL devices.
//
// Open gives a Session, which runs any model on Tensors. OpenGenerator gives a Generator, which continues a prompt
// with a language model. Both are safe for concurrent use, and may be closed while they are in use.
package ortcl

import (
	"slices"

	"github.com/ort-cl/ort_cl/clbackend"
	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/status"
)

// Version is the library's version.
const Version = "0.1.0"

// Options maps names to values, such as "device" to "gpu". Nil gives the defaults.
type Options map[string]string

// CheckOption reports whether an option's name and value are valid.
func CheckOption(name, value string) error { return options.Check(name, value) }

// Device describes an OpenCL device.
type Device = cl.Device

// Devices lists the OpenCL devices. With none, the error says what to install.
func Devices() ([]*Device, error) {
	devices, err := clbackend.Devices()
	return slices.Clone(devices), err
}

// DeviceReport has a device's capabilities, overlays and quirks, and perhaps the results of a self-test.
type DeviceReport = clbackend.Report

// Report describes the device that the options choose. With selfTest, it also builds and checks every kind of kernel.
func Report(opts Options, selfTest bool) (DeviceReport, error) {
	parsed, err := options.Parse(opts)
	if err != nil {
		return DeviceReport{}, err
	}
	chosen, err := clbackend.Choose(parsed)
	if err != nil {
		return DeviceReport{}, err
	}
	report := clbackend.Describe(chosen, parsed)
	if selfTest {
		report.Checks, report.Rates = clbackend.SelfTest(chosen, parsed)
	}
	return report, nil
}

// Code classifies an error.
type Code = status.Code

// The error codes.
const (
	OK              = status.OK
	Fail            = status.Fail
	InvalidArgument = status.InvalidArgument
	NoSuchFile      = status.NoSuchFile
	InvalidProtobuf = status.InvalidProtobuf
	InvalidGraph    = status.InvalidGraph
	NotImplemented  = status.NotImplemented
	NoDevice        = status.NoDevice
	OutOfMemory     = status.OutOfMemory
	DeviceError     = status.DeviceError
	Cancelled       = status.Cancelled
)

// CodeOf returns an error's code.
func CodeOf(err error) Code { return status.CodeOf(err) }

// SetLogLevel hides messages below a level: "debug", "info", "warning", "error" or "off", or its number from 0.
func SetLogLevel(level string) error {
	parsed, err := status.ParseLevel(level)
	if err == nil {
		status.SetLevel(parsed)
	}
	return err
}

func errClosed(what string) error { return status.Errorf(InvalidArgument, "the %s is closed", what) }
