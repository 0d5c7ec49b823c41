package clbackend

import (
	"context"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/clbackend/build"
	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/dispatch"
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/mem"
	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/clbackend/replay"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A pipeline is the least device.Device: it selects, builds and launches. A Backend adds checks and tuning.
type pipeline struct {
	context      *cl.Context
	capabilities impl.Device
	allocator    *mem.Allocator

	// The rest is set by assemble.
	list    *dispatch.List
	builder *build.Builder
	queues  replay.Settings
	warn    status.WarnOnce
}

func (p *pipeline) assemble(candidates []dispatch.Candidate, cache *program.Cache, warn status.WarnOnce) {
	p.list, p.warn = dispatch.NewList(&p.capabilities, candidates), warn
	p.builder = build.New(p.context, &p.capabilities, cache, warn)
	p.queues = replay.Settings{Context: p.context, Allocator: p.allocator, Workarounds: p.capabilities.Workarounds, Mode: "list", Warn: warn}
}

// Select implements device.Device.
func (p *pipeline) Select(v ir.Value, uses ir.Uses) ([]device.Launch, error) {
	return p.list.Select(v, uses)
}

// Build implements device.Device.
func (p *pipeline) Build(_ context.Context, launches []device.Launch, storage func(ir.Value) (tensor.DType, bool)) ([]device.Kernel, error) {
	return p.builder.Start(launches, storage), nil
}

// Await implements device.Device.
func (p *pipeline) Await(kernels []device.Kernel) error {
	return p.list.Restrict(p.builder.Await(kernels), p.warn)
}

// NewQueue implements device.Device.
func (p *pipeline) NewQueue() (device.Queue, error) { return replay.NewQueue(&p.queues) }

// Name implements device.Device.
func (p *pipeline) Name() string { return p.context.Device.Name }

// MaxAlloc implements device.Device.
func (p *pipeline) MaxAlloc() int { return p.capabilities.MaxAlloc }

// Target implements device.Device.
func (p *pipeline) Target() ir.Target {
	takesBytes := func(c dispatch.Candidate) bool {
		return strings.HasSuffix(c.Name, "/int8") && !c.Reserved && c.Dropped == nil
	}
	return ir.Target{LongestLaunch: p.capabilities.LongestLaunch, ByteProducts: slices.ContainsFunc(p.list.All(), takesBytes)}
}

// Memory implements device.Device.
func (p *pipeline) Memory() int { return lowered(p.context.Device.GlobalMem, p.allocator.Limit) }

// Alloc implements device.Device.
func (p *pipeline) Alloc(bytes int) (device.Buffer, error) {
	return p.allocWith(bytes, p.allocator.Alloc)
}

func (p *pipeline) allocWith(bytes int, alloc func(int) (*mem.Slab, error)) (device.Buffer, error) {
	if bytes > p.MaxAlloc() {
		return nil, status.Errorf(status.OutOfMemory, "a tensor of %d bytes is above the device's largest allocation, %d", bytes, p.MaxAlloc())
	}
	slab, err := alloc(bytes)
	if err != nil {
		return nil, err
	}
	return slab, nil
}

// Images implements device.Device.
func (p *pipeline) Images() device.Images {
	dev := &p.capabilities
	if !dev.UseImages {
		return device.Images{}
	}
	return device.Images{
		Weights: emit.PixelWidth * dev.ImageLength, Activations: emit.PixelWidth * dev.ImageWidth * dev.ImageHeight,
		Reads: dev.ImageReads, Writes: dev.ImageWrites, Shared: dev.ImagesShareSlabs,
	}
}

// AllocImage implements device.Device.
func (p *pipeline) AllocImage(bytes int) (device.Buffer, error) {
	return p.allocWith(bytes, p.allocator.AllocImage)
}

// Counters implements device.Device.
func (p *pipeline) Counters() device.Counters {
	counts := p.allocator.Counts()
	return device.Counters{Bytes: counts.Bytes, ImageBytes: counts.ImageBytes, Allocations: counts.Allocations}
}
