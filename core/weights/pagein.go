package weights

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
)

const (
	pageBytes = 4 << 10
	// A reader takes this much at a time. Smaller constants aren't worth one.
	pageInBytes = 4 << 20
	mostReaders = 8
)

// PageIn reads a graph's large constants in the background until stop is called, if no weights are on the device yet.
// The first touch of a mapped file costs more than copying it, and so it overlaps with compiling.
func (s *Store) PageIn(outputs []ir.Value) (stop func()) {
	var pieces [][]byte
	s.lock.Lock()
	first := len(s.places) == 0
	s.lock.Unlock()
	if first {
		for _, v := range ir.Sorted(outputs...) {
			if constant, ok := v.Op.(ir.ConstantOp); ok && len(constant.Tensor.Data) >= pageInBytes {
				pieces = slices.AppendSeq(pieces, slices.Chunk(constant.Tensor.Data, pageInBytes))
			}
		}
	}
	var taken atomic.Int64
	var readers sync.WaitGroup
	for range min(len(pieces), mostReaders, runtime.GOMAXPROCS(0)-1) {
		readers.Go(func() {
			// A file that has been cut short is the upload's to report.
			_ = status.Attempt(func() {
				for i := taken.Add(1); i <= int64(len(pieces)); i = taken.Add(1) {
					for page := range slices.Chunk(pieces[i-1], pageBytes) {
						runtime.KeepAlive(page[0])
					}
				}
			})
		})
	}
	return func() {
		taken.Store(int64(len(pieces)))
		readers.Wait()
	}
}
