package clbackend

import (
	"sync"

	"github.com/ort-cl/ort_cl/clbackend/build"
	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/dispatch"
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/selfcheck"
	"github.com/ort-cl/ort_cl/core/ir"
)

// passedProbes saves later sessions from repeating a probe.
var passedProbes sync.Map

// probe finds out whether an overlay may use what the driver doesn't document.
func (b *Backend) probe(overlay impl.Overlay) {
	if overlay.Probe == nil || b.capabilities.Documented {
		return
	}
	key := [3]any{b.context.Device, overlay.Name, b.capabilities}
	if _, before := passedProbes.Load(key); !before {
		probe := overlay.Probe(b.capabilities)
		if probe == nil {
			return
		}
		if err := b.runProbe(probe); err != nil {
			b.warnOnce(probe.What, "%s doesn't work with this driver, so %s uses slower kernels: %v", probe.What, overlay.Name, err)
			return
		}
		passedProbes.Store(key, true)
	}
	b.capabilities.ProbePassed = true
}

func (b *Backend) runProbe(probe *impl.Probe) error {
	owner := dispatch.Candidate{Implementation: impl.Implementation{Name: "probe"}}
	// Nothing can be selected before this, and the compilers' processes are still starting.
	builder := build.New(b.context, &b.capabilities, b.cache.InPlace(), b.warn)
	defer builder.Close()
	kernels := builder.Start(owner.Launches(impl.Plan{probe.Kernel}, ir.Value{}, nil), emit.AsDeclared)
	if err := builder.Await(kernels); err != nil {
		return err
	}
	return selfcheck.Probe(b, kernels[0], probe.Want)
}

// probeImages returns nil if images work as they are now set.
func (b *Backend) probeImages() error {
	key := [3]any{b.context.Device, "images", b.capabilities}
	if _, before := passedProbes.Load(key); before {
		return nil
	}
	if b.capabilities.Bindless { // A driver without them would reject the compiler's options, which says less.
		image, err := b.context.NewImage(cl.Image{Channel: cl.FloatChannel, Width: 1, Height: 1, Bindless: true})
		if err != nil {
			return err
		}
		image.Release()
	}
	if err := selfcheck.Images(&b.lab); err != nil {
		return err
	}
	passedProbes.Store(key, true)
	return nil
}
