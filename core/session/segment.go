package session

import (
	"fmt"

	"github.com/ort-cl/ort_cl/core/compile"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/interp"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A run is one call of a program on its way through a variant's segments.
type run struct {
	worker *Worker
	// slots holds the inputs, and then whatever the segments have made.
	slots  []*device.Value
	inputs int
	// outcomes has an entry for each segment that is done, after one for the inputs.
	outcomes []outcome
	done     int
	answers  []int

	env   sym.Env
	sizes []int
}

// An outcome is what a run has learnt in one step: a range of its slots, or else of its answers.
type outcome struct{ start, end int }

func (w *Worker) begin(inputs []*device.Value) *run {
	var r *run
	if last := len(w.spare) - 1; last >= 0 {
		r, w.spare = w.spare[last], w.spare[:last]
	} else {
		r = &run{worker: w}
	}
	r.slots, r.inputs, r.done = append(r.slots[:0], inputs...), len(inputs), 0
	r.outcomes, r.answers = append(r.outcomes[:0], outcome{0, len(inputs)}), r.answers[:0]
	return r
}

func (w *Worker) end(r *run) {
	clear(r.slots)
	w.spare = append(w.spare, r)
}

// reachLast runs every segment but the last, and returns the variant that the run is then bound to.
func (r *run) reachLast(p *Program, outputs []Output) (*variant, error) {
	v, err := p.variantFor(r, nil, outputs)
	for err == nil {
		// Until its last segment a run may go on in another variant, so it doesn't wait for this one's kernels sooner.
		if r.done == len(v.segments)-1 {
			if p.await(r.worker, v) {
				break
			}
			if err = r.worker.Cancelled(); err == nil {
				v, err = p.variantFor(r, v, outputs)
			}
			continue
		}
		s := v.segments[r.done]
		if err := r.complete(s); err != nil {
			if s.call != nil {
				return nil, fmt.Errorf("%s: %w", s.call.Node, err)
			}
			return nil, err
		}
		var holds bool
		if holds, err = r.enter(v, r.done, outputs); err == nil && !holds {
			v, err = p.variantFor(r, v, outputs)
		}
	}
	return v, err
}

// follows binds the run to a variant, and reports whether its assumptions have held so far.
func (r *run) follows(v *variant, outputs []Output) (holds bool, err error) {
	holds = true
	for i := 0; holds && i <= r.done; i++ {
		holds, err = r.enter(v, i, outputs)
	}
	return holds, err
}

// enter binds what segment i needs, given that those before it are bound.
func (r *run) enter(v *variant, i int, outputs []Output) (holds bool, err error) {
	var from sym.Mark
	learnt, described := r.outcomes[i], v.inputs
	if i > 0 {
		from, described = v.segments[i-1].ready, v.segments[i-1].returned
	}
	if i > 0 && v.segments[i-1].call == nil {
		r.sizes, holds = append(r.sizes[:0], r.answers[learnt.start:learnt.end]...), true
	} else {
		r.sizes, holds = described.bind(r.slots[learnt.start:learnt.end], r.sizes)
	}
	s := v.segments[i]
	if holds {
		r.env, holds = v.scope.Bind(r.env, r.sizes, from, s.ready)
	}
	for j := 0; holds && i == len(v.segments)-1 && j < len(outputs); j++ {
		err = outputs[j].place(s.work.Outputs[j].Shape, r.env)
		holds = err == nil && v.aliases[j] == aliasOf(outputs[j], r.slots[:r.inputs])
	}
	return holds, err
}

// complete runs a segment that isn't the last.
func (r *run) complete(s *segment) error {
	if err := r.worker.Cancelled(); err != nil {
		return err
	}
	if err := r.queue(s.work); err != nil {
		return err
	}
	finish := r.ask
	if s.call != nil {
		finish = r.call
	}
	learnt, err := finish(s)
	if err == nil {
		r.outcomes, r.done = append(r.outcomes, learnt), r.done+1
	}
	return err
}

// queue replays work into new slots.
func (r *run) queue(w *compile.Work) (err error) {
	if w == nil {
		return nil
	}
	inputs, outputs := r.slots, make([]*device.Value, len(w.Outputs))
	for i, v := range w.Outputs {
		if outputs[i], err = r.worker.pool.take(v.Type, v.Shape.Eval(nil, r.env)); err != nil {
			return err
		}
		r.slots = append(r.slots, outputs[i])
	}
	return r.worker.Replay(w, r.env, inputs, outputs)
}

func (r *run) ask(s *segment) (outcome, error) {
	v, err := r.fetch(s.sources[0])
	if err != nil {
		return outcome{}, err
	}
	host, err := r.worker.Contents(v)
	if err != nil {
		return outcome{}, err
	}
	start := len(r.answers)
	for i := range host.Len() {
		r.answers = append(r.answers, int(host.Int(i)))
	}
	return outcome{start, len(r.answers)}, nil
}

// fetch returns the value of a source.
func (r *run) fetch(source ir.Value) (*device.Value, error) {
	switch op := source.Op.(type) {
	case ir.InputOp:
		return r.slots[op.Index], nil
	case ir.ConstantOp:
		return &device.Value{Tensor: *op.Tensor}, nil
	case ir.ViewOp:
		base, err := r.fetch(source.Base())
		if err != nil {
			return nil, err
		}
		view := *base
		view.Shape = source.Shape.Eval(nil, r.env)
		return &view, nil
	}
	inputs := make([]*tensor.Tensor, len(r.slots))
	for _, v := range ir.Sorted(source) {
		if input, ok := v.Op.(ir.InputOp); ok {
			var err error
			if inputs[input.Index], err = r.worker.Contents(r.slots[input.Index]); err != nil {
				return nil, err
			}
		}
	}
	result, err := interp.Run(source, r.env, inputs)
	if err != nil {
		return nil, err
	}
	return &device.Value{Tensor: *result}, nil
}

// deliverOpaque gives an output that isn't numbers a copy on the host.
func (r *run) deliverOpaque(source ir.Value, output *Output) error {
	if output.Into != nil {
		return status.Errorf(status.InvalidArgument, "output %q is of type %v, which needs a new value", output.Name, source.Type)
	}
	v, err := r.fetch(source)
	if err != nil {
		return err
	}
	host, err := r.worker.hostCopy(v)
	if err == nil {
		output.Into = &device.Value{Tensor: *host}
	}
	return err
}
