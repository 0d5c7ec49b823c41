// Package build turns launches into kernels that a driver has compiled. It builds equal kernels once, many to a program
// and in the background, and joins runs of them into persistent kernels.
package build

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"
	"sync"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/dispatch"
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/status"
)

// Builder holds the programs of one back end. It is safe for concurrent use.
type Builder struct {
	context      *cl.Context
	capabilities *impl.Device
	cache        *program.Cache
	warn         status.WarnOnce

	lock     sync.Mutex
	programs []*cl.Program
	orders   map[string]*order // by source
	// trying makes batches take turns to try their launches, since a driver may not run two kernels at once.
	trying sync.Mutex
	// loaded holds the programs that were found through the index of kernels, by key.
	loaded sync.Map
	// building counts the batches in the background, which are cancelled with open.
	building sync.WaitGroup
	open     context.Context //nolint:containedctx // It spans the builder's life.
	cancel   context.CancelFunc
}

// New returns a builder, which the caller closes.
func New(in *cl.Context, capabilities *impl.Device, cache *program.Cache, warn status.WarnOnce) *Builder {
	b := &Builder{context: in, capabilities: capabilities, cache: cache, warn: warn, orders: map[string]*order{}}
	b.open, b.cancel = context.WithCancel(context.Background())
	return b
}

// Close stops building, and frees the programs.
func (b *Builder) Close() {
	b.cancel()
	b.building.Wait()
	for _, built := range b.programs {
		built.Release()
	}
}

// Start begins to build the kernels that it hasn't met before, and returns a *Kernel for each *dispatch.Launch.
func (b *Builder) Start(launches []device.Launch, storage emit.Storage) []device.Kernel {
	b.lock.Lock()
	defer b.lock.Unlock()
	kernels, results, built := make([]*emit.Kernel, len(launches)), make([]*Kernel, len(launches)), make([]device.Kernel, len(launches))
	for i, l := range launches {
		k := l.(*dispatch.Launch).Kernel
		results[i] = &Kernel{
			Implementation: l.Name(), standard: l.(*dispatch.Launch).Standard, Arguments: k.Arguments(storage), Dims: len(k.Dims),
			Checks: len(k.Checks) > 0 || k.Together, Together: k.Together,
			Local: k.Local, Piece: max(cmp.Or(b.capabilities.LongestLaunch, math.MaxInt)/k.Local, 1) * k.Local,
		}
		kernels[i], built[i] = k, results[i]
	}
	defer emit.WriteAhead(kernels, storage)()
	b.orderPersistent(kernels, results, storage)
	b.orderSingles(kernels, results, storage)
	return built
}

// Await waits for every kernel, even after one has failed. It returns a *dispatch.Unfit if an implementation is to blame.
func (b *Builder) Await(kernels []device.Kernel) (err error) {
	for _, kernel := range kernels {
		k := kernel.(*Kernel)
		<-k.order.done
		k.Entry = k.order.Entry
		failure := k.order.err
		if u := dispatch.UnfitIn(failure); u != nil && k.Persistent != nil {
			b.warn(k.Persistent.Name, "%s is replaced by separate launches: %v", k.Persistent.Name, u.Reason)
			failure = device.ErrReselect
		} else if u != nil {
			failure = &dispatch.Unfit{Name: k.Implementation, WorkGroup: u.WorkGroup, Reason: u.Reason}
		}
		err = cmp.Or(err, failure)
	}
	return err
}

// Sources returns the text of each distinct kernel so far.
func (b *Builder) Sources() []string {
	b.lock.Lock()
	defer b.lock.Unlock()
	return slices.Collect(maps.Keys(b.orders))
}
