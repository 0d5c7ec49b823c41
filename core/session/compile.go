package session

import (
	"cmp"
	"context"
	"time"

	"github.com/ort-cl/ort_cl/core/compile"
	"github.com/ort-cl/ort_cl/core/execute"
	"github.com/ort-cl/ort_cl/core/ir"
)

// compile gives a segment its work. aliases is a variant's, or nil. With ahead, it doesn't wait for the kernels.
func (w *Worker) compile(outputs []ir.Value, aliases []int, ahead bool) (*compile.Work, error) {
	s := w.session
	defer s.timeCompiling(time.Now())
	return execute.Abandonable(w.Executor, func(ctx context.Context) (*compile.Work, error) {
		defer s.weights.PageIn(outputs)()
		return s.compiler.Graph(ctx, outputs, aliases, func(w *compile.Work) error {
			// The weights go to the device while the kernels are being built.
			loaded := s.weights.Load(ctx, w)
			if ahead && loaded == nil {
				return nil
			}
			built := s.compiler.Await(w)
			return cmp.Or(built, loaded)
		})
	})
}

func (s *Session) timeCompiling(start time.Time) { s.compiling.Add(int64(time.Since(start))) }
