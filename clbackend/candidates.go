package clbackend

import (
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/generic"
	"github.com/ort-cl/ort_cl/clbackend/impl"
)

// A candidate is an implementation, with what has been learnt of it on this device.
type candidate struct {
	impl.Implementation
	// standard is the version of OpenCL C that it needs, if not 1.2.
	standard string
	// reserved keeps one that is probably slower here for those who ask for it.
	reserved bool
	// unproven marks an overlay's that is used only because it should be faster.
	unproven bool
	// workGroup, unless 0, is what its kernels have turned out to allow.
	workGroup int
	// dropped says why it can't be used, or is nil.
	dropped error
}

// candidates returns the dispatch list, which is replaced and never changed.
func (b *Backend) candidates() []candidate { return *b.list.Load() }

func (b *Backend) candidate(name string) candidate {
	return b.candidates()[slices.IndexFunc(b.candidates(), func(c candidate) bool { return c.Name == name })]
}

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
		c.unproven = !c.reserved && wanted != "all"
		if overlay.Standard != nil {
			c.standard = overlay.Standard(b.capabilities)
		}
		for _, c.Implementation = range overlay.Implementations {
			list = append(list, c)
		}
		if overlay.Probe != nil && !b.capabilities.Documented {
			b.probe(overlay)
		}
	}
	for _, implementation := range generic.Implementations {
		list = append(list, candidate{Implementation: implementation})
	}
	b.list.Store(&list)
}
