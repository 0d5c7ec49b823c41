package model

import (
	"fmt"
	"slices"

	"github.com/ort-cl/ort_cl/core/tensor"
)

// A mixture describes feed-forward blocks that send each token to a few of many experts.
type mixture struct {
	count, chosen, width int
	// normalised makes the chosen experts' weights add up to 1. biased gives the router and the experts biases.
	normalised, biased bool
	// limit, unless it is 0, asks for gpt-oss's SwiGLU, whose inputs it bounds. alpha is its sigmoid's slope.
	limit, alpha float64
	// takeTurns says that a tensor with both has a gate's row and then an up projection's, and transposed that it is
	// [experts, columns, rows]. mxfp4 says that the matrices are stored in that format, in which they stay.
	takeTurns, transposed, mxfp4 bool
}

// The names of the experts' matrices.
const gateProjection, upProjection, bothProjections, downProjection = "gate_proj", "up_proj", "gate_up_proj", "down_proj"

// A stack is one matrix of every expert.
type stack struct {
	*mixture
	// scope is that of all the experts.
	scope, name   string
	rows, columns int
}

func (s stack) module() string { return s.scope + "." + s.name }

// matrix returns the stack as one matrix, in which gates and up projections take turns.
func (s stack) matrix() matrix {
	return matrix{scope: s.module(), parts: []part{whole(s.module(), s.count*s.rows)}, columns: s.columns, stack: &s}
}

// halves returns the gate and the up projection, of a stack that has both.
func (s stack) halves() [2]stack {
	return [2]stack{{s.mixture, s.scope, gateProjection, s.rows / 2, s.columns}, {s.mixture, s.scope, upProjection, s.rows / 2, s.columns}}
}

// expert returns one expert's matrix, where each is a module.
func (s stack) expert(number int) part {
	return whole(fmt.Sprintf("%s.%d.%s", s.scope, number, s.name), s.rows)
}

// An expertWeights is how a store gives the operator its weights: the inputs after the router's, and attributes.
type expertWeights struct {
	operator  string
	arguments []any
}

func (b *builder) mixExperts(scope, x string) string {
	e, name := &b.mixture, scope+".experts"
	scores := b.reshape(name, b.project(scope+".gate", x, e.count, routes, e.biased), -1, e.count)
	stacks := [2]stack{{e, name, bothProjections, 2 * e.width, b.hidden}, {e, name, downProjection, b.hidden, e.width}}
	w := b.experts(b.nodes, stacks, func(s stack) string {
		if !e.biased {
			return ""
		}
		return b.floats(s.module()+".bias", b.array(s.module()+".bias", e.count*s.rows), e.count, s.rows)
	})
	arguments := []any{x, scores, word("activation_type", "swiglu"), integer("k", e.chosen), flag("normalize_routing_weights", e.normalised)}
	if e.limit > 0 {
		arguments = append(arguments, number("activation_alpha", e.alpha), number("activation_beta", 1), number("swiglu_limit", e.limit))
	}
	return b.node(w.operator, name, append(arguments, w.arguments...)...)
}

// fused returns the tensor that has a stack's floats for every expert, or nil.
func (s *source) fused(of stack) *stored {
	if s.find(of.module()) == nil {
		return nil
	}
	t, shape := s.get(of.module()), []int{of.count, of.rows, of.columns}
	if of.transposed {
		slices.Reverse(shape[1:])
	}
	return t.want(t.isFloat(), "floats", shape...)
}

// mxfp4 returns a stack's codes and the exponents of their blocks.
func (s *source) mxfp4(of stack) (codes, scales *stored) {
	codes, scales = s.get(of.module()+"_blocks"), s.get(of.module()+"_scales")
	codes.want(codes.Type == tensor.Uint8 && of.columns%blockLength == 0, "U8", of.count, of.rows, of.columns/blockLength, blockLength/2)
	return codes, scales.want(scales.Type == tensor.Uint8, "U8", codes.Shape[:3]...)
}

