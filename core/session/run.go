package session

import (
	"cmp"
	"context"
	"slices"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/execute"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
)

// Output says where a run puts one of its results: into a given value, a new device value, or a new host value.
type Output struct {
	Name     string
	OnDevice bool
	Into     *device.Value
	// Place, if set, gives Into once the shape is known, before anything is queued. It may give an input's memory.
	Place func(shape []int) (*device.Value, error)
}

// place calls Place, unless an earlier variant has: they all agree on the shape.
func (o *Output) place(shape sym.Shape, env sym.Env) (err error) {
	if o.Place != nil && o.Into == nil {
		o.Into, err = o.Place(shape.Eval(nil, env))
	}
	return err
}

// Run computes outputs, and returns when they are ready.
func (s *Session) Run(ctx context.Context, inputs map[string]*device.Value, outputs []Output) ([]*device.Value, error) {
	if err := execute.Cancellation(ctx); err != nil {
		return nil, err
	}
	inputs = s.withEmptyOptionals(inputs)
	program, err := s.programFor(inputs, outputs)
	if err != nil {
		return nil, err
	}
	given := make([]*device.Value, len(inputs))
	for i, declared := range program.declared {
		given[i] = inputs[declared.Name]
		if err := checkType(declared.Type, &given[i].Tensor); err != nil {
			return nil, status.Errorf(status.InvalidArgument, "input %q: %w", declared.Name, err)
		}
	}
	filled := slices.Clone(outputs)
	err = s.withWorker(ctx, func(worker *Worker) error {
		defer worker.EndRun()
		return worker.runWithKVCaches(program, given, filled)
	})
	results := make([]*device.Value, len(outputs))
	for i, output := range filled {
		results[i] = output.Into
		if err != nil && output.Into != outputs[i].Into && output.Place == nil {
			output.Into.Release()
		}
	}
	if err != nil {
		return nil, err
	}
	return results, nil
}

// withWorker lends a worker, so that concurrent runs share nothing that changes.
func (s *Session) withWorker(ctx context.Context, use func(*Worker) error) (err error) {
	var worker *Worker
	s.lock.Lock()
	if last := len(s.idle) - 1; last >= 0 {
		worker, s.idle = s.idle[last], s.idle[:last]
	}
	s.lock.Unlock()
	if worker == nil {
		if worker, err = s.NewWorker(); err != nil {
			return err
		}
		worker.Lends = true
	}
	defer func() {
		s.lock.Lock()
		defer s.lock.Unlock()
		worker.End()
		s.idle = append(s.idle, worker)
	}()
	if err := worker.Begin(ctx); err != nil {
		return err
	}
	// Queued work may use the caller's memory, so it must end even after a failure.
	err = worker.attempt(use)
	finished := worker.Finish()
	return cmp.Or(err, finished)
}

func (w *Worker) attempt(use func(*Worker) error) (err error) {
	defer status.Catch(&err)
	return use(w)
}
