package impl

import "github.com/ort-cl/ort_cl/clbackend/emit"

// Overlay is a set of faster implementations for some devices.
type Overlay struct {
	Name            string
	Serves          func(Device) bool
	Implementations []Implementation
	// Probe returns a test of something that the driver doesn't promise, or nil. Passing it sets Device.Extended.
	Probe func(Device) *Probe
}

// Probe is one work-group that must write Want to its only operand.
type Probe struct {
	What   string
	Kernel *emit.Kernel
	Want   []byte
}