func (s *inPlace) experts(g nodes, stacks [2]stack, bias func(stack) string) expertWeights {
	first, down := stacks[0], []string{s.stack(g, stacks[1]), bias(stacks[1])}
	if first.mxfp4 || s.fused(first) != nil {
		fusion := 2
		if first.takeTurns {
			fusion = 1
		}
		return expertWeights{"MoE", []any{s.stack(g, first), bias(first), down, integer("swiglu_fusion", fusion)}}
	}
	gate, up := first.halves()[0], first.halves()[1]
	return expertWeights{"MoE", []any{s.stack(g, gate), bias(gate), down, s.stack(g, up), bias(up)}}
}

// stack returns [experts, rows, columns].
func (s *inPlace) stack(g nodes, of stack) string {
	name, all := of.module(), whole(of.module(), of.count*of.rows)
	var w string
	switch fused := s.fused(of); {
	case of.mxfp4:
		codes, scales := s.mxfp4(of)
		w = g.node("DequantizeMXFP4", name, g.initialiser(codes.name, codes.Type, codes.Data, all.rows, of.columns/2),
			g.initialiser(scales.name, tensor.Float8E8M0, scales.Data, all.rows, of.columns/blockLength), integer("output_dtype", int(s.real)))
	case fused != nil:
		w = s.mapped(g, fused)
		if of.transposed {
			w = g.transpose(name, w, 0, 2, 1)
		}
		w = s.widened(g, name, g.reshape(name+"/rows", w, all.rows, of.columns), fused.Type)
	case s.find(name+".weight") != nil:
		t := s.get(name + ".weight")
		t.want(t.isFloat() || t.blocks != "", "weights", of.count, of.rows, of.columns)
		if t.blocks != "" {
			w = s.blocks(g, name, t.blocks, t.Data, all.rows, of.columns)
		} else {
			w = s.widened(g, name, g.reshape(name+"/rows", s.mapped(g, t), all.rows, of.columns), t.Type)
		}
	case s.packed(of.expert(0), of.columns) != nil:
		w = s.joinWords(g, of)
	default:
		w = s.joinFloats(g, of)
	}
	return g.reshape(name, w, of.count, of.rows, of.columns)
}

// joinFloats puts together experts that are each a module, which an adapter may change.
func (s *inPlace) joinFloats(g nodes, of stack) string {
	experts, each := make([]denseMatrix, of.count), make([]string, of.count)
	for i := range experts {
		experts[i] = s.dense(of.expert(i), of.columns)
		each[i] = s.mapped(g, experts[i].want(experts[i].Type == experts[0].Type, "floats like the first expert's,", of.rows, of.columns))
	}
	held := experts[0].Type
	if slices.ContainsFunc(experts, func(m denseMatrix) bool { return m.change != nil }) {
		for i, m := range experts {
			each[i] = s.merged(g, m.module, each[i], m)
		}
		held = s.weights
	}
	return s.widened(g, of.module(), g.node("Concat", of.module(), each, integer("axis", 0)), held)
}

// joinWords puts a quantised checkpoint's experts together as they are packed, and then reads them as one matrix.
func (s *inPlace) joinWords(g nodes, of stack) string {
	var planes [3][]string
	first := s.packed(of.expert(0), of.columns)
	for i := range of.count {
		m := s.packed(of.expert(i), of.columns)
		if m == nil || m.order != nil || (m.zeros == nil) != (first.zeros == nil) || m.scales.Type != first.scales.Type || m.scales.Len() != first.scales.Len() {
			unsupported("%s: %s isn't quantised as the first expert is, or has reordered columns (desc_act)", s.where, s.nameInFiles(of.expert(i).module+".weight"))
		}
		for plane, t := range []*stored{m.words, m.scales, m.zeros} {
			if t != nil {
				planes[plane] = append(planes[plane], g.initialiser(t.name, t.Type, t.Data, t.Shape...))
			}
		}
	}
	inputs := make([]string, len(planes))
	for i, plane := range planes {
		if plane != nil {
			inputs[i] = g.node("Concat", fmt.Sprint(of.module(), "/", i), plane, flag("axis", s.packing.layout != "compressed-tensors"))
		}
	}
	return s.fromWords(g, of.module(), inputs, 0, of.count*of.rows, of.columns, first.group)
}

