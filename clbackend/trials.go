package clbackend

import (
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/clbackend/dispatch"
	"github.com/ort-cl/ort_cl/clbackend/mem"
	"github.com/ort-cl/ort_cl/clbackend/trial"
)

// trialDevice implements trial.Device.
type trialDevice struct{ pipeline }

func (b *Backend) openTrial(setup trial.Setup) trial.Device {
	d := &trialDevice{pipeline{context: b.context, capabilities: b.capabilities, allocator: &mem.Allocator{Context: b.context, Images: b.allocator.Images}}}
	d.capabilities.MaxAlloc, d.capabilities.Variant = b.context.Device.MaxAlloc, setup.Variant
	d.capabilities.UseImages = b.capabilities.UseImages && !setup.NoImages
	candidates := b.list.Favouring(setup.Favourite)
	if setup.NoOverlays {
		candidates = slices.DeleteFunc(candidates, func(c dispatch.Candidate) bool { return !strings.HasPrefix(c.Name, "generic/") })
	}
	d.assemble(candidates, b.cache.Uncounted(), func(string, string, ...any) {})
	return d
}

func (d *trialDevice) Dropped(name string) error { return d.list.Named(name).Dropped }
func (d *trialDevice) SetReplay(mode string)     { d.queues.Mode = mode }
func (d *trialDevice) Close()                    { d.builder.Close() }
