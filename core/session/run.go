package session

import (
	"context"
	"slices"

	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
)

// Output says where a run puts one of its results: into a given value, a new device value, or a new host value.
type Output struct {
	Name     string
	OnDevice bool
	Into     *Value
	// Place, if set, gives Into once the shape is known, before anything is queued. It may give an input's memory.
	Place func(shape []int) (*Value, error)
}

// place calls Place, unless an earlier variant has: they all agree on the shape.
func (o *Output) place(shape sym.Shape, env sym.Env) (err error) {
	if o.Place != nil && o.Into == nil {
		o.Into, err = o.Place(shape.Eval(nil, env))
	}
	return err
}

// Run computes outputs, and returns when they are ready.
func (s *Session) Run(ctx context.Context, inputs map[string]*Value, outputs []Output) ([]*Value, error) {
	if err := cancellation(ctx); err != nil {
		return nil, err
	}
	inputs = s.withEmptyOptionals(inputs)
	program, err := s.programFor(inputs, outputs)
	if err != nil {
		return nil, err
	}
	given := make([]*Value, len(inputs))
	for i, declared := range program.declared {
		given[i] = inputs[declared.Name]
		if err := checkType(declared.Type, &given[i].Tensor); err != nil {
			return nil, status.Errorf(status.InvalidArgument, "input %q: %w", declared.Name, err)
		}
	}
	filled := slices.Clone(outputs)
	err = s.withLane(ctx, func(lane *Lane) error {
		defer lane.EndRun()
		return lane.runWithStores(program, given, filled)
	})
	results := make([]*Value, len(outputs))
	for i, output := range filled {
		if results[i] = output.Into; err != nil && output.Into != outputs[i].Into && output.Place == nil {
			output.Into.Release()
		}
	}
	if err != nil {
		return nil, err
	}
	return results, nil
}

// withLane lends a lane, so that concurrent runs share nothing that changes.
func (s *Session) withLane(ctx context.Context, use func(*Lane) error) (err error) {
	var lane *Lane
	s.lock.Lock()
	if last := len(s.idle) - 1; last >= 0 {
		lane, s.idle = s.idle[last], s.idle[:last]
	}
	s.lock.Unlock()
	if lane == nil {
		if lane, err = s.NewLane(); err != nil {
			return err
		}
		lane.lends = true
	}
	defer func() {
		s.lock.Lock()
		defer s.lock.Unlock()
		lane.ctx, s.idle = context.Background(), append(s.idle, lane)
	}()
	if err := lane.Begin(ctx); err != nil {
		return err
	}
	// Queued work may use the caller's memory, so it must end even after a failure.
	err = lane.attempt(use)
	if finished := lane.Finish(); err == nil {
		err = finished
	}
	return err
}

func (l *Lane) attempt(use func(*Lane) error) (err error) {
	defer status.Catch(&err)
	return use(l)
}
