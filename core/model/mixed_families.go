package model

import (
	"cmp"
	"slices"
)

// expertKeys are those of the configs of mixtures of experts.
type expertKeys struct {
	Experts      *int    `json:"num_experts"`
	LocalExperts *int    `json:"num_local_experts"`
	Chosen       int     `json:"num_experts_per_tok"`
	ExpertWidth  int     `json:"moe_intermediate_size"`
	Normalised   bool    `json:"norm_topk_prob"`
	SparseStep   int     `json:"decoder_sparse_step"`
	DenseLayers  []int   `json:"mlp_only_layers"`
	SwiGLULimit  float64 `json:"swiglu_limit"`
	SwiGLUAlpha  float64 `json:"swiglu_alpha"`
}

// Real models have up to 512 experts, and choose 10.
const maxExperts, maxChosen = 1 << 10, 64

// route gives experts to the layers that routed picks. usual is how many a config has if it doesn't say.
func (c *config) route(a *architecture, usual, width int, routed func(layer int) bool) {
	e := &a.mixture
	e.count = size("num_local_experts", valueOr(cmp.Or(c.LocalExperts, c.Experts), usual), maxExperts)
	e.chosen, e.width = size("num_experts_per_tok", c.Chosen, min(e.count, maxChosen)), size("the experts' intermediate_size", width, maxSize)
	switch {
	case 2*e.width*e.count > maxElements/a.hidden:
		unsupported("with num_local_experts at %d, a layer's matrices would pass the limit of %d elements", e.count, maxElements)
	case a.activation != "silu" && a.activation != "swish":
		unsupported("hidden_act is %q, and only silu is supported for experts", a.activation)
	}
	for i := range a.byLayer {
		a.byLayer[i].routed = routed(i)
	}
}

func everyLayer(int) bool { return true }

var mixtralNames = renaming(map[string]string{
	"mlp.gate": "block_sparse_moe.gate", "mlp.experts.*.gate_proj": "block_sparse_moe.experts.*.w1",
	"mlp.experts.*.down_proj": "block_sparse_moe.experts.*.w2", "mlp.experts.*.up_proj": "block_sparse_moe.experts.*.w3",
})

func mixtral(c *config, a *architecture) {
	windowed(c, a)
	c.route(a, 8, a.mlp, everyLayer)
	a.mixture.normalised = true
}

func qwen3MoE(c *config, a *architecture) {
	a.qkvBias, a.outputBias, a.headNorms = c.AttentionBias, c.AttentionBias, true
	if c.UseSlidingWindow {
		windowed(c, a)
	}
	c.route(a, 128, c.ExpertWidth, func(layer int) bool {
		return !slices.Contains(c.DenseLayers, layer) && (layer+1)%max(c.SparseStep, 1) == 0
	})
	a.mixture.normalised = c.Normalised
}

var gptOSSNames = renaming(map[string]string{
	"mlp.gate": "mlp.router", "mlp.experts.gate_up_proj.bias": "mlp.experts.gate_up_proj_bias", "mlp.experts.down_proj.bias": "mlp.experts.down_proj_bias",
})

func translateGPTOSS(c *config) {
	if c.RopeScaling == nil && c.RopeParameters.Type == "" && c.RopeParameters.Theta == 0 {
		c.RopeScaling = &ropeKeys{Type: "yarn", Factor: 32, Trained: 4096, Truncate: new(bool)}
	}
}

func gptOSS(c *config, a *architecture) {
	a.qkvBias, a.outputBias, a.sinks = c.AttentionBias, c.AttentionBias, true
	c.slide(a, func(layer int) bool { return layer%2 == 0 })
	c.route(a, 128, a.mlp, everyLayer)
	if !(c.SwiGLULimit > 0) {
		invalid("swiglu_limit is %v, want a number above 0", c.SwiGLULimit)
	}
	e := &a.mixture
	e.normalised, e.biased, e.takeTurns, e.transposed = true, true, true, true
	e.limit, e.alpha = c.SwiGLULimit, c.SwiGLUAlpha
}

