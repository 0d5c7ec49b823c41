package clbackend

import (
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/program"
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
	checks         bool

	// With a chain, entry is its kernel, in which this launch is member number member and reads dims parameters.
	chain        *emit.Chain
	member, dims int
}

// Build implements device.Device.
func (b *Backend) Build(launches []device.Launch, storage func(ir.Value) tensor.DType) ([]device.Kernel, error) {
	b.lock.Lock()
	defer b.lock.Unlock()
	kernels, results := make([]*emit.Kernel, len(launches)), make([]*compiled, len(launches))
	for i, l := range launches {
		k := l.(*launch).kernel
		kernels[i] = k
		results[i] = &compiled{implementation: l.Name(), local: k.Local, arguments: k.Arguments(), checks: len(k.Checks) > 0, dims: len(k.Dims)}
	}
	if err := b.buildChains(kernels, results, storage); err != nil {
		return nil, err
	}
	if err := b.buildSingles(kernels, results, storage); err != nil {
		return nil, err
	}
	built := make([]device.Kernel, len(results))
	for i, result := range results {
		built[i] = result
	}
	return built, nil
}

// buildSingles builds the kernels that it hasn't met before together, which is many times faster than one by one.
func (b *Backend) buildSingles(kernels []*emit.Kernel, results []*compiled, storage emit.Storage) error {
	sources, missing := make([]string, len(kernels)), map[*emit.Edit][]string{}
	for i, k := range kernels {
		if results[i].chain != nil {
			continue
		}
		sources[i] = k.Source(storage)
		if _, built := b.entries[sources[i]]; !built && !slices.Contains(missing[k.Edit], sources[i]) {
			missing[k.Edit] = append(missing[k.Edit], sources[i])
		}
	}
	for edit, group := range missing {
		built, err := b.buildProgram(emit.Program(group), edit)
		if err != nil {
			return err
		}
		for i, source := range group {
			b.entries[source] = entry{built, emit.EntryName(i)}
		}
	}
	for i, result := range results {
		if result.chain == nil {
			result.entry = b.entries[sources[i]]
		}
	}
	return nil
}

const (
	// A shorter run of launches gains less than a resident kernel costs to start.
	shortestChain = 4
	// A chain holds all of its members' code, so one of many different kernels would be slow to build and to fetch.
	mostMembers = 16
)

// buildChains makes a resident kernel of each long run of launches that allows it.
func (b *Backend) buildChains(kernels []*emit.Kernel, results []*compiled, storage emit.Storage) error {
	for first := 0; first < len(kernels); first++ {
		chain, end := kernels[first].Chain, first
		var members []string
		var edit *emit.Edit
		for ; end < len(kernels) && kernels[end].Chainable() && *kernels[end].Chain == *chain && len(members) < mostMembers; end++ {
			member := kernels[end].Member(storage)
			if !slices.Contains(members, member) {
				members = append(members, member)
			}
			if results[end].member = slices.Index(members, member); kernels[end].Edit != nil {
				edit = kernels[end].Edit
			}
		}
		if end-first < shortestChain {
			continue
		}
		key := strings.Join(members, "")
		if _, built := b.entries[key]; !built {
			resident, err := b.buildProgram(chain.Program(members, emit.Macros{"EDITED": edit != nil}), edit)
			if err != nil {
				return err
			}
			b.entries[key] = entry{resident, emit.EntryName(0)}
		}
		for _, result := range results[first:end] {
			result.entry, result.chain = b.entries[key], chain
		}
		first = end - 1
	}
	return nil
}

func (b *Backend) buildProgram(source string, edit *emit.Edit) (*cl.Program, error) {
	if !b.capabilities.FP64 && emit.NeedsDouble(source) {
		return nil, status.Errorf(status.NotImplemented, "the model computes in float64, which %s lacks (cl_khr_fp64); convert it to float32", b.Name())
	}
	flags := buildOptions
	if b.context.Device.ExactDivision { // Resizing and quantising round quotients, so an error of one bit would show.
		flags += " -cl-fp32-correctly-rounded-divide-sqrt"
	}
	if b.capabilities.StandIn { // Unrolled, the stand-ins take hours to compile.
		flags += " -DKEEP_LOOPS"
	}
	built, err := b.cache.Build(source, flags, (*program.Edit)(edit))
	if err == nil {
		b.programs = append(b.programs, built)
	}
	return built, err
}
