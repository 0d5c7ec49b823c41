package clbackend

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// An entry is a function in a built program.
type entry struct {
	program *cl.Program
	name    string
	// misfit says why it can't be launched, or is nil.
	misfit *unfit
}

// compiled is the back end's device.Kernel.
type compiled struct {
	entry
	implementation, standard string
	// local is the size of a work-group, and piece the most work-items in one launch.
	local, piece int
	arguments    []emit.Argument
	checks       bool

	// With a chain, entry is its kernel, in which this launch is member number member and reads dims parameters.
	chain        *emit.Chain
	member, dims int
}

// Build implements device.Device.
func (b *Backend) Build(ctx context.Context, launches []device.Launch, storage func(ir.Value) (tensor.DType, bool)) (kernels []device.Kernel, err error) {
	if err = b.vet(launches); err == nil {
		err = b.tune(ctx, launches)
	}
	if err == nil {
		kernels, err = b.compile(launches, storage)
	}
	if u := (*unfit)(nil); errors.As(err, &u) {
		return nil, b.restrict(u)
	}
	return kernels, err
}

func (b *Backend) compile(launches []device.Launch, storage emit.Storage) ([]device.Kernel, error) {
	b.lock.Lock()
	defer b.lock.Unlock()
	kernels, results := make([]*emit.Kernel, len(launches)), make([]*compiled, len(launches))
	for i, l := range launches {
		k := l.(*launch).kernel
		kernels[i] = k
		results[i] = &compiled{
			implementation: l.Name(), standard: l.(*launch).standard, arguments: k.Arguments(storage), checks: len(k.Checks) > 0, dims: len(k.Dims),
			local: k.Local, piece: max(cmp.Or(b.capabilities.LongestLaunch, math.MaxInt)/k.Local, 1) * k.Local,
		}
	}
	if err := b.buildChains(kernels, results, storage); err != nil {
		return nil, err
	}
	if err := b.buildSingles(kernels, results, storage); err != nil {
		return nil, err
	}
	built := make([]device.Kernel, len(results))
	for i, result := range results {
		if result.misfit != nil {
			return nil, &unfit{result.implementation, result.misfit.workGroup, result.misfit.reason}
		}
		built[i] = result
	}
	return built, nil
}

// A batch is kernels that can share a program.
type batch struct {
	edit     *emit.Edit
	standard string
	members  []member
}

type member struct {
	source string
	*compiled
}

// buildSingles builds the kernels that it hasn't met before together, which is many times faster than one by one.
func (b *Backend) buildSingles(kernels []*emit.Kernel, results []*compiled, storage emit.Storage) error {
	sources, listed := make([]string, len(kernels)), map[string]bool{}
	var batches []batch
	for i, k := range kernels {
		if results[i].chain != nil {
			continue
		}
		sources[i] = k.Source(storage)
		if _, built := b.entries[sources[i]]; built || listed[sources[i]] {
			continue
		}
		at := slices.IndexFunc(batches, func(b batch) bool { return b.edit == k.Edit && b.standard == results[i].standard })
		if listed[sources[i]] = true; at < 0 {
			at, batches = len(batches), append(batches, batch{edit: k.Edit, standard: results[i].standard})
		}
		batches[at].members = append(batches[at].members, member{sources[i], results[i]})
	}
	for _, batch := range batches {
		if err := b.buildBatch(batch); err != nil {
			return err
		}
	}
	for i, result := range results {
		if result.chain == nil {
			result.entry = b.entries[sources[i]]
		}
	}
	return nil
}

// buildBatch halves a batch that the compiler rejects, until it finds the kernel to blame or has built them all.
func (b *Backend) buildBatch(all batch) error {
	var sources []string
	for _, m := range all.members {
		sources = append(sources, m.source)
	}
	built, err := b.buildProgram(emit.Program(sources), all.standard, all.edit)
	if middle := len(sources) / 2; rejected(err) && middle > 0 {
		if err := b.buildBatch(batch{all.edit, all.standard, all.members[:middle]}); err != nil {
			return err
		}
		return b.buildBatch(batch{all.edit, all.standard, all.members[middle:]})
	} else if rejected(err) {
		return &unfit{name: all.members[0].implementation, reason: err}
	}
	for i := 0; i < len(sources) && err == nil; i++ {
		e := entry{program: built, name: emit.EntryName(i)}
		if e.misfit, err = b.measure(e, all.members[i].local); err == nil {
			b.entries[sources[i]] = e
		}
	}
	return err
}

func rejected(err error) bool { return cl.Rejected(err) || errors.Is(err, program.ErrEdit) }

// measure returns nil if a kernel can run work-groups of the size that it was written for.
func (b *Backend) measure(e entry, local int) (*unfit, error) {
	if b.capabilities.IgnoreKernelLimits {
		return nil, nil
	}
	kernel, err := e.program.NewKernel(e.name)
	if err != nil {
		return nil, err
	}
	defer kernel.Release()
	limit, limitErr := kernel.MaxWorkGroup()
	bytes, bytesErr := kernel.LocalMem()
	switch err := errors.Join(limitErr, bytesErr); {
	case err != nil:
		return nil, err
	case limit < local:
		return &unfit{workGroup: limit, reason: fmt.Errorf("the driver allows one of its kernels %d work-items, not %d", limit, local)}, nil
	case bytes > b.capabilities.LocalMem:
		return &unfit{workGroup: local / 2, reason: fmt.Errorf("one of its kernels takes %d bytes of local memory", bytes)}, nil
	}
	return nil, nil
}

func (b *Backend) buildProgram(source, standard string, edit *emit.Edit) (*cl.Program, error) {
	if !b.capabilities.FP64 && emit.NeedsDouble(source) {
		return nil, status.Errorf(status.NotImplemented, "the model computes in float64, which %s lacks (cl_khr_fp64); convert it to float32", b.Name())
	}
	built, err := b.cache.Build(source, b.flags(standard), (*program.Edit)(edit))
	if err == nil {
		b.programs = append(b.programs, built)
	}
	return built, err
}

// flags returns the compiler's options. The macros are for the prelude, and OpenCL requires the space after -D.
func (b *Backend) flags(standard string) string {
	dev, flags := b.capabilities, "-cl-std="+cmp.Or(standard, "CL1.2")+" -w"
	add := func(wanted bool, flag string) {
		if wanted {
			flags += " " + flag
		}
	}
	// Resizing and quantising round quotients, so an error of one bit would show.
	add(b.context.Device.ExactDivision, "-cl-fp32-correctly-rounded-divide-sqrt")
	add(!b.context.Device.ExactDivision, "-D INEXACT_DIVISION")
	add(dev.StandIn, "-cl-opt-disable") // Optimised, the stand-ins take hours to compile.
	add(dev.NoRequiredSize, "-D NO_REQUIRED_SIZE")
	add(dev.NoPrivateCasts && dev.FP16, "-D NATIVE_HALF")
	add(dev.LongestLaunch > 0, "-D LAUNCH_IN_PIECES")
	add(dev.Bindless, "-cl-intel-use-bindless-images -cl-intel-use-bindless-advanced-mode")
	return flags
}
