package clbackend

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
	"github.com/ort-cl/ort_cl/internal/background"
)

// An entry is a function in a built program.
type entry struct {
	program *cl.Program
	name    string
}

// An order is a kernel that has been sent to be built. The rest may be read once done is closed.
type order struct {
	source, implementation string
	local                  int
	arguments              []emit.Argument
	done                   chan struct{}
	entry
	// err is an *unfit if the kernel is to blame.
	err error
}

// compiled is the back end's device.Kernel.
type compiled struct {
	// entry is the order's, once that has been awaited.
	entry
	order                    *order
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
func (b *Backend) Build(ctx context.Context, launches []device.Launch, storage func(ir.Value) (tensor.DType, bool)) ([]device.Kernel, error) {
	err := b.vet(launches)
	if err == nil {
		err = b.tune(ctx, launches)
	}
	if err != nil {
		return nil, b.learnFrom(err)
	}
	return b.compile(launches, storage), nil
}

// Await implements device.Device.
func (b *Backend) Await(kernels []device.Kernel) error { return b.learnFrom(b.await(kernels)) }

func (b *Backend) learnFrom(err error) error {
	if u := (*unfit)(nil); errors.As(err, &u) {
		return b.restrict(u)
	}
	return err
}

// await waits for every kernel, even after one has failed.
func (b *Backend) await(kernels []device.Kernel) (err error) {
	for _, kernel := range kernels {
		k := kernel.(*compiled)
		<-k.order.done
		k.entry = k.order.entry
		failure := k.order.err
		if u := (*unfit)(nil); errors.As(failure, &u) && k.chain != nil {
			b.warnOnce(k.chain.Name, "%s is replaced by separate launches: %v", k.chain.Name, u.reason)
			failure = device.ErrReselect
		} else if u != nil {
			failure = &unfit{k.implementation, u.workGroup, u.reason}
		}
		err = cmp.Or(err, failure)
	}
	return err
}

// compile orders the kernels that it hasn't met before.
func (b *Backend) compile(launches []device.Launch, storage emit.Storage) []device.Kernel {
	b.lock.Lock()
	defer b.lock.Unlock()
	kernels, results, built := make([]*emit.Kernel, len(launches)), make([]*compiled, len(launches)), make([]device.Kernel, len(launches))
	for i, l := range launches {
		k := l.(*launch).kernel
		results[i] = &compiled{
			implementation: l.Name(), standard: l.(*launch).standard, arguments: k.Arguments(storage), checks: len(k.Checks) > 0, dims: len(k.Dims),
			local: k.Local, piece: max(cmp.Or(b.capabilities.LongestLaunch, math.MaxInt)/k.Local, 1) * k.Local,
		}
		kernels[i], built[i] = k, results[i]
	}
	defer emit.WriteAhead(kernels, storage)()
	b.orderChains(kernels, results, storage)
	b.orderSingles(kernels, results, storage)
	return built
}

// A batch is kernels that can share a program.
type batch struct {
	edit   *emit.Edit
	flags  string
	orders []*order
	// program, if set, is the whole text of a batch of one.
	program string
	// kept, if set, has each kernel's place in one program that is on disk.
	kept []program.Place
}

func (b *Backend) orderSingles(kernels []*emit.Kernel, results []*compiled, storage emit.Storage) {
	var batches []batch
	for i, k := range kernels {
		if results[i].chain != nil {
			continue
		}
		source := k.Source(storage)
		if b.entries[source] == nil {
			b.entries[source] = &order{source: source, implementation: results[i].implementation, local: k.Local, arguments: results[i].arguments, done: make(chan struct{})}
			flags := b.flags(results[i].standard)
			place, kept := b.cache.Find(alone(source), flags, (*program.Edit)(k.Edit))
			kept = kept && (b.capabilities.FP64 || !emit.NeedsDouble(source)) // It may have been built without the limit.
			at := slices.IndexFunc(batches, func(b batch) bool {
				return b.edit == k.Edit && b.flags == flags && kept == (b.kept != nil) && (!kept || b.kept[0].Program == place.Program)
			})
			if at < 0 {
				at, batches = len(batches), append(batches, batch{edit: k.Edit, flags: flags})
			}
			batches[at].orders = append(batches[at].orders, b.entries[source])
			if kept {
				batches[at].kept = append(batches[at].kept, place)
			}
		}
		results[i].order = b.entries[source]
	}
	for _, all := range batches {
		if all.kept != nil {
			b.start(all)
			continue
		}
		for _, part := range all.deal(b.programsFor(len(all.orders))) {
			b.start(part)
		}
	}
}

// alone stands for a program of one kernel, at a fraction of its length.
func alone(source string) string { return preludeDigest() + source }

var preludeDigest = sync.OnceValue(func() string { return fmt.Sprintf("%x", sha256.Sum256([]byte(emit.Program([]string{""})))) })

// programsFor weighs building side by side against what each program costs by itself, which on a CPU runtime is as much
// as many kernels. It doesn't depend on the machine's cores, so that programs can be taken to another.
func (b *Backend) programsFor(kernels int) int {
	const mostPrograms = 24
	each := 2
	if b.context.Device.Type == "cpu" {
		each = 24
	}
	return min((kernels+each-1)/each, mostPrograms)
}

// deal divides a batch into parts of about the same length.
func (all batch) deal(count int) []batch {
	parts := slices.Repeat([]batch{{edit: all.edit, flags: all.flags}}, count)
	for i, o := range slices.SortedStableFunc(slices.Values(all.orders), func(a, b *order) int { return len(b.source) - len(a.source) }) {
		parts[i%count].orders = append(parts[i%count].orders, o)
	}
	return parts
}

// start builds a batch in the background.
func (b *Backend) start(all batch) {
	ctx, done := background.Begin(b.open)
	b.building.Go(func() {
		defer done()
		var err error
		if thrown := status.Attempt(func() { err = b.buildBatch(ctx, all) }); thrown != nil {
			err = thrown
		}
		b.lock.Lock()
		defer b.lock.Unlock()
		for _, o := range all.orders {
			// A failure of the driver says nothing about the kernel, which may be ordered again.
			if err != nil {
				o.err = err
				delete(b.entries, o.source)
			}
			close(o.done)
		}
	})
}

// buildBatch builds the kernels of a batch that the compiler rejects one by one, to find those that are to blame.
func (b *Backend) buildBatch(ctx context.Context, all batch) error {
	if all.kept != nil {
		if built := b.loadProgram(all.kept[0], all.flags); built != nil {
			return b.deliver(built, all)
		}
		all.kept = nil
	}
	var sources, kernels []string
	for _, o := range all.orders {
		sources, kernels = append(sources, o.source), append(kernels, alone(o.source))
	}
	source := all.program
	if source == "" {
		source = emit.Program(sources)
	}
	built, err := b.buildProgram(ctx, source, all.flags, all.edit)
	switch first := all.orders[0]; {
	case rejected(err) && len(sources) > 1:
		errs := make([]error, len(sources))
		var parts sync.WaitGroup
		for i, part := range all.deal(len(sources)) {
			parts.Go(func() { errs[i] = status.Attempt(func() { status.Check(b.buildBatch(ctx, part)) }) })
		}
		parts.Wait()
		return cmp.Or(errs...)
	case errors.Is(err, program.ErrCompiler) && isBase(first.implementation) && !strings.Contains(all.flags, unoptimised):
		// No other implementation is left, and it is nearly always the optimiser that fails.
		b.warnOnce(unoptimised, "a kernel of %s is built without optimisation, and is slower, because %v", first.implementation, err)
		all.flags += " " + unoptimised
		return b.buildBatch(ctx, all)
	case rejected(err):
		first.err = &unfit{reason: err}
		return nil
	case err != nil:
		return err
	case all.program != "":
		first.entry = entry{built, emit.EntryName(0)}
		return nil
	}
	b.cache.Note(source, kernels, all.flags, (*program.Edit)(all.edit))
	return b.deliver(built, all)
}

// deliver gives each order its function in a program.
func (b *Backend) deliver(built *cl.Program, all batch) error {
	for i, o := range all.orders {
		if o.entry = (entry{built, emit.EntryName(i)}); all.kept != nil {
			o.name = emit.EntryName(int(all.kept[i].Number))
		}
		misfit, err := b.measure(o.entry, o.local)
		if misfit == nil && err == nil && b.capabilities.TryLaunches {
			misfit, err = b.tryLaunch(o)
		}
		if err != nil {
			return err
		} else if misfit != nil {
			o.err = misfit
		}
	}
	return nil
}

// loadProgram returns nil if a program is no longer on disk.
func (b *Backend) loadProgram(place program.Place, flags string) *cl.Program {
	if loaded, before := b.loaded.Load(place.Program); before {
		return loaded.(*cl.Program)
	}
	built := b.cache.Load(place, flags)
	if built != nil {
		b.keep(built)
		b.loaded.Store(place.Program, built)
	}
	return built
}

func (b *Backend) keep(built *cl.Program) {
	b.lock.Lock()
	defer b.lock.Unlock()
	b.programs = append(b.programs, built)
}

const unoptimised = "-cl-opt-disable"

func rejected(err error) bool {
	return cl.Rejected(err) || errors.Is(err, program.ErrEdit) || errors.Is(err, program.ErrCompiler)
}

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

func (b *Backend) buildProgram(ctx context.Context, source, flags string, edit *emit.Edit) (*cl.Program, error) {
	if !b.capabilities.FP64 && emit.NeedsDouble(source) {
		return nil, status.Errorf(status.NotImplemented, "the model computes in float64, which %s lacks (cl_khr_fp64); convert it to float32", b.Name())
	}
	built, err := b.cache.Build(ctx, source, flags, (*program.Edit)(edit))
	if err == nil {
		b.keep(built)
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
	add(dev.StandIn, unoptimised) // Optimised, the stand-ins take hours to compile.
	add(dev.NoRequiredSize, "-D NO_REQUIRED_SIZE")
	add(dev.NoPrivateCasts && dev.FP16, "-D NATIVE_HALF")
	add(dev.TryLaunches, "-D TRY_LAUNCHES")
	add(dev.LongestLaunch > 0, "-D LAUNCH_IN_PIECES")
	add(dev.Bindless, "-cl-intel-use-bindless-images -cl-intel-use-bindless-advanced-mode")
	return flags
}