// hybridKeys are those of the configs of models with recurrent layers.
type hybridKeys struct {
	NormEpsilon     float64  `json:"norm_eps"`
	TiedEmbedding   *bool    `json:"tie_embedding"`
	BlockWidth      int      `json:"block_ff_dim"`
	AdjustsWidth    bool     `json:"block_auto_adjust_ff_dim"`
	WidthMultiplier *float64 `json:"block_ffn_dim_multiplier"`
	WidthUnit       int      `json:"block_multiple_of"`
	AttentionLayers []int    `json:"full_attn_idxs"`
	ShortTaps       int      `json:"conv_L_cache"`
	ConvBias        bool     `json:"conv_bias"`

	AttentionInterval int    `json:"full_attention_interval"`
	LinearTaps        int    `json:"linear_conv_kernel_dim"`
	KeyHeads          int    `json:"linear_num_key_heads"`
	ValueHeads        int    `json:"linear_num_value_heads"`
	KeySize           int    `json:"linear_key_head_dim"`
	ValueSize         int    `json:"linear_value_head_dim"`
	OutputGate        bool   `json:"attn_output_gate"`
	OutputGateType    string `json:"output_gate_type"`
}

// recur gives a mixer to the layers that layer_types doesn't call attention, or without that list, that full doesn't pick.
func (c *config) recur(a *architecture, m mixer, key string, taps int, full func(layer int) bool) {
	const mostTaps = 64
	a.taps = size(key, taps, mostTaps)
	if taps == 1 {
		unsupported("%s is 1, and a convolution needs at least 2 taps", key)
	}
	if c.LayerTypes != nil {
		full = func(layer int) bool { return c.LayerTypes[layer] == fullLayer }
	}
	for i := range a.byLayer {
		if !full(i) {
			a.byLayer[i] = layer{mixer: m}
		}
	}
}

var lfm2Names = renaming(map[string]string{
	"model.norm": "model.embedding_norm", "input_layernorm": "operator_norm", "post_attention_layernorm": "ffn_norm",
	"self_attn.o_proj": "self_attn.out_proj", "self_attn.q_norm": "self_attn.q_layernorm", "self_attn.k_norm": "self_attn.k_layernorm",
	"mlp.gate_proj": "feed_forward.w1", "mlp.down_proj": "feed_forward.w2", "mlp.up_proj": "feed_forward.w3",
})

func translateLFM2(c *config) {
	c.Epsilon, c.Tied, c.MLP = c.NormEpsilon, valueOr(c.TiedEmbedding, c.Tied), cmp.Or(c.BlockWidth, c.MLP)
	if !c.AdjustsWidth {
		return
	}
	c.MLP = 2 * size("block_ff_dim", c.MLP, maxSize) / 3
	if c.WidthMultiplier != nil {
		unit := size("block_multiple_of", c.WidthUnit, maxSize)
		c.MLP = (int(min(*c.WidthMultiplier*float64(c.MLP), 2*maxSize)) + unit - 1) / unit * unit
	}
}

func lfm2(c *config, a *architecture) {
	a.headNorms, a.convBiased, a.activation = true, c.ConvBias, "silu"
	c.recur(a, convolves, "conv_L_cache", c.ShortTaps, func(layer int) bool { return c.AttentionLayers == nil || slices.Contains(c.AttentionLayers, layer) })
}

func qwen35(c *config, a *architecture) {
	const mostHeads, largestHead = 1 << 10, 1 << 9
	a.qkvBias, a.outputBias, a.headNorms, a.gatedAttention, a.gainOffset = c.AttentionBias, c.AttentionBias, true, true, 1
	a.keyHeads, a.valueHeads = size("linear_num_key_heads", c.KeyHeads, mostHeads), size("linear_num_value_heads", c.ValueHeads, mostHeads)
	a.keySize, a.valueSize = size("linear_key_head_dim", c.KeySize, largestHead), size("linear_value_head_dim", c.ValueSize, largestHead)
	switch {
	case a.valueHeads%a.keyHeads != 0:
		invalid("linear_num_key_heads %d must divide linear_num_value_heads %d", a.keyHeads, a.valueHeads)
	case max(2*a.keyHeads*a.keySize+a.valueHeads*a.valueSize, 2*a.heads*a.headSize) > maxElements/a.hidden:
		unsupported("with a hidden_size of %d, a matrix would pass the limit of %d elements", a.hidden, maxElements)
	case !c.OutputGate:
		unsupported("attn_output_gate is false, which isn't supported")
	case !slices.Contains([]string{"", "silu", "swish"}, c.OutputGateType):
		unsupported("output_gate_type is %q, and only silu is supported", c.OutputGateType)
	case a.activation != "silu" && a.activation != "swish":
		unsupported("hidden_act is %q, and only silu is supported for gated delta nets", a.activation)
	}
	c.recur(a, recalls, "linear_conv_kernel_dim", c.LinearTaps, func(layer int) bool { return (layer+1)%max(c.AttentionInterval, 1) == 0 })
}
