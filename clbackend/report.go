package clbackend

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Report says what is made of a device, after its quirks and the options.
type Report struct {
	// Capabilities has sizes in bytes. subgroups is a version of OpenCL C, and command_buffer a revision, or empty.
	Capabilities map[string]any `json:"capabilities"`
	// Overlays are in use. Reserve ones can run, but wait for overlays=all or for tuning.
	Overlays []string     `json:"overlays"`
	Reserve  []string     `json:"reserve_overlays"`
	Quirks   []impl.Quirk `json:"quirks"`
	Tested   bool         `json:"tested"`
	Checks   []Check      `json:"checks,omitempty"`
	Rates    []Rate       `json:"rates,omitempty"`
}

// Check is one line of a self-test. Problem is empty if it passed.
type Check struct {
	Name    string `json:"name"`
	Problem string `json:"problem"`
}

// Rate is a measured speed: the memory's, or that of a product's implementation.
type Rate struct {
	Name  string  `json:"name"`
	Work  string  `json:"work"`
	Value float64 `json:"value"`
	Unit  string  `json:"unit"`
}

// Describe reports on a device without opening it.
func Describe(d *cl.Device, opts options.Options) Report {
	dev := capabilitiesOf(d, opts.Limits)
	r := Report{
		Capabilities: map[string]any{
			"max_alloc": dev.MaxAlloc, "max_work_group": dev.MaxWorkGroup, "local_memory": dev.LocalMem, "fast_local_memory": dev.LocalMemIsReal,
			"fp16": dev.FP16, "fp64": dev.FP64, "subgroups": dev.Subgroups, "command_buffer": d.CommandBuffers,
			"prefers_images": dev.PrefersImages,
		},
		Overlays: []string{}, Reserve: []string{}, Tested: dev.Tested,
		Quirks: slices.DeleteFunc(impl.QuirksOf(identityOf(d)), func(q impl.Quirk) bool { return q.Devices == "" }),
	}
	for _, overlay := range overlaysFor(dev, opts.Overlays) {
		if reserved(overlay, dev, opts.Overlays) {
			r.Reserve = append(r.Reserve, overlay.Name)
		} else {
			r.Overlays = append(r.Overlays, overlay.Name)
		}
	}
	return r
}

// SelfTest builds every implementation that the device can run, without the cache, and checks it on the samples. It then
// times the products that passed.
func SelfTest(d *cl.Device, opts options.Options) ([]Check, []Rate) {
	context, err := d.SharedContext()
	if err != nil {
		return []Check{{"context", err.Error()}}, nil
	}
	opts.CacheDir = ""
	b, err := newBackend(context, capabilitiesOf(d, opts.Limits), opts)
	if err != nil {
		return []Check{{"storage", err.Error()}}, nil
	}
	defer b.Close()
	checks := b.selfTest()
	rates, err := b.rates(checks)
	if err != nil {
		checks = append(checks, Check{"timing", err.Error()})
	}
	return checks, rates
}

func (b *Backend) rates(checks []Check) (rates []Rate, err error) {
	// A copy of this size is beyond the caches of most GPUs.
	bytes := min(128<<20, b.context.Device.MaxAlloc/2)
	memory := workload{sample{"reading and writing", ir.Input(0, tensor.Float32, sym.ShapeOf(bytes/4)).Mul(2)}, 2e-9 * float64(bytes), "GB/s"}
	for _, check := range checks {
		label, w := "memory", memory
		if check.Problem != "" || !strings.Contains(check.Name, "/") {
			continue
		} else if check.Name != "generic/map" {
			label = check.Name
			w, _ = b.workloadFor(check.Name)
		}
		if w.amount == 0 {
			continue
		}
		took, err := b.favouring(check.Name).timeWith(w.value)
		if err != nil {
			return rates, fmt.Errorf("%s: %w", label, err)
		}
		rates = append(rates, Rate{label, w.name, w.amount / took.Seconds(), w.unit})
	}
	return rates, nil
}

func (b *Backend) selfTest() (checks []Check) {
	add := func(label, implementation, replay string) {
		verdict, err := b.verify(implementation, replay)
		if err != nil {
			verdict = fmt.Sprint(err)
		} else if verdict == passed {
			verdict = ""
		}
		checks = append(checks, Check{label, verdict})
	}
	for _, c := range b.candidates() {
		if accepted, _ := b.samplesFor(c.Name); len(accepted) > 0 {
			add(c.Name, c.Name, "list")
		}
	}
	if b.context.CanRecord() {
		add("command buffers", "generic/reduce", "command_buffer")
	}
	return checks
}
