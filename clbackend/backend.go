// Package clbackend is the OpenCL back end: it picks implementations, builds them, and records and replays launches.
package clbackend

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/mem"
	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/status"
)

// Backend implements device.Device on one OpenCL device.
type Backend struct {
	context      *cl.Context
	capabilities impl.Device
	replay       string
	allocator    *mem.Allocator
	cache        *program.Cache
	findings     *program.Findings
	// onTrial marks a back end that is only testing kernels for another.
	onTrial bool

	list atomic.Pointer[[]candidate]
	// vetted holds the names of the implementations that have passed their check.
	vetted sync.Map
	// tuning is the option enable_auto_tune. The counts are of products.
	tuning        int
	toTune, tuned atomic.Int64

	lock     sync.Mutex
	programs []*cl.Program
	entries  map[string]*order // by source
	// loaded holds the programs that were found through the index of kernels, by key.
	loaded sync.Map
	// building counts the batches in the background, which are cancelled with open.
	building sync.WaitGroup
	open     context.Context //nolint:containedctx // It spans the back end's life.
	cancel   context.CancelFunc
}

// Devices lists the OpenCL devices.
func Devices() ([]*cl.Device, error) { return cl.Devices() }

// Choose returns the device that the options ask for.
func Choose(opts options.Options) (*cl.Device, error) {
	devices, err := cl.Devices()
	if err != nil {
		return nil, err
	}
	return cl.Choose(devices, opts.Device, opts.DeviceID)
}

// Open makes a back end on the device that the options ask for.
func Open(opts options.Options) (*Backend, error) {
	chosen, err := Choose(opts)
	if err != nil {
		return nil, err
	}
	context, err := chosen.SharedContext()
	if err != nil {
		return nil, err
	}
	return newBackend(context, capabilitiesOf(chosen, opts.Limits), opts)
}

// newBackend takes over the context, and releases it if it fails.
func newBackend(context *cl.Context, capabilities impl.Device, opts options.Options) (*Backend, error) {
	b := &Backend{
		context: context, capabilities: capabilities, replay: opts.Replay, tuning: opts.AutoTune, entries: map[string]*order{},
		allocator: &mem.Allocator{Context: context, Limit: opts.MemoryLimit},
		cache:     program.NewCache(context, opts.CacheDir, program.Compilers{Most: opts.Compilers, Seconds: opts.CompileTimeout}),
		findings:  program.FindingsOf(context.Device, opts.CacheDir),
	}
	b.begin()
	b.cache.Expect()
	b.listImplementations(opts.Overlays)
	if err := b.chooseStorage(opts); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// Name implements device.Device.
func (b *Backend) Name() string { return b.context.Device.Name }

// MaxAlloc implements device.Device.
func (b *Backend) MaxAlloc() int { return b.capabilities.MaxAlloc }

// Memory implements device.Device.
func (b *Backend) Memory() int { return lowered(b.context.Device.GlobalMem, b.allocator.Limit) }

// Alloc implements device.Device.
func (b *Backend) Alloc(bytes int) (device.Buffer, error) {
	return b.allocWith(bytes, b.allocator.Alloc)
}

func (b *Backend) allocWith(bytes int, alloc func(int) (*mem.Slab, error)) (device.Buffer, error) {
	if bytes > b.MaxAlloc() {
		return nil, status.Errorf(status.OutOfMemory, "a tensor of %d bytes is above the device's largest allocation, %d", bytes, b.MaxAlloc())
	}
	slab, err := alloc(bytes)
	if err != nil {
		return nil, err
	}
	return slab, nil
}

// Counters implements device.Device.
func (b *Backend) Counters() device.Counters {
	counts := b.allocator.Counts()
	return device.Counters{
		ProgramsBuilt: b.cache.Built(), Bytes: counts.Bytes, ImageBytes: counts.ImageBytes, Allocations: counts.Allocations,
		Tuned: int(b.tuned.Load()), ToTune: int(b.toTune.Load()),
	}
}

// Close frees the programs. Release every queue and buffer first.
func (b *Backend) Close() {
	b.releasePrograms()
	b.context.Release()
}

func (b *Backend) begin() { b.open, b.cancel = context.WithCancel(context.Background()) }

func (b *Backend) releasePrograms() {
	b.cancel()
	b.building.Wait()
	for _, built := range b.programs {
		built.Release()
	}
}
