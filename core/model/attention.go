package model

import (
	"fmt"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// queriesKeysAndValues returns the three, or all in the first, and any gate.
func (b *builder) queriesKeysAndValues(scope, x string) (qkv []string, gate string) {
	queries, keys := b.heads*b.headSize, b.kvHeads*b.headSize
	if b.gatedAttention {
		queries *= 2
	}
	matrices := b.projections(scope, ".qkv_proj", []string{".q_proj", ".k_proj", ".v_proj"}, queries, keys, keys)
	matrices[2].role = values
	if !b.headNorms && b.stacks(projection, values) {
		parts := []part{matrices[0].parts[0], matrices[1].parts[0], matrices[2].parts[0]}
		return []string{b.linear(matrix{scope: scope + ".qkv_proj", parts: parts, columns: b.hidden}, x, b.qkvBias), "", ""}, ""
	}
	qkv = make([]string, len(matrices))
	for i, m := range matrices {
		heads := rowsOf(m.parts) / b.headSize
		qkv[i] = b.linear(m, x, b.qkvBias)
		if i == 0 && b.gatedAttention {
			halves := b.split(m.scope, b.reshape(m.scope, qkv[i], 0, 0, b.heads, 2*b.headSize), b.headSize, b.headSize)
			qkv[i], gate, heads = halves[0], b.reshape(m.scope+"/gate", halves[1], 0, 0, b.heads*b.headSize), b.heads
		}
		if b.headNorms && m.role != values {
			norm := scope + []string{".q_norm", ".k_norm", ""}[i]
			byHead := b.reshape(norm+"/split", qkv[i], 0, 0, heads, b.headSize)
			qkv[i] = b.reshape(norm+"/join", b.rmsNorm(norm, byHead, b.gain(norm, b.headSize, 1), b.epsilon), 0, 0, heads*b.headSize)
		}
	}
	return qkv, gate
}

func (b *builder) rotaryTables(r *rope) []string {
	if r != nil && b.tables[r] == nil {
		suffix := ""
		if len(b.tables) > 0 {
			suffix = fmt.Sprint("_", len(b.tables))
		}
		if r.longer == nil {
			b.tables[r] = b.addTables(r, suffix, b.context)
		} else {
			b.tables[r] = b.tablesByLength(r, suffix)
		}
	}
	return b.tables[r]
}

func (b *builder) addTables(r *rope, suffix string, positions int) []string {
	cosines, sines := r.tables(positions)
	shape := []int{positions, len(r.frequencies)}
	return []string{b.floats("cos_cache"+suffix, cosines, shape...), b.floats("sin_cache"+suffix, sines, shape...)}
}

// tablesByLength chooses as onnxruntime-genai's exports do, which is a test that the generator knows.
func (b *builder) tablesByLength(r *rope, suffix string) []string {
	scope := "rope" + suffix
	branch := func(name string, tables []string) *onnx.Attribute {
		g := nodes{&onnx.Graph{Name: scope + name, Captures: tables}}
		for _, table := range tables {
			g.Outputs = append(g.Outputs, declared(g.node("Identity", table, table), b.real, "positions", len(r.frequencies)))
		}
		return &onnx.Attribute{Name: name, Kind: onnx.KindGraph, Graph: g.Graph}
	}
	isLong := b.node("Greater", scope, b.lengths[1], b.constant(scope, tensor.Of(tensor.Int32, nil, r.trained)))
	b.node("If", scope, isLong, branch("then_branch", b.addTables(r.longer, suffix+"_long", b.context)),
		branch("else_branch", b.addTables(r, suffix+"_short", r.trained)))
	b.name(scope+"/cos", scope+"/sin")
	return b.Nodes[len(b.Nodes)-1].Outputs
}

func (b *builder) attention(scope string, index int, x string) string {
	layer := b.byLayer[index]
	qkv, gate := b.queriesKeysAndValues(scope, x)
	arguments := []any{
		qkv, cacheNames("past_key_values", index), b.lengths, b.rotaryTables(layer.rope),
		integer("num_heads", b.heads), integer("kv_num_heads", b.kvHeads), number("scale", b.attentionScale),
		number("softcap", b.attentionCap), flag("do_rotary", layer.rope != nil), flag("rotary_interleaved", b.pairsAdjacent),
	}
	if sinks := scope + ".sinks"; b.sinks {
		arguments = append(arguments, "", "", b.floats(sinks, b.array(sinks, b.heads), b.heads))
	}
	if layer.window > 0 && layer.window < b.context {
		arguments = append(arguments, integer("local_window_size", layer.window))
	}
	attended := b.node("GroupQueryAttention", scope, arguments...)
	b.name(append([]string{attended}, cacheNames("present", index)...)...)
	if gate != "" {
		attended = b.node("Mul", scope, attended, b.node("Sigmoid", scope, gate))
	}
	return b.output(scope+".o_proj", attended, b.heads*b.headSize, b.outputBias)
}
