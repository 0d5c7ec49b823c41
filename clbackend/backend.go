// Package clbackend is the OpenCL back end. It opens a device, and joins the packages below it into a device.Device:
// dispatch selects kernels, selfcheck and tune try them, build compiles them, and replay launches them.
package clbackend

import (
	"context"
	"sync"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/dispatch"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/mem"
	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/clbackend/trial"
	"github.com/ort-cl/ort_cl/clbackend/tune"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Backend implements device.Device on one OpenCL device.
type Backend struct {
	pipeline
	cache    *program.Cache
	findings *program.Findings
	lab      trial.Lab
	tuner    tune.Tuner
	// checked holds the names of the implementations that have passed their check at first use.
	checked sync.Map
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
		pipeline: pipeline{context: context, capabilities: capabilities, allocator: &mem.Allocator{Context: context, Limit: opts.MemoryLimit}},
		cache:    program.NewCache(context, opts.CacheDir, program.Compilers{Most: opts.Compilers, Seconds: opts.CompileTimeout}),
		findings: program.FindingsOf(context.Device, opts.CacheDir),
	}
	b.capabilities.ArgumentBytes = context.Device.ArgumentBytes
	b.assemble(dispatch.CandidatesFor(overlays, capabilities, opts.Overlays), b.cache, b.warnOnce)
	b.lab = trial.Lab{List: b.list, Open: b.openTrial}
	b.tuner = tune.Tuner{Lab: &b.lab, Findings: b.findings, Level: opts.AutoTune, Warn: b.warnOnce, Lost: context.Lost}
	b.queues.Mode, b.queues.CommandBuffersPay = opts.Replay, b.tuner.CommandBuffersPay
	b.cache.Expect()
	for _, overlay := range dispatch.Serving(overlays, capabilities, opts.Overlays) {
		b.probe(overlay)
	}
	if err := b.chooseStorage(opts); err != nil {
		b.Close()
		return nil, err
	}
	return b, nil
}

// UseBundle gives the back end programs that travel with a model. Call it before anything is built.
func (b *Backend) UseBundle(bundle *program.Bundle) { b.cache.Bundle = bundle }

// Select implements device.Device.
func (b *Backend) Select(v ir.Value, uses ir.Uses) ([]device.Launch, error) {
	builtIn, err := b.pipeline.Select(v, uses)
	return b.tuner.Prefer(builtIn, uses), err
}

// Build implements device.Device.
func (b *Backend) Build(ctx context.Context, launches []device.Launch, storage func(ir.Value) (tensor.DType, bool)) ([]device.Kernel, error) {
	err := b.checkFirstUse(launches)
	if err == nil {
		err = b.tuner.Tune(ctx, launches)
	}
	if err != nil {
		return nil, b.list.Restrict(err, b.warn)
	}
	return b.pipeline.Build(ctx, launches, storage)
}

// Counters implements device.Device.
func (b *Backend) Counters() device.Counters {
	counters := b.pipeline.Counters()
	counters.ProgramsBuilt = b.cache.Built()
	counters.Compiling, counters.Compilers = b.cache.Compiling()
	counters.Tuned, counters.ToTune = b.tuner.Progress()
	return counters
}

// Close frees the programs. Release every queue and buffer first.
func (b *Backend) Close() {
	b.builder.Close()
	b.context.Release()
	cl.TrimHeap()
}
