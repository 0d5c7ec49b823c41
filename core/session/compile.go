package session

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/passes"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/status"
)

func (p *Program) compile(l *Lane, inputs []*Value, outputs []Output) (_ *variant, err error) {
	defer status.Catch(&err)
	s := l.session
	t, values := newTrace(l, p.declared, inputs)
	results, err := p.tracer(t, values)
	if err == nil {
		err = t.noteAliases(results, outputs)
	}
	if err != nil {
		return nil, err
	}
	results = passes.Optimise(appendInPlace(results, t.aliases), s.accepts)
	v, err := s.newVariant(t.assumptions, results)
	if err != nil {
		return nil, err
	}
	return v, s.loadWeights(v)
}

func (s *Session) accepts(v ir.Value) bool {
	_, err := s.device.Select(v, ir.Uses{})
	return err == nil
}

// appendInPlace marks the caches whose present is written to the memory of their past.
func appendInPlace(outputs []ir.Value, aliases []int) []ir.Value {
	uses, inPlace := ir.UsesOf(outputs), map[ir.Value]bool{}
	for i, v := range outputs {
		if v.Op != (ir.CacheAppendOp{}) {
			continue
		}
		past := v.Operands[ir.CachePast]
		inPlace[v] = past.Op == ir.InputOp{Index: aliases[i]} && uses.Private(past) && past.Shape.Equal(v.Shape)
	}
	return ir.Rewrite(outputs, func(old, v ir.Value) ir.Value {
		if inPlace[old] {
			return v.WithOp(ir.CacheAppendOp{InPlace: true})
		}
		return v
	})
}

// newVariant plans a graph. Its constants have no homes yet.
func (s *Session) newVariant(assumed assumptions, outputs []ir.Value) (*variant, error) {
	compiled, err := plan.Compile(s.device, outputs, &s.checks)
	if err != nil {
		return nil, err
	}
	v := &variant{assumptions: assumed, plan: compiled, outputs: outputs}
	for place, t := range compiled.Tensors {
		h := home{input: -1, output: slices.Index(compiled.Outputs, place)}
		if input, ok := t.Value.Op.(ir.InputOp); ok {
			h.input = input.Index
		}
		// An output that would overwrite an input while it is being read is made in scratch, and copied afterwards.
		if h.output >= 0 && assumed.aliases[h.output] >= 0 && t.Value.Op != (ir.CacheAppendOp{InPlace: true}) {
			h.output = -1
		}
		v.homes = append(v.homes, h)
	}
	return v, nil
}
