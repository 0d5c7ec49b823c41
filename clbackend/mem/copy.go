package mem

import (
	"cmp"
	"runtime"
	"sync"

	"github.com/ort-cl/ort_cl/core/status"
)

// One core copies about a fifth as fast as the bus, and less from a file that it has only just mapped.
const bytesPerCopier, mostCopiers = 1 << 20, 8

// copyFast is copy on several cores. Either side may be a mapped file that has been cut short, or a caller's bad pointer.
func copyFast(to, from []byte) error {
	copiers := min(len(to)/bytesPerCopier, mostCopiers)
	if copiers < 2 {
		copy(to, from)
		return nil
	}
	return copyTogether(to, from, min(copiers, runtime.GOMAXPROCS(0)))
}

func copyTogether(to, from []byte, copiers int) error {
	var done sync.WaitGroup
	faults := make([]error, copiers)
	for i := range copiers {
		start, end := len(to)*i/copiers, len(to)*(i+1)/copiers
		done.Go(func() { faults[i] = status.Attempt(func() { copy(to[start:end], from[start:]) }) })
	}
	done.Wait()
	return cmp.Or(faults...)
}
