package clbackend

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/generic"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/device"
)

// overlaysFor returns those that a device can run under the option overlays.
func overlaysFor(dev impl.Device, wanted string) []impl.Overlay {
	return slices.DeleteFunc(slices.Clone(overlays), func(o impl.Overlay) bool { return wanted == "none" || !o.Serves(dev) })
}

func reserved(overlay impl.Overlay, dev impl.Device, wanted string) bool {
	return wanted != "all" && overlay.Pays != nil && !overlay.Pays(dev)
}

// listImplementations puts the overlays that serve the device ahead of the generic kernels.
func (b *Backend) listImplementations(wanted string) {
	var list []candidate
	for _, overlay := range overlaysFor(b.capabilities, wanted) {
		c := candidate{reserved: reserved(overlay, b.capabilities, wanted)}
		if overlay.Standard != nil {
			c.standard = overlay.Standard(b.capabilities)
		}
		for _, c.Implementation = range overlay.Implementations {
			list = append(list, c)
		}
		if overlay.Probe != nil {
			b.probe(overlay)
		}
	}
	for _, implementation := range generic.Implementations {
		list = append(list, candidate{Implementation: implementation})
	}
	b.list.Store(&list)
}

// passedProbes saves later sessions from repeating a probe.
var passedProbes sync.Map

func (b *Backend) probe(overlay impl.Overlay) {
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
	b.capabilities.Extended = true
}

func (b *Backend) runProbe(probe *impl.Probe) error {
	kernels, err := b.compile([]device.Launch{&launch{name: "probe", kernel: probe.Kernel}}, emit.AsDeclared)
	if err != nil {
		return err
	}
	q, err := b.NewQueue()
	if err != nil {
		return err
	}
	defer q.Release()
	result, err := b.Alloc(len(probe.Want))
	if err != nil {
		return err
	}
	defer result.Release()
	recording, err := q.Record([]device.Step{{Kernel: kernels[0], Places: []int{0}}})
	if err != nil {
		return err
	}
	defer recording.Release()
	place, got := device.Region{Buffer: result}, make([]byte, len(probe.Want))
	err = cmp.Or(q.Zero(place, len(got)), recording.Replay(device.Frame{Places: []device.Region{place}, Params: []int64{1}}), q.Read(place, got))
	if _, finished := q.Finish(); err != nil || finished != nil || bytes.Equal(got, probe.Want) {
		return cmp.Or(err, finished)
	}
	return fmt.Errorf("its result begins %x, want %x", got[:min(len(got), 16)], probe.Want[:min(len(got), 16)])
}
