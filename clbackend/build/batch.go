package build

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/dispatch"
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/background"
)

// An order is a kernel that has been sent to be built. The rest may be read once done is closed.
type order struct {
	source, implementation string
	local                  int
	arguments              []emit.Argument
	done                   chan struct{}
	Entry
	// err is a *dispatch.Unfit if the kernel is to blame.
	err error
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

func (b *Builder) orderSingles(kernels []*emit.Kernel, results []*Kernel, storage emit.Storage) {
	var batches []batch
	for i, k := range kernels {
		if results[i].Persistent != nil {
			continue
		}
		source := k.Source(storage)
		if b.orders[source] == nil {
			b.orders[source] = &order{source: source, implementation: results[i].Implementation, local: k.Local, arguments: results[i].Arguments, done: make(chan struct{})}
			flags := b.Flags(results[i].standard)
			place, kept := b.cache.Find(alone(source), flags, (*program.Edit)(k.Edit))
			kept = kept && (b.capabilities.FP64 || !emit.NeedsDouble(source)) // It may have been built without the limit.
			at := slices.IndexFunc(batches, func(b batch) bool {
				return b.edit == k.Edit && b.flags == flags && kept == (b.kept != nil) && (!kept || b.kept[0].Program == place.Program)
			})
			if at < 0 {
				at, batches = len(batches), append(batches, batch{edit: k.Edit, flags: flags})
			}
			batches[at].orders = append(batches[at].orders, b.orders[source])
			if kept {
				batches[at].kept = append(batches[at].kept, place)
			}
		}
		results[i].order = b.orders[source]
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
func (b *Builder) programsFor(kernels int) int {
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
func (b *Builder) start(all batch) {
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
				delete(b.orders, o.source)
			}
			close(o.done)
		}
	})
}

// buildBatch builds the kernels of a batch that the compiler rejects one by one, to find those that are to blame.
func (b *Builder) buildBatch(ctx context.Context, all batch) error {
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
	case errors.Is(err, program.ErrCompiler) && dispatch.IsBase(first.implementation) && !strings.Contains(all.flags, unoptimised):
		// No other implementation is left, and it is nearly always the optimiser that fails.
		b.warn(unoptimised, "a kernel of %s is built without optimisation, and is slower, because %v", first.implementation, err)
		all.flags += " " + unoptimised
		return b.buildBatch(ctx, all)
	case rejected(err):
		first.err = &dispatch.Unfit{Reason: err}
		return nil
	case err != nil:
		return err
	case all.program != "":
		first.Entry = Entry{built, emit.EntryName(0)}
		return nil
	}
	b.cache.Note(source, kernels, all.flags, (*program.Edit)(all.edit))
	return b.deliver(built, all)
}

// deliver gives each order its function in a program.
func (b *Builder) deliver(built *cl.Program, all batch) error {
	for i, o := range all.orders {
		o.Entry = Entry{built, emit.EntryName(i)}
		if all.kept != nil {
			o.Name = emit.EntryName(int(all.kept[i].Number))
		}
		misfit, err := b.measure(o.Entry, o.local)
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
func (b *Builder) loadProgram(place program.Place, flags string) *cl.Program {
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

func (b *Builder) keep(built *cl.Program) {
	b.lock.Lock()
	defer b.lock.Unlock()
	b.programs = append(b.programs, built)
}

func rejected(err error) bool {
	return cl.Rejected(err) || errors.Is(err, program.ErrEdit) || errors.Is(err, program.ErrCompiler)
}

func (b *Builder) buildProgram(ctx context.Context, source, flags string, edit *emit.Edit) (*cl.Program, error) {
	if !b.capabilities.FP64 && emit.NeedsDouble(source) {
		return nil, status.Errorf(status.NotImplemented, "the model computes in float64, which %s lacks (cl_khr_fp64); convert it to float32", b.context.Device.Name)
	}
	built, err := b.cache.Build(ctx, source, flags, (*program.Edit)(edit))
	if err == nil {
		b.keep(built)
	}
	return built, err
}
