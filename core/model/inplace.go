package model

import (
	"context"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// inPlace is the store whose weights are the mapped tensors. Its nodes convert, merge or repack them, which depends on
// constants alone, so the device does it once as it loads them.
type inPlace struct {
	*source
	precision
	// narrowed lists the matrices that become float16 from a type of a wider range.
	narrowed []*stored
}

func (m *Model) inPlace(p precision, observed bool) *onnx.Model {
	s := &inPlace{source: m.source, precision: p}
	b := &builder{architecture: m.arch, store: s, real: p.real}
	if observed {
		b.observe = b.addMoments
	}
	b.build(m.graph)
	m.graph.Opsets[ownDomain] = 1
	m.source.checkUsed()
	inParallel(context.Background(), len(s.narrowed), func(i int, _ *scratch) {
		if t := s.narrowed[i]; !fitsHalf(t.Type, t.Data) {
			notFinite(t.String(), tensor.Float16)
		}
	})
	m.graph.DetachSmall()
	status.Check(m.graph.CheckFiles())
	return m.graph
}

// The passes stack products themselves where their weights are alike.
func (*inPlace) stacks(_, _ role) bool { return false }

func (s *inPlace) vector(_, suffix string, parts ...part) []float32 {
	return s.source.vector(suffix, parts...)
}

func (g nodes) initialiser(name string, t tensor.DType, data []byte, shape ...int) string {
	g.Initializers[name] = &tensor.Tensor{Type: t, Shape: shape, Data: data}
	return name
}

// rowsIn returns a part's share of a tensor's bytes.
func (p part) rowsIn(t *stored) []byte {
	each := len(t.Data) / p.total
	return t.Data[p.first*each:][:p.rows*each]
}

func (s *inPlace) matrix(g nodes, m matrix) weight {
	p, name := m.parts[0], m.scope+".weight"
	if packed := s.packed(p, m.columns); packed != nil {
		return s.words(g, m, packed)
	}
	t := s.get(p.module + ".weight")
	if t.blocks != "" {
		return g.byRows(s.blocks(g, name, t.blocks, p.rowsIn(t.want(true, "weights", p.total, m.columns)), p.rows, m.columns), s.real, s.real)
	}
	dense := s.dense(p, m.columns)
	s.checkRange(t)
	w := g.initialiser(name, t.Type, p.rowsIn(t), p.rows, m.columns)
	if dense.byColumns {
		g.initialiser(name, t.Type, t.Data, t.Shape...)
		w = g.node("Slice", name, g.transpose(name, w, 1, 0), g.integers(name+"/first", p.first), g.integers(name+"/end", p.first+p.rows))
	}
	return g.byRows(s.merged(g, name, w, dense), s.weights, s.real)
}

// merged returns a matrix's value w as the precision holds it, with the adapter's change.
func (s *inPlace) merged(g nodes, name, w string, m denseMatrix) string {
	c := m.change
	if c == nil {
		return g.converting(name, w, m.Type, s.weights)
	}
	g.Initializers[name+"/up"] = tensor.Of(tensor.Float32, []int{len(c.up) / c.rank, c.rank}, c.up...)
	g.Initializers[name+"/down"] = tensor.Of(tensor.Float32, []int{c.rank, len(c.down) / c.rank}, c.down...)
	return g.node("MergeAdapter", name, w, name+"/up", name+"/down", integer("output_dtype", int(s.weights)))
}

func (s *inPlace) checkRange(t *stored) {
	if s.weights == tensor.Float16 && (t.Type == tensor.BFloat16 || t.Type == tensor.Float32) {
		s.narrowed = append(s.narrowed, t)
	}
}

// mapped puts a whole tensor of weights in the graph.
func (s *inPlace) mapped(g nodes, t *stored) string {
	s.checkRange(t)
	return g.initialiser(t.name, t.Type, t.Data, t.Shape...)
}

// widened returns weights of some type as the precision holds them, and then as products read them.
func (s *inPlace) widened(g nodes, scope, w string, t tensor.DType) string {
	return g.converting(scope+"/read", g.converting(scope, w, t, s.weights), s.weights, s.real)
}

// blocks returns a matrix in one of GGUF's formats.
func (s *inPlace) blocks(g nodes, name, format string, data []byte, rows, columns int) string {
	return g.node("DequantizePacked", name, g.initialiser(name, tensor.Uint8, data, len(data)),
		word("format", format), integers("shape", rows, columns), integer("output_dtype", int(s.real)))
}

// byRows returns the weight that is a value w [rows, columns] of type held, which products widen as they read it.
func (g nodes) byRows(w string, held, real tensor.DType) weight {
	widened := func(scope, x string) string { return g.converting(scope, x, held, real) }
	return weight{
		multiply: func(scope, x string) string {
			return g.node("MatMul", scope, x, g.transpose(scope, widened(scope, w), 1, 0))
		},
		lookUp: func(scope, ids string) string { return widened(scope, g.node("Gather", scope, w, ids)) },
	}
}

func (s *inPlace) fromWords(g nodes, scope string, inputs []string, first, rows, columns, group int) string {
	return g.node("DequantizeWords", scope, inputs, word("layout", s.packing.layout), integer("bits", s.packing.bits),
		integer("first", first), integer("group_size", group), integers("shape", rows, columns), integer("output_dtype", int(s.real)))
}

func (s *inPlace) words(g nodes, m matrix, packed *packedMatrix) weight {
	inputs := make([]string, 4)
	for i, t := range []*stored{packed.words, packed.scales, packed.zeros} {
		if t != nil {
			inputs[i] = g.initialiser(t.name, t.Type, t.Data, t.Shape...)
		}
	}
	if packed.order != nil {
		inputs[3] = m.scope + "/order"
		g.Initializers[inputs[3]] = tensor.Of(tensor.Int32, []int{m.columns}, packed.order...)
	}
	w := g.byRows(s.fromWords(g, m.scope, inputs, m.parts[0].first, m.parts[0].rows, m.columns, packed.group), s.real, s.real)
	if packed.order == nil {
		return w
	}
	if m.role == table || m.scope == embeddingModule {
		unsupported("%v is an embedding with reordered columns", packed.words)
	}
	return weight{multiply: func(scope, x string) string {
		return w.multiply(scope, g.node("ReorderColumns", scope, x, inputs[3]))
	}}
}
