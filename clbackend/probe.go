package clbackend

import (
	"bytes"
	"cmp"
	"fmt"
	"sync"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/device"
)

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
	kernels := b.compile([]device.Launch{&launch{name: "probe", kernel: probe.Kernel}}, emit.AsDeclared)
	if err := b.await(kernels); err != nil {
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
