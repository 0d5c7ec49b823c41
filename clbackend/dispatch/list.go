// Package dispatch chooses the implementation of each primitive: the first in a list that accepts it. It calls no driver.
package dispatch

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ort-cl/ort_cl/clbackend/generic"
	"github.com/ort-cl/ort_cl/clbackend/impl"
)

// A Candidate is an implementation, with what has been learnt of it on this device.
type Candidate struct {
	impl.Implementation
	// Standard is the version of OpenCL C that it needs, if not 1.2.
	Standard string
	// Reserved keeps one that is probably slower here for those who ask for it.
	Reserved bool
	// Unproven marks an overlay's that is used only because it should be faster.
	Unproven bool
	// Dropped says why it can't be used, or is nil.
	Dropped error
	// workGroup, unless 0, is what its kernels have turned out to allow.
	workGroup int
}

// List is a device's candidates, in the order in which they are tried. It is safe for concurrent use.
type List struct {
	// Device is what implementations are told. It is settled before anything is selected.
	Device *impl.Device

	// candidates is replaced and never changed, so only writers lock.
	candidates atomic.Pointer[[]Candidate]
	lock       sync.Mutex
}

// NewList returns a list of the given candidates.
func NewList(dev *impl.Device, candidates []Candidate) *List {
	l := &List{Device: dev}
	l.candidates.Store(&candidates)
	return l
}

// Serving returns the overlays that a device can run, where wanted is the option overlays.
func Serving(overlays []impl.Overlay, dev impl.Device, wanted string) []impl.Overlay {
	return slices.DeleteFunc(slices.Clone(overlays), func(o impl.Overlay) bool { return wanted == "none" || !o.Serves(dev) })
}

// InReserve reports an overlay that waits for overlays=all or for tuning.
func InReserve(overlay impl.Overlay, dev impl.Device, wanted string) bool {
	return wanted != "all" && overlay.Pays != nil && !overlay.Pays(dev)
}

// CandidatesFor puts the overlays that serve a device ahead of the generic implementations.
func CandidatesFor(overlays []impl.Overlay, dev impl.Device, wanted string) (list []Candidate) {
	for _, overlay := range Serving(overlays, dev, wanted) {
		c := Candidate{Reserved: InReserve(overlay, dev, wanted)}
		c.Unproven = !c.Reserved && wanted != "all"
		if overlay.Standard != nil {
			c.Standard = overlay.Standard(dev)
		}
		for _, c.Implementation = range overlay.Implementations {
			list = append(list, c)
		}
	}
	for _, implementation := range generic.Implementations {
		list = append(list, Candidate{Implementation: implementation})
	}
	return list
}

// All returns the candidates as they are now. Don't change the result.
func (l *List) All() []Candidate { return *l.candidates.Load() }

// Named returns a candidate that the list has.
func (l *List) Named(name string) Candidate { return l.All()[l.index(name)] }

// Has reports whether there is a candidate of that name.
func (l *List) Has(name string) bool { return l.index(name) >= 0 }

func (l *List) index(name string) int {
	return slices.IndexFunc(l.All(), func(c Candidate) bool { return c.Name == name })
}

// Favouring returns the candidates with one of them first, and out of reserve.
func (l *List) Favouring(name string) []Candidate {
	list, at := slices.Clone(l.All()), l.index(name)
	favourite := list[at]
	favourite.Reserved = false
	return slices.Insert(slices.Delete(list, at, at+1), 0, favourite)
}

// Reserve has Select pass over a candidate from now on.
func (l *List) Reserve(name string) { l.change(name, func(c *Candidate) { c.Reserved = true }) }

func (l *List) change(name string, change func(*Candidate)) {
	l.lock.Lock()
	defer l.lock.Unlock()
	list := slices.Clone(l.All())
	change(&list[l.index(name)])
	l.candidates.Store(&list)
}
