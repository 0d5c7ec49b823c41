package session

import (
	"cmp"
	"slices"
	"sync"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/lower"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Trace is the run that a variant is being compiled for. Whatever is asked of it becomes an assumption. Its methods
// throw, unless they return an error.
type Trace struct {
	*variant
	run *run
	// slots counts the run's slots as of the segment being traced.
	slots int
	// stored maps what earlier segments have computed to its slot, and answered what they have read back.
	stored   map[ir.Value]ir.Value
	answered map[ir.Value]sym.Shape
}

// trace makes a variant for a run. The segments that the run has done in previous are compiled, but not run again.
func (p *Program) trace(r *run, previous *variant, outputs []Output) (_ *variant, err error) {
	defer status.Catch(&err)
	v := &variant{scope: sym.NewScope(), inputs: signatureOf(r.slots[:r.inputs], p.declared)}
	if previous != nil {
		v.inputs = previous.inputs
	}
	t := &Trace{variant: v, run: r, stored: map[ir.Value]ir.Value{}, answered: map[ir.Value]sym.Shape{}}
	results, err := p.tracer(t, t.admit(v.inputs))
	if err != nil {
		return nil, err
	}
	if p.nested {
		t.add(t.cut(results, nil, false))
	} else {
		t.add(t.last(results, outputs))
	}
	return v, nil
}

// admit returns the next slots as values, with new symbols.
func (t *Trace) admit(described signature) []ir.Value {
	var symbols sym.Shape
	values := make([]ir.Value, len(described))
	for i, value := range described {
		shape := sym.ShapeOf(t.run.slots[t.slots].Shape)
		for axis, dim := range value.dims {
			if dim.symbol == len(symbols) {
				symbols = append(symbols, t.scope.Symbol(shape[axis].Example()))
			}
			if dim.symbol >= 0 {
				shape[axis] = symbols[dim.symbol]
			}
		}
		values[i] = t.nextSlot(value.dtype, shape)
	}
	return values
}

func (t *Trace) nextSlot(dtype tensor.DType, shape sym.Shape) ir.Value {
	t.slots++
	return ir.Input(t.slots-1, dtype, shape)
}

func (t *Trace) add(s *segment) {
	s.ready = t.scope.Mark()
	t.segments = append(t.segments, s)
}

// pass adds a segment that isn't the last, runs it unless that has been done, and returns what the run learnt.
func (t *Trace) pass(s *segment) outcome {
	t.add(s)
	if r := t.run; r.done < len(t.segments) {
		r.env = append(r.env[:0], t.scope.Examples()...)
		status.Check(r.complete(s))
	}
	return t.run.outcomes[len(t.segments)]
}

// last compiles the segment that writes a run's outputs.
func (t *Trace) last(results []ir.Value, outputs []Output) *segment {
	s, numbers := &segment{sources: make([]ir.Value, len(results))}, t.fromSlots(results)
	for i, v := range numbers {
		if !v.Type.IsNumeric() {
			s.sources[i], numbers[i] = v, ir.Full(tensor.Uint8, sym.ShapeOf(0), 0)
		}
		status.Check(outputs[i].place(v.Shape, t.scope.Examples()))
		t.aliases = append(t.aliases, aliasOf(outputs[i], t.run.slots[:t.run.inputs]))
	}
	var err error
	worker := t.run.worker
	s.work, err = worker.compile(numbers, t.aliases, worker.Ahead)
	status.Check(err)
	if worker.Ahead {
		compiler := worker.session.compiler
		await := sync.OnceValue(func() error { return compiler.Await(s.work) })
		t.unbuilt.Store(&await)
	}
	for i, opaque := range s.sources {
		s.work.Outputs[i] = cmp.Or(opaque, s.work.Outputs[i])
	}
	return s
}

// Model returns outputs of the session's model as functions of its inputs.
func (t *Trace) Model(inputs map[string]ir.Value, outputs []string) ([]ir.Value, error) {
	return lower.Graph(t.run.worker.session.model, inputs, outputs, t)
}

// Size returns the one integer in v as a dimension, which may differ from run to run.
func (t *Trace) Size(v ir.Value) sym.Dim { return t.Sizes(v, nil)[0] }

// Sizes implements lower.Tracer.
func (t *Trace) Sizes(v ir.Value, live []ir.Value) sym.Shape {
	v = v.Base()
	if t.answered[v] == nil {
		v.Shape.Count().Fix()
		learnt := t.pass(t.cut([]ir.Value{v}, live, true))
		for _, answer := range t.run.answers[learnt.start:learnt.end] {
			t.answered[v] = append(t.answered[v], t.scope.Symbol(answer))
		}
	}
	return slices.Clone(t.answered[v])
}

// Call implements lower.Tracer.
func (t *Trace) Call(call lower.Call, live []ir.Value) []ir.Value {
	if call.Computes != "" && t.run.worker.session.options.NoHostEvaluation {
		status.Throw(status.NotImplemented, "it computes on the host, but the option host_evaluation is off")
	}
	s := t.cut(call.Args, live, false)
	s.call = &call
	learnt := t.pass(s)
	s.returned = signatureOf(t.run.slots[learnt.start:learnt.end], nil)
	return t.admit(s.returned)
}

// Profiling implements lower.Tracer.
func (t *Trace) Profiling() bool { return t.run.worker.session.options.Profile }

// Target implements lower.Tracer.
func (t *Trace) Target() ir.Target { return t.run.worker.session.Device().Target() }

// Proceed implements lower.Tracer.
func (t *Trace) Proceed() { status.Check(t.run.worker.Cancelled()) }

// Function implements lower.Tracer.
func (t *Trace) Function(body lower.Body) lower.Function {
	return &Program{nested: true, tracer: func(t *Trace, args []ir.Value) ([]ir.Value, error) { return body(args, t), nil }}
}
