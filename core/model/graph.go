package model

import (
	"fmt"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A role says what a matrix is for, which decides how many bits it deserves.
type role int

const (
	projection role = iota
	values
	// routes scores the experts. A small change in it can choose others.
	routes
	// A table is only looked up in. A head gives the logits, and may be the table too.
	table
	head
)

const embeddingModule, headModule = "model.embed_tokens", "lm_head"

// A matrix is the parts that one product multiplies, stacked.
type matrix struct {
	scope   string
	parts   []part
	columns int
	role    role
	// input names what it multiplies.
	input string
	// stack is set if it is that of many experts.
	stack *stack
}

// A weight is a matrix that has been put in the graph.
type weight struct {
	multiply func(scope, x string) string
	lookUp   func(scope, ids string) string
}

// A store gives a graph its weights: in the model's own files, or converted.
type store interface {
	matrix(g nodes, m matrix) weight
	// stacks reports whether matrices of two roles may be one.
	stacks(a, b role) bool
	// experts takes the stacks of the gates with the up projections, and of the down projections.
	experts(g nodes, stacks [2]stack, bias func(stack) string) expertWeights
	vector(name, suffix string, parts ...part) []float32
	array(name string, count int) []float32
}

// A builder puts a decoder together from its parts, in the operators that ONNX Runtime's own model builder uses.
type builder struct {
	nodes
	*architecture
	store
	// real is the type of the activations.
	real tensor.DType
	// observe, if set, is told the input of each projection.
	observe func(x string, width int)

	// shrink divides the residual stream. Only norms read that, and so no result changes.
	shrink  float64
	lengths []string
	tables  map[*rope][]string
}

// halfHeadroom brings Gemma 3's residual stream within float16, in which ONNX Runtime keeps it. A power of two is exact.
const halfHeadroom = 64

// build gives model its graph.
func (b *builder) build(model *onnx.Model) {
	b.Graph, b.tables = &onnx.Graph{Name: b.family, Initializers: map[string]*tensor.Tensor{}}, map[*rope][]string{}
	model.Graph, model.Producer, model.Opsets = b.Graph, "ort_cl", map[string]int{"": 21, contribDomain: 1}
	b.shrink = 1
	if b.outgrowsHalf && b.real == tensor.Float16 {
		b.shrink, model.Metadata["ort_cl.residual_divisor"] = halfHeadroom, fmt.Sprint(halfHeadroom)
	}
	b.declare()
	b.measureMask()

	vocabulary := func(scope string, r role) weight {
		return b.matrix(b.nodes, matrix{scope: scope, parts: []part{whole(scope, b.vocabulary)}, columns: b.hidden, role: r})
	}
	var first, last weight
	if b.tied {
		first = vocabulary(embeddingModule, head)
		last = first
	} else {
		first, last = vocabulary(embeddingModule, table), vocabulary(headModule, head)
	}
	residual, update := b.scaled(embeddingModule, first.lookUp(embeddingModule, "input_ids"), b.embeddingScale/b.shrink), ""
	if b.learnedPositions {
		const scope = "model.embed_positions"
		positions := b.matrix(b.nodes, matrix{scope: scope, parts: []part{whole(scope, b.context)}, columns: b.hidden, role: table})
		residual = b.node("Add", scope, residual, positions.lookUp(scope, "position_ids"))
	}
	for i := range b.layers {
		scope, beforeMLP := fmt.Sprint("model.layers.", i), ".post_attention_layernorm"
		if b.postNorms {
			beforeMLP = ".pre_feedforward_layernorm"
		}
		x := b.addAndNormalise(scope+".input_layernorm", &residual, update)
		update = b.finishBlock(scope+".post_attention_layernorm", b.mix(scope, i, x))
		x = b.addAndNormalise(scope+beforeMLP, &residual, update)
		feedForward := b.feedForward
		if b.byLayer[i].routed {
			feedForward = b.mixExperts
		}
		update = b.finishBlock(scope+".post_feedforward_layernorm", feedForward(scope+".mlp", x))
	}
	x := b.addAndNormalise("model.norm", &residual, update)
	b.name(x)
	logits := b.scaled("lm_head", last.multiply("lm_head", x), b.logitScale)
	if b.logitCap > 0 {
		b.scaled("lm_head/widen", b.node("Tanh", "lm_head", b.scaled("lm_head/narrow", logits, 1/b.logitCap)), b.logitCap)
	}
	b.name("logits")
}

func (b *builder) mix(scope string, layer int, x string) string {
	switch b.byLayer[layer].mixer {
	case convolves:
		return b.shortConvolution(scope+".conv", layer, x)
	case recalls:
		return b.gatedDeltaNet(scope+".linear_attn", layer, x)
	}
	return b.attention(scope+".self_attn", layer, x)
}

const batchSize = "batch_size"

func cacheNames(prefix string, layer int) []string {
	return []string{fmt.Sprintf("%s.%d.key", prefix, layer), fmt.Sprintf("%s.%d.value", prefix, layer)}
}

func (b *builder) declare() {
	const batch, length, past, total = batchSize, "sequence_length", "past_sequence_length", "total_sequence_length"
	b.Inputs = []onnx.ValueInfo{declared("input_ids", tensor.Int64, batch, length), declared("attention_mask", tensor.Int64, batch, total)}
	if b.learnedPositions {
		b.Inputs = append(b.Inputs, declared("position_ids", tensor.Int64, batch, length))
	}
	b.Outputs = []onnx.ValueInfo{declared("logits", b.real, batch, length, b.vocabulary)}
	for layer := range b.layers {
		if b.byLayer[layer].mixer != attends {
			continue
		}
		for i, name := range cacheNames("past_key_values", layer) {
			b.Inputs = append(b.Inputs, declared(name, b.real, batch, b.kvHeads, past, b.headSize))
			b.Outputs = append(b.Outputs, declared(cacheNames("present", layer)[i], b.real, batch, b.kvHeads, total, b.headSize))
		}
	}
}

// measureMask finds each row's last position and the mask's width, which GroupQueryAttention takes in its place.
func (b *builder) measureMask() {
	ones, one := b.integers("ones", 1), b.constant("one", tensor.Of(tensor.Int64, nil, 1))
	last := b.node("Sub", "last_position", b.node("ReduceSum", "last_position", "attention_mask", ones, integer("keepdims", 0)), ones)
	width := b.node("Gather", "width", b.node("Shape", "width", "attention_mask"), one, integer("axis", 0))
	b.lengths = []string{b.cast("last_position", last, tensor.Int32), b.cast("width", width, tensor.Int32)}
}

// floats adds an initialiser of the activations' type.
func (b *builder) floats(name string, elements []float32, shape ...int) string {
	t := tensor.New(b.real, shape...)
	if !encodeFloats(b.real, elements, t.Data, 1) {
		notFinite(name, b.real)
	}
	b.Initializers[name] = t
	return name
}

func notFinite(name string, t tensor.DType) {
	if t == tensor.Float16 {
		invalid("%s has weights that are not finite in float16; use the precision bf16 or fp32", name)
	}
	invalid("%s has weights that are not finite", name)
}

func (b *builder) scaled(scope, x string, factor float64) string {
	if factor == 1 {
		return x
	}
	return b.node("Mul", scope, x, b.constant(scope+"/factor", tensor.Of(b.real, nil, factor)))
}

func (b *builder) gain(scope string, length int, divisor float64) string {
	gains := b.vector(scope+".weight", ".weight", whole(scope, length))
	for i := range gains {
		gains[i] = (gains[i] + b.gainOffset) / float32(divisor)
	}
	return b.floats(scope+".weight", gains, length)
}

func (b *builder) rmsNorm(scope, x, gain string, epsilon float64) string {
	return b.node("SimplifiedLayerNormalization", scope, x, gain, number("epsilon", epsilon), integer("axis", -1), integer("stash_type", 1))
}

// addAndNormalise adds update, if there is one, to the residual stream, and returns the stream normalised.
func (b *builder) addAndNormalise(scope string, residual *string, update string) string {
	gain, epsilon := b.gain(scope, b.hidden, 1), b.epsilon/(b.shrink*b.shrink)
	switch {
	case b.centredNorms:
		if update != "" {
			*residual = b.node("Add", scope, *residual, update)
		}
		bias := b.floats(scope+".bias", b.vector(scope+".bias", ".bias", whole(scope, b.hidden)), b.hidden)
		return b.node("LayerNormalization", scope, *residual, gain, bias, number("epsilon", epsilon))
	case update == "":
		return b.rmsNorm(scope, *residual, gain, epsilon)
	}
	x := b.node("SkipSimplifiedLayerNormalization", scope, *residual, update, gain, number("epsilon", epsilon))
	*residual = scope + "/sum"
	b.name(x, "", "", *residual)
	return x
}

func (b *builder) finishBlock(scope, update string) string {
	if b.postNorms {
		update = b.rmsNorm(scope, update, b.gain(scope, b.hidden, b.shrink), b.epsilon)
	}
	return b.scaled(scope, update, b.residualScale)
}

// linear multiplies x by a matrix, and adds its bias.
func (b *builder) linear(m matrix, x string, bias bool) string {
	m.input = x
	if b.observe != nil {
		b.observe(x, m.columns)
	}
	y := b.matrix(b.nodes, m).multiply(m.scope, x)
	if !bias {
		return y
	}
	return b.node("Add", m.scope, y, b.floats(m.scope+".bias", b.vector(m.scope+".bias", ".bias", m.parts...), rowsOf(m.parts)))
}

// projections returns matrices with one input. Some families store them as a module named stacked.
func (b *builder) projections(scope, stacked string, names []string, rows ...int) []matrix {
	matrices, total := make([]matrix, len(names)), 0
	for i, name := range names {
		matrices[i] = matrix{scope: scope + name, parts: []part{whole(scope+name, rows[i])}, columns: b.hidden}
		if b.storedStacked {
			matrices[i].parts[0] = part{scope + stacked, total, rows[i], 0}
		}
		total += rows[i]
	}
	for i := 0; b.storedStacked && i < len(names); i++ {
		matrices[i].parts[0].total = total
	}
	return matrices
}

// project multiplies the residual stream, once it is normalised, by a module.
func (b *builder) project(scope, x string, rows int, r role, bias bool) string {
	return b.linear(matrix{scope: scope, parts: []part{whole(scope, rows)}, columns: b.hidden, role: r}, x, bias)
}

func (b *builder) output(scope, x string, columns int, bias bool) string {
	return b.linear(matrix{scope: scope, parts: []part{whole(scope, b.hidden)}, columns: columns}, x, bias)
}

func (b *builder) activate(scope, x string) string {
	if b.activation == "silu" || b.activation == "swish" {
		return b.node("Mul", scope, x, b.node("Sigmoid", scope, x))
	}
	return b.node("FastGelu", scope, x)
}

func (b *builder) feedForward(scope, x string) string {
	if b.ungated {
		up := scope + ".up_proj"
		x = b.activate(scope+".act_fn", b.linear(matrix{scope: up, parts: []part{whole(up, b.mlp)}, columns: b.hidden}, x, b.mlpBias))
	} else {
		matrices := b.projections(scope, ".gate_up_proj", []string{".gate_proj", ".up_proj"}, b.mlp, b.mlp)
		gate, up := b.linear(matrices[0], x, b.mlpBias), b.linear(matrices[1], x, b.mlpBias)
		x = b.node("Mul", scope, b.activate(scope+".act_fn", gate), up)
	}
	return b.output(scope+".down_proj", x, b.mlp, b.mlpBias)
}
