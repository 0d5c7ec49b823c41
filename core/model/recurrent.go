package model

import (
	"fmt"

	"github.com/ort-cl/ort_cl/core/tensor"
)

// A mixer is what lets a layer's tokens see earlier ones.
type mixer int

const (
	attends mixer = iota
	convolves
	// recalls is a gated delta net, after a convolution.
	recalls
)

// A recurrence describes the layers that keep a state of one size, in place of keys and values.
type recurrence struct {
	taps       int
	convBiased bool

	keyHeads, valueHeads, keySize, valueSize int
	// keysCycle gives value head i the key head i % keyHeads. Otherwise neighbours share one.
	keysCycle bool
}

// state declares a layer's past and present of one kind, and returns their names.
func (b *builder) state(layer int, kind string, t tensor.DType, dims ...any) (past, present string) {
	past, present, dims = fmt.Sprintf("past.%d.%s", layer, kind), fmt.Sprintf("present.%d.%s", layer, kind), append([]any{batchSize}, dims...)
	b.Inputs, b.Outputs = append(b.Inputs, declared(past, t, dims...)), append(b.Outputs, declared(present, t, dims...))
	return past, present
}

func (b *builder) convolve(scope string, layer int, x string, channels int, activation string) string {
	past, present := b.state(layer, "conv", b.real, channels, b.taps-1)
	weights, bias := b.floats(scope+".weight", b.array(scope+".weight", channels*b.taps), channels, 1, b.taps), ""
	if b.convBiased {
		bias = b.floats(scope+".bias", b.array(scope+".bias", channels), channels)
	}
	y := b.node("CausalConvWithState", scope, b.transpose(scope+"/in", x, 0, 2, 1), weights, bias, past, word("activation", activation))
	b.name(y, present)
	return b.transpose(scope+"/out", y, 0, 2, 1)
}

// shortConvolution is LFM2's, which has a gate before it and one after.
func (b *builder) shortConvolution(scope string, layer int, x string) string {
	parts := b.split(scope, b.project(scope+".in_proj", x, 3*b.hidden, projection, b.convBiased), b.hidden, b.hidden, b.hidden)
	y := b.convolve(scope+".conv", layer, b.node("Mul", scope+"/in", parts[0], parts[2]), b.hidden, "none")
	return b.output(scope+".out_proj", b.node("Mul", scope+"/out", parts[1], y), b.hidden, b.convBiased)
}

func (b *builder) gatedDeltaNet(scope string, layer int, x string) string {
	keys, width := b.keyHeads*b.keySize, b.valueHeads*b.valueSize
	mixed := b.convolve(scope+".conv1d", layer, b.project(scope+".in_proj_qkv", x, 2*keys+width, projection, false), 2*keys+width, "silu")
	qkv := b.split(scope, mixed, keys, keys, width)
	for i, name := range []string{scope + "/q", scope + "/k"} {
		qkv[i] = b.reshape(name, qkv[i], 0, 0, b.keyHeads, b.keySize)
		if b.keysCycle {
			qkv[i] = b.node("Tile", name, qkv[i], b.integers(name+"/times", 1, 1, b.valueHeads/b.keyHeads, 1))
		}
	}
	qkv[2] = b.reshape(scope+"/v", qkv[2], 0, 0, b.valueHeads, b.valueSize)
	forHeads := func(name string) string {
		b.Initializers[name] = tensor.Of(tensor.Float32, []int{b.valueHeads}, b.array(name, b.valueHeads)...)
		return name
	}
	past, present := b.state(layer, "recurrent", tensor.Float32, b.valueHeads, b.valueSize, b.keySize)
	decay, beta := b.project(scope+".in_proj_a", x, b.valueHeads, values, false), b.project(scope+".in_proj_b", x, b.valueHeads, values, false)
	y := b.node("GatedDeltaNet", scope, qkv, "", decay, beta, past, forHeads(scope+".A_log"), forHeads(scope+".dt_bias"),
		word("gate_activation", "softplus"), word("beta_activation", "sigmoid"), flag("qk_l2_norm", true))
	b.name(y, present)
	norm := scope + ".norm"
	gains := b.floats(norm+".weight", b.array(norm+".weight", b.valueSize), b.valueSize)
	gate := b.project(scope+".in_proj_z", x, width, projection, false)
	y = b.node("GatedRMSNorm", norm, b.reshape(norm, y, 0, 0, width), gains, gate, number("epsilon", b.epsilon))
	return b.output(scope+".out_proj", y, width, false)
}
