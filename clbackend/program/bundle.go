package program

import (
	"encoding/hex"
	"maps"
	"sync"

	"github.com/ort-cl/ort_cl/core/status"
)

// A Bundle holds programs that travel with a model. Each is named for its source, options, device and driver, so
// elsewhere none is found. They never enter the cache on disk, which other models trust. It is safe for concurrent use.
type Bundle struct {
	lock     sync.Mutex
	programs map[string]string
	collects bool
}

// NewBundle returns a bundle that collects every program that is built with it.
func NewBundle() *Bundle { return &Bundle{programs: map[string]string{}, collects: true} }

// BundleOf returns a bundle that supplies the programs that another's Contents gave. It ignores other entries.
func BundleOf(contents map[string]string) *Bundle { return &Bundle{programs: contents} }

// Contents returns the programs by name, in the format of the cache's files.
func (b *Bundle) Contents() map[string]string {
	b.lock.Lock()
	defer b.lock.Unlock()
	return maps.Clone(b.programs)
}

func (b *Bundle) load(key digest) []byte {
	if b == nil {
		return nil
	}
	b.lock.Lock()
	defer b.lock.Unlock()
	data, found := b.programs[hex.EncodeToString(key[:])]
	binary := unseal(key, []byte(data))
	if found && binary == nil {
		status.Logf(status.Info, "rebuilding a damaged program that came with the model")
	}
	return binary
}

func (b *Bundle) wants() bool { return b != nil && b.collects }

func (b *Bundle) save(key digest, binary []byte) {
	if b.wants() {
		b.lock.Lock()
		defer b.lock.Unlock()
		b.programs[hex.EncodeToString(key[:])] = string(seal(key, binary))
	}
}
