// Package trial runs a small graph by itself, on made-up data, to check or time the kernels that compute it.
package trial

import (
	"github.com/ort-cl/ort_cl/clbackend/dispatch"
	"github.com/ort-cl/ort_cl/core/device"
)

// Lab makes the trials of one back end.
type Lab struct {
	// List is the back end's own, which trials don't change.
	List *dispatch.List
	// Open returns a copy of the back end that shares nothing which a session counts, and that neither checks nor tunes.
	Open func(Setup) Device
}

// Setup says how a trial's back end differs from the real one.
type Setup struct {
	// Favourite, if set, is the implementation that is tried first.
	Favourite string
	// Variant is the one that each implementation is asked for.
	Variant    int
	NoOverlays bool
	// NoImages keeps every tensor in a buffer.
	NoImages bool
}

// Device is a trial's back end.
type Device interface {
	device.Device
	// Dropped says why an implementation has been withdrawn, or returns nil.
	Dropped(name string) error
	// SetReplay changes the option replay for later recordings.
	SetReplay(mode string)
	Close()
}
