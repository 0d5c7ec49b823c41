package session

import (
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/passes"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A kvCache is a KV cache with spare capacity. Values share it, each as the first rows of every head. A run appends to
// it only from the longest of them, so no value ever changes.
type kvCache struct {
	whole *device.Value
	// filled is the longest value's length, or -1 once a run has begun to append.
	filled, users atomic.Int64
}

// kvCacheOf returns the cache that a value is in, or nil.
func kvCacheOf(v *device.Value) *kvCache {
	s, _ := v.Owner.(*kvCache)
	return s
}

func (s *kvCache) Release() {
	if s.users.Add(-1) == 0 {
		s.whole.Release()
	}
}

// An appender runs a model whose presents are its pasts joined to new rows, without copying the pasts.
type appender struct {
	// The Program takes whole kvCaches for the pasts, and then their length. It gives an empty tensor as long as each
	// present, or of length 0 where that isn't such a join, and then the outputs, with whole kvCaches for the joins.
	*Program
	pairs []cachePair
}

// A cachePair is the numbers of an input and an output.
type cachePair struct{ past, present int }

// appenderOf returns nil for a program without caches. declared describes the model's outputs.
func appenderOf(p *Program, outputs []string, declared []onnx.ValueInfo) *appender {
	g := &appender{}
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

func (g *appender) trace(t *Trace, in []ir.Value, model Tracer) ([]ir.Value, error) {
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
			length = present.Dim(2)
			if !c.Capacity.AtLeast(length) {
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
func (g *appender) applies(inputs []*device.Value, outputs []Output) bool {
	return g != nil && !slices.ContainsFunc(g.pairs, func(pair cachePair) bool {
		length, output := inputs[pair.past].Shape[2], outputs[pair.present]
		return !output.OnDevice || output.Into != nil || output.Place != nil || length == 0 || length != inputs[g.pairs[0].past].Shape[2]
	})
}

// runWithKVCaches is Run for a caller's values, which may be in kvCaches.
func (w *Worker) runWithKVCaches(p *Program, inputs []*device.Value, outputs []Output) error {
	for _, output := range outputs {
		if into := output.Into; into != nil && into.Owner != nil {
			own, err := w.denseCopy(into)
			if err != nil {
				return err
			}
			into.Release()
			*into = *own
		}
	}
	grows := p.appender.applies(inputs, outputs)
	for i, input := range inputs {
		if input.Owner == nil || grows && slices.ContainsFunc(p.appender.pairs, func(pair cachePair) bool { return pair.past == i }) {
			continue
		}
		dense, err := w.denseCopy(input)
		if err != nil {
			return err
		}
		defer dense.Release()
		inputs[i] = dense
	}
	if grows {
		return w.runAppending(p.appender, inputs, outputs)
	}
	return w.Run(p, inputs, outputs)
}

func (w *Worker) runAppending(g *appender, inputs []*device.Value, outputs []Output) error {
	past, caches := inputs[g.pairs[0].past].Shape[2], make([]*kvCache, len(g.pairs))
	all := append(make([]Output, len(g.pairs)), outputs...)
	lengths, results := all[:len(g.pairs)], all[len(g.pairs):]
	for i, pair := range g.pairs {
		old := kvCacheOf(inputs[pair.past])
		if old != nil {
			inputs[pair.past] = old.whole
		}
		dtype := inputs[pair.past].Type
		lengths[i].Place = func(shape []int) (*device.Value, error) {
			return &device.Value{Tensor: *tensor.New(tensor.Uint8, shape...)}, nil
		}
		results[pair.present].Place = func(shape []int) (*device.Value, error) {
			switch {
			case lengths[i].Into.Shape[0] == 0:
				return w.session.Allocate(dtype, shape)
			case old != nil && slices.Equal(shape, old.whole.Shape) && old.filled.CompareAndSwap(int64(past), -1):
				caches[i] = old
			default:
				whole, err := w.session.Allocate(dtype, shape)
				if err != nil {
					return nil, err
				}
				caches[i] = &kvCache{whole: whole}
			}
			caches[i].users.Add(1)
			return caches[i].whole, nil
		}
	}
	err := w.Run(g.Program, append(inputs, &device.Value{Tensor: *tensor.Of(tensor.Int64, nil, past)}), all)
	for i, result := range results {
		outputs[i].Into = result.Into
	}
	for i, s := range caches {
		if s != nil {
			rows := *s.whole
			rows.Shape, rows.Owner = slices.Clone(rows.Shape), s
			rows.Shape[2] = lengths[i].Into.Shape[0]
			outputs[g.pairs[i].present].Into = &rows
			s.filled.Store(int64(rows.Shape[2]))
		}
	}
	return err
}

// denseCopy copies a value out of its kvCache.
func (w *Worker) denseCopy(v *device.Value) (*device.Value, error) {
	dense, err := w.session.Allocate(v.Type, v.Shape)
	if err != nil {
		return nil, err
	}
	for head, heads := 0, v.Shape[0]*v.Shape[1]; head < heads; head++ {
		if err := w.Queue.Copy(dense.Part(head, heads), kvCacheOf(v).whole.Part(head, heads), v.Bytes()/heads); err != nil {
			dense.Release()
			return nil, err
		}
	}
	return dense, nil
}
