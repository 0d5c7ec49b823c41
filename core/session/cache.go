package session

import (
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/passes"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A store is a KV cache with spare capacity. Values share it, each as the first rows of every head. A run appends to
// it only from the longest of them, so no value ever changes.
type store struct {
	whole *Value
	// filled is the longest value's length, or -1 once a run has begun to append.
	filled, users atomic.Int64
}

func (s *store) release() {
	if s.users.Add(-1) == 0 {
		s.whole.Release()
	}
}

// A growth runs a model whose presents are its pasts joined to new rows, without copying the pasts.
type growth struct {
	// The Program takes whole stores for the pasts, and then their length. It gives an empty tensor as long as each
	// present, or of length 0 where that isn't such a join, and then the outputs, with whole stores for the joins.
	*Program
	pairs []cachePair
}

// A cachePair is the numbers of an input and an output.
type cachePair struct{ past, present int }

// growthOf returns nil for a program without caches. declared describes the model's outputs.
func growthOf(p *Program, outputs []string, declared []onnx.ValueInfo) *growth {
	g := &growth{}
	for i, input := range p.declared {
		layer, isPast := strings.CutPrefix(input.Name, "past_key_values")
		isPresent := func(v onnx.ValueInfo) bool { return v.Name == "present"+layer && v.Type.Elem == input.Type.Elem }
		grows := isPast && input.Type.Elem.IsFloat() && len(input.Type.Shape) == 4 && input.Type.Shape[2].Size < 0
		if at := slices.Index(outputs, "present"+layer); grows && at >= 0 && slices.ContainsFunc(declared, isPresent) {
			g.pairs = append(g.pairs, cachePair{i, at})
		}
	}
	if g.pairs == nil {
		return nil
	}
	g.Program = NewProgram(append(slices.Clone(p.declared), onnx.ValueInfo{}), func(t *Trace, in []ir.Value) ([]ir.Value, error) {
		return g.trace(t, in, p.tracer)
	})
	return g
}

func (g *growth) trace(t *Trace, in []ir.Value, model Tracer) ([]ir.Value, error) {
	inputs, past := slices.Clone(in[:len(in)-1]), t.Size(in[len(in)-1])
	for _, pair := range g.pairs {
		inputs[pair.past] = in[pair.past].Slice(2, 0, past)
	}
	outputs, err := model(t, inputs)
	if err != nil {
		return nil, err
	}
	var caches []passes.Cache
	var lengths []ir.Value
	for _, pair := range g.pairs {
		c := passes.Cache{Storage: in[pair.past], Past: past, Present: pair.present, Capacity: in[pair.past].Dim(2)}
		present, length := outputs[pair.present], sym.Const(0)
		if c.IsExtendedBy(present) {
			if length = present.Dim(2); !c.Capacity.AtLeast(length) {
				// Growing by a quarter keeps both the copying and the unused memory small.
				c.Capacity = length.Add(length.Div(4)).Add(64)
			}
			caches = append(caches, c)
		}
		lengths = append(lengths, ir.Full(tensor.Uint8, sym.Shape{length, sym.Const(0)}, 0))
	}
	return append(lengths, passes.AppendToCaches(outputs, caches)...), nil
}

// applies reports whether every present is to be a new device value, and the pasts have one length.
func (g *growth) applies(inputs []*Value, outputs []Output) bool {
	return g != nil && !slices.ContainsFunc(g.pairs, func(pair cachePair) bool {
		length, output := inputs[pair.past].Shape[2], outputs[pair.present]
		return !output.OnDevice || output.Into != nil || output.Place != nil || length == 0 || length != inputs[g.pairs[0].past].Shape[2]
	})
}

// runWithStores is Run for a caller's values, which may be in stores.
func (l *Lane) runWithStores(p *Program, inputs []*Value, outputs []Output) error {
	for _, output := range outputs {
		if into := output.Into; into != nil && into.store != nil {
			own, err := l.denseCopy(into)
			if err != nil {
				return err
			}
			into.Release()
			*into = *own
		}
	}
	grows := p.growth.applies(inputs, outputs)
	for i, input := range inputs {
		if input.store == nil || grows && slices.ContainsFunc(p.growth.pairs, func(pair cachePair) bool { return pair.past == i }) {
			continue
		}
		dense, err := l.denseCopy(input)
		if err != nil {
			return err
		}
		defer dense.Release()
		inputs[i] = dense
	}
	if grows {
		return l.grow(p.growth, inputs, outputs)
	}
	return l.Run(p, inputs, outputs)
}

func (l *Lane) grow(g *growth, inputs []*Value, outputs []Output) error {
	past, stores := inputs[g.pairs[0].past].Shape[2], make([]*store, len(g.pairs))
	all := append(make([]Output, len(g.pairs)), outputs...)
	lengths, results := all[:len(g.pairs)], all[len(g.pairs):]
	for i, pair := range g.pairs {
		old := inputs[pair.past].store
		if old != nil {
			inputs[pair.past] = old.whole
		}
		dtype := inputs[pair.past].Type
		lengths[i].Place = func(shape []int) (*Value, error) { return &Value{Tensor: *tensor.New(tensor.Uint8, shape...)}, nil }
		results[pair.present].Place = func(shape []int) (*Value, error) {
			switch {
			case lengths[i].Into.Shape[0] == 0:
				return l.session.Allocate(dtype, shape)
			case old != nil && slices.Equal(shape, old.whole.Shape) && old.filled.CompareAndSwap(int64(past), -1):
				stores[i] = old
			default:
				whole, err := l.session.Allocate(dtype, shape)
				if err != nil {
					return nil, err
				}
				stores[i] = &store{whole: whole}
			}
			stores[i].users.Add(1)
			return stores[i].whole, nil
		}
	}
	err := l.Run(g.Program, append(inputs, &Value{Tensor: *tensor.Of(tensor.Int64, nil, past)}), all)
	for i, result := range results {
		outputs[i].Into = result.Into
	}
	for i, s := range stores {
		if s != nil {
			rows := *s.whole
			rows.Shape, rows.store = slices.Clone(rows.Shape), s
			rows.Shape[2] = lengths[i].Into.Shape[0]
			outputs[g.pairs[i].present].Into = &rows
			s.filled.Store(int64(rows.Shape[2]))
		}
	}
	return err
}

// denseCopy copies a value out of its store.
func (l *Lane) denseCopy(v *Value) (*Value, error) {
	dense, err := l.session.Allocate(v.Type, v.Shape)
	if err != nil {
		return nil, err
	}
	for head, heads := 0, v.Shape[0]*v.Shape[1]; head < heads; head++ {
		if err := l.Queue.Copy(dense.Part(head, heads), v.store.whole.Part(head, heads), v.Bytes()/heads); err != nil {
			dense.Release()
			return nil, err
		}
	}
	return dense, nil
}
