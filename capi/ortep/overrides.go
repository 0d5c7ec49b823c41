package ortep

// #include "bridge.h"
import "C"

import "github.com/ort-cl/ort_cl/core/tensor"

// overrides knows which initialisers the program has replaced with AddInitializer. ORT gives those values only to its
// CPU provider, and has no function that lists them. But it refuses to add a name twice, so they are found by adding
// names to a copy of the session's options.
type overrides struct {
	options, scalar ref
	known           map[string]bool
}

func newOverrides(sessionOptions ref) *overrides {
	onHost := get[ref](C.OrtApi_CreateCpuMemoryInfo, C.k_OrtDeviceAllocator, 0)
	defer invoke(C.OrtApi_ReleaseMemoryInfo, onHost)
	return &overrides{
		options: get[ref](C.OrtApi_CloneSessionOptions, sessionOptions),
		// Nothing reads the scalar, so any lasting memory will do for it.
		scalar: get[ref](C.OrtApi_CreateTensorWithDataAsOrtValue, onHost, &C.factory, 1, 0, 0, int(tensor.Uint8)),
		known:  map[string]bool{},
	}
}

func (o *overrides) has(name string) bool {
	if _, asked := o.known[name]; !asked {
		refusal := invoke(C.OrtApi_AddInitializer, o.options, name, o.scalar)
		invoke(C.OrtApi_ReleaseStatus, refusal)
		o.known[name] = refusal != 0
	}
	return o.known[name]
}

func (o *overrides) release() {
	invoke(C.OrtApi_ReleaseSessionOptions, o.options)
	invoke(C.OrtApi_ReleaseValue, o.scalar)
}
