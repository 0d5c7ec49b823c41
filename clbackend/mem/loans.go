package mem

import (
	"cmp"
	"slices"

	"github.com/ort-cl/ort_cl/internal/system"
)

const (
	// Below this size, copying takes less time than a driver needs to pin the pages.
	smallestLoan = 1 << 20
	// Kernels' widest loads need this, and so does Intel's driver if it is not to copy.
	loanAlignment = 64
)

// A loan is host memory that kernels use where it lies.
type loan struct {
	data  []byte
	slab  *Slab
	write bool
}

// Borrow returns a slab that is data itself until Return, or nil where data had better be copied.
func (s *Stage) Borrow(data []byte, write bool) (*Slab, error) {
	overlaps := func(l loan) bool {
		distance := system.Distance(l.data, data)
		return distance > -len(data) && distance < len(l.data)
	}
	aligned := system.Distance(nil, data)%loanAlignment == 0 && len(data)%loanAlignment == 0
	if len(data) < smallestLoan || !aligned || !s.direct(data) || slices.ContainsFunc(s.loans, overlaps) {
		return nil, nil
	}
	buffer, err := s.Context.Borrow(data, write)
	if err != nil {
		return nil, err
	}
	s.loans = append(s.loans, loan{data, &Slab{Buffer: buffer, release: buffer.Release}, write})
	return s.loans[len(s.loans)-1].slab, nil
}

// Return is Finish that also ends the loans.
func (s *Stage) Return() (err error) {
	for _, l := range s.loans {
		if l.write && err == nil {
			err = s.Queue.Publish(l.slab.Buffer)
		}
	}
	finished := s.Finish()
	err = cmp.Or(err, finished)
	for _, l := range s.loans {
		l.slab.Release()
	}
	s.loans = slices.Delete(s.loans, 0, len(s.loans))
	return err
}
