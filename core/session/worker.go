package session

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/execute"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Worker runs programs one after another, on an executor of its own. One goroutine uses it at a time.
type Worker struct {
	*execute.Executor
	// Ahead has Prepare return while a variant's kernels are still being built, so that many variants' are built side by
	// side. Their first use without it waits for them. It must be off for Run.
	Ahead bool
	// BeforeTracing, if set, is called when a run is about to be held up by making a variant.
	BeforeTracing func()

	session *Session
	pool    pool
	// calls counts the functions that have been queued.
	calls int
	// These are kept so that the next run allocates nothing.
	spare []*run
	shape []int
	into  []*device.Value
}

// NewWorker returns a worker, which the caller releases before closing the session.
func (s *Session) NewWorker() (*Worker, error) {
	executor, err := execute.New(s.compiler)
	if err != nil {
		return nil, err
	}
	return &Worker{Executor: executor, session: s, pool: pool{device: s.device}}, nil
}

// Release waits for the worker's work, and frees what it holds.
func (w *Worker) Release() {
	w.Executor.Release()
	w.pool.release()
}

// Run queues a program, and sets each output's Into that is nil. Host outputs are ready after Finish. Repeating a run
// into given outputs allocates nothing.
func (w *Worker) Run(p *Program, inputs []*device.Value, outputs []Output) error {
	defer w.pool.recycle()
	r := w.begin(inputs)
	defer w.end(r)
	v, err := r.reachLast(p, outputs)
	if err != nil {
		return err
	}
	last := v.segments[r.done]
	for i, opaque := range last.sources {
		if opaque.Exists() {
			if err := r.deliverOpaque(opaque, &outputs[i]); err != nil {
				return err
			}
		}
	}
	w.into = w.into[:0]
	defer func() { clear(w.into) }()
	for i := range outputs {
		if err := w.prepareOutput(last.work.Outputs[i], r.env, &outputs[i]); err != nil {
			return err
		}
		w.into = append(w.into, outputs[i].Into)
	}
	return w.Replay(last.work, r.env, r.slots, w.into)
}

// prepareOutput makes the value for an output, or checks the one that was given.
func (w *Worker) prepareOutput(v ir.Value, env sym.Env, output *Output) (err error) {
	t := v.Type
	w.shape = v.Shape.Eval(w.shape[:0], env)
	switch into := output.Into; {
	case into == nil && output.OnDevice:
		output.Into, err = w.session.Allocate(t, slices.Clone(w.shape))
	case into == nil:
		output.Into = &device.Value{Tensor: *tensor.New(t, slices.Clone(w.shape)...)}
	case into.Type != t || !slices.Equal(into.Shape, w.shape):
		return status.Errorf(status.InvalidArgument, "output %q is %s, but the tensor given for it is %s",
			output.Name, describe(t, w.shape), describe(into.Type, into.Shape))
	}
	return err
}

// Prepare makes the variant that a run needs, and queues no more of it than that takes.
func (w *Worker) Prepare(p *Program, inputs []*device.Value, outputs []Output) error {
	defer w.pool.recycle()
	r := w.begin(inputs)
	defer w.end(r)
	_, err := r.reachLast(p, outputs)
	return err
}