func (s *converted) experts(g nodes, stacks [2]stack, bias func(stack) string) expertWeights {
	w, later := expertWeights{"QMoE", []any{integer("swiglu_fusion", 1)}}, []string{"", "", ""}
	q := s.quantiser(projection)
	switch {
	case stacks[0].mxfp4:
		w.arguments, later = append(w.arguments, word("quant_type", "fp4")), append(later, "", "", "", "")
	case q.bits > 0:
		w.arguments = append(w.arguments, integer("expert_weight_bits", q.bits), integer("weights_prepacked", 0))
	default:
		w.operator = "MoE"
	}
	for _, of := range stacks {
		var names []string
		switch m, name := of.matrix(), of.module(); {
		case of.mxfp4:
			names = []string{
				g.initialiser(name+"_blocks", tensor.Uint8, nil, of.count, of.columns, of.rows/2),
				g.initialiser(name+"_scales", tensor.Float8E8M0, nil, of.count, of.rows, of.columns/blockLength),
			}
			s.add(g, names, of.count, s.float4(of))
			g.Initializers[name+"_factors"] = tensor.Of(tensor.Float32, []int{of.count}, slices.Repeat([]float32{1}, of.count)...)
			later = append(later, name+"_factors")
		case q.bits > 0:
			names = s.codes(g, m, q, of.count, of.rows)
			g.Initializers[names[0]].Shape = []int{of.count, of.rows, of.columns * q.bits / 8}
			names, later = names[:2], append(later, names[2:]...)
		default:
			s.add(g, []string{g.initialiser(name+".weight", s.weights, nil, rowsOf(m.parts), of.columns)}, rowsOf(m.parts), s.floats(m, s.weights, false))
			names = []string{g.reshape(name, g.converting(name, name+".weight", s.weights, s.real), of.count, of.rows, of.columns)}
		}
		w.arguments = append(w.arguments, names, bias(of))
	}
	if w.operator == "QMoE" {
		w.arguments = append(w.arguments, later, integer("block_size", blockLength))
	}
	return w
}

// expertReader returns a function that fills values from a place in the stack's matrix.
func (f checkpointFiller) expertReader(of stack) func(row, column int, values []float32) {
	var experts []denseMatrix
	switch fused := f.fused(of); {
	case fused != nil:
		for i := range of.count {
			own := *fused
			own.Shape, own.Data = fused.Shape[1:], part{first: i, rows: 1, total: of.count}.rowsIn(fused)
			experts = append(experts, denseMatrix{stored: &own, part: whole("", of.rows), byColumns: of.transposed})
		}
	case of.name == bothProjections:
		halves := [2]func(row, column int, values []float32){f.expertReader(of.halves()[0]), f.expertReader(of.halves()[1])}
		return func(row, column int, values []float32) { halves[row%2](row/2, column, values) }
	default:
		for i := range of.count {
			experts = append(experts, f.dense(of.expert(i), of.columns))
		}
	}
	return func(row, column int, values []float32) {
		own := row % of.rows
		if of.name == bothProjections && !of.takeTurns {
			own = own/2 + own%2*of.rows/2
		}
		experts[row/of.rows].read(own, column, values)
	}
}

// float4 transposes the codes, as QMoE wants them.
func (f checkpointFiller) float4(of stack) func(first, count int, into [][]byte) {
	codes, scales := f.mxfp4(of)
	return func(first, count int, into [][]byte) {
		run, rowBytes, columnBytes := part{first: first, rows: count, total: of.count}, of.columns/2, of.rows/2
		copy(into[1], run.rowsIn(scales))
		from := run.rowsIn(codes)
		for pair := range count * columnBytes {
			to := into[0][pair/columnBytes*of.columns*columnBytes+pair%columnBytes:]
			for i, upper := range from[2*pair*rowBytes:][:rowBytes] {
				lower := from[(2*pair+1)*rowBytes+i]
				to[2*i*columnBytes], to[(2*i+1)*columnBytes] = upper&15|lower<<4, upper>>4|lower&0xf0
			}
		}
	}
}
