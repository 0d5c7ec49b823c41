package impl

import "github.com/ort-cl/ort_cl/clbackend/emit"

// Overlay is a set of faster implementations for some devices.
type Overlay struct {
	Name            string
	Implementations []Implementation
	// Serves says whether a device can run them. The functions after it may be nil.
	Serves func(Device) bool
	// Pays says whether they are likely to be faster there. If not, they wait for overlays=all or for tuning.
	Pays func(Device) bool
	// Standard returns the version of OpenCL C that they need, such as "CL2.0", and after it any options of their own.
	Standard func(Device) string
	// Probe returns a test of something that the driver doesn't promise, or nil. Passing it sets Device.ProbePassed.
	Probe func(Device) *Probe
}

// Probe is one work-group that must write Want to its only operand.
type Probe struct {
	What   string
	Kernel *emit.Kernel
	Want   []byte
}
