package clbackend

import (
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

const buildOptions = "-cl-std=CL1.2 -w"

// An entry is a function in a built program.
type entry struct {
	program *cl.Program
	name    string
}

// compiled is the back end's device.Kernel.
type compiled struct {
	entry
	implementation string
	local          int
	arguments      []emit.Argument
}

// Build implements device.Device. Kernels that it hasn't met before are built together, which is many times faster.
func (b *Backend) Build(launches []device.Launch, storage func(ir.Value) tensor.DType) ([]device.Kernel, error) {
	b.lock.Lock()
	defer b.lock.Unlock()
	sources := make([]string, len(launches))
	var missing []string
	for i, l := range launches {
		sources[i] = l.(*launch).kernel.Source(storage)
		if _, built := b.entries[sources[i]]; !built && !slices.Contains(missing, sources[i]) {
			missing = append(missing, sources[i])
		}
	}
	if err := b.buildProgram(missing); err != nil {
		return nil, err
	}
	kernels := make([]device.Kernel, len(launches))
	for i, l := range launches {
		kernel := l.(*launch).kernel
		kernels[i] = &compiled{b.entries[sources[i]], l.Name(), kernel.Local, kernel.Arguments()}
	}
	return kernels, nil
}

func (b *Backend) buildProgram(sources []string) error {
	if len(sources) == 0 {
		return nil
	}
	if !b.capabilities.FP64 && slices.ContainsFunc(sources, emit.NeedsDouble) {
		return status.Errorf(status.NotImplemented, "the model computes in float64, which %s lacks (cl_khr_fp64); convert it to float32", b.Name())
	}
	built, err := b.cache.Build(emit.Program(sources), buildOptions, nil)
	if err != nil {
		return err
	}
	b.programs = append(b.programs, built)
	for i, source := range sources {
		b.entries[source] = entry{built, emit.EntryName(i)}
	}
	return nil
}
