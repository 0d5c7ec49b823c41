package clbackend

import (
	"fmt"
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/dispatch"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/selfcheck"
	"github.com/ort-cl/ort_cl/clbackend/tune"
	"github.com/ort-cl/ort_cl/core/options"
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
	Rates    []tune.Rate  `json:"rates,omitempty"`
}

// Check is one line of a self-test. Problem is empty if it passed.
type Check struct {
	Name    string `json:"name"`
	Problem string `json:"problem"`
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
	for _, overlay := range dispatch.Serving(overlays, dev, opts.Overlays) {
		if dispatch.InReserve(overlay, dev, opts.Overlays) {
			r.Reserve = append(r.Reserve, overlay.Name)
		} else {
			r.Overlays = append(r.Overlays, overlay.Name)
		}
	}
	return r
}

// SelfTest builds every implementation that the device can run, without the cache, and checks it on the samples. It then
// times the products that passed.
func SelfTest(d *cl.Device, opts options.Options) ([]Check, []tune.Rate) {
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
	var right []string
	for _, check := range checks {
		if check.Problem == "" && b.list.Has(check.Name) {
			right = append(right, check.Name)
		}
	}
	rates, err := b.tuner.Rates(right, d.MaxAlloc)
	if err != nil {
		checks = append(checks, Check{"timing", err.Error()})
	}
	return checks, rates
}

func (b *Backend) selfTest() (checks []Check) {
	add := func(label, implementation, replay string) {
		verdict, err := selfcheck.Verify(&b.lab, implementation, replay)
		if err != nil {
			verdict = fmt.Sprint(err)
		} else if verdict == selfcheck.Passed {
			verdict = ""
		}
		checks = append(checks, Check{label, verdict})
	}
	for _, c := range b.list.All() {
		if accepted, _ := selfcheck.SamplesFor(b.list, c.Name); len(accepted) > 0 {
			add(c.Name, c.Name, "list")
		}
	}
	if b.context.CanRecord() {
		add("command buffers", dispatch.BaseReduce, "command_buffer")
	}
	return checks
}
