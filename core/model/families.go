package model

import (
	"cmp"
	"math"
	"slices"
)

// A family maps one model_type's config onto the parts that graph.go builds.
type family struct {
	// gguf is the architecture's name in GGUF files. pairsAdjacent says that those reorder the rows of queries and keys,
	// so that RoPE turns neighbours.
	gguf          string
	pairsAdjacent bool
	// defaults holds what transformers assumes where a config is silent, if that differs from Llama's.
	defaults string
	// translate, if set, fills in Llama's keys from the family's own, and names gives its modules' names.
	translate func(c *config)
	names     *naming
	describe  func(c *config, a *architecture)
	// otherLayers is what layer_types may have beside full attention, if that isn't a sliding window.
	otherLayers string
	// partialRope says that transformers reads partial_rotary_factor even where RoPE isn't scaled.
	partialRope bool
}

const gemmaDefaults = `"head_dim": 256, "tie_word_embeddings": true, "hidden_act": "gelu_pytorch_tanh"`

var families = map[string]family{
	"llama":   {gguf: "llama", pairsAdjacent: true, describe: llama},
	"mistral": {defaults: `"sliding_window": 4096, "num_key_value_heads": 8`, describe: windowed},
	"qwen2": {gguf: "qwen2", defaults: `"sliding_window": 4096`, describe: func(c *config, a *architecture) {
		qwen(c, a)
		a.qkvBias, a.outputBias = true, false
	}},
	"qwen3": {gguf: "qwen3", defaults: `"head_dim": 128, "sliding_window": 4096`, describe: func(c *config, a *architecture) {
		qwen(c, a)
		a.headNorms = true
	}},
	"gemma": {gguf: "gemma", defaults: gemmaDefaults, describe: gemma},
	"gemma2": {
		gguf: "gemma2", describe: gemma2,
		defaults: gemmaDefaults + `, "query_pre_attn_scalar": 256, "sliding_window": 4096, "sliding_window_pattern": 2,
			"attn_logit_softcapping": 50, "final_logit_softcapping": 30`,
	},
	"gemma3_text": {
		gguf: "gemma3", describe: gemma3,
		defaults: gemmaDefaults + `, "query_pre_attn_scalar": 256, "sliding_window": 4096, "sliding_window_pattern": 6,
			"num_attention_heads": 8, "num_key_value_heads": 4, "vocab_size": 262208, "max_position_embeddings": 131072,
			"rope_theta": 1e6, "rope_local_base_freq": 1e4`,
	},
	"phi3": {gguf: "phi3", partialRope: true, defaults: `"rms_norm_eps": 1e-5`, describe: func(c *config, a *architecture) {
		windowed(c, a)
		a.storedStacked = true
	}},
	"smollm3": {
		gguf: "smollm3", pairsAdjacent: true, describe: smolLM3,
		defaults: `"tie_word_embeddings": true, "rope_theta": 2e6, "no_rope_layer_interval": 4`,
	},
	"granite": {gguf: "granite", pairsAdjacent: true, describe: func(c *config, a *architecture) {
		llama(c, a)
		a.embeddingScale, a.residualScale = cmp.Or(c.EmbeddingMultiplier, 1), cmp.Or(c.ResidualMultiplier, 1)
		a.attentionScale, a.logitScale = cmp.Or(c.AttentionMultiplier, 1), 1/cmp.Or(c.LogitsScaling, 1)
	}},
	"gpt2": {
		gguf: "gpt2", translate: translateGPT2, names: gpt2Names, describe: gpt2,
		defaults: `"tie_word_embeddings": true, "layer_norm_epsilon": 1e-5, "activation_function": "gelu_new", "scale_attn_weights": true`,
	},
	"mixtral": {
		pairsAdjacent: true, names: mixtralNames, describe: mixtral,
		defaults: `"num_key_value_heads": 8, "rms_norm_eps": 1e-5, "rope_theta": 1e6, "num_experts_per_tok": 2`,
	},
	"qwen3_moe": {
		gguf: "qwen3moe", describe: qwen3MoE,
		defaults: `"num_key_value_heads": 4, "sliding_window": 4096, "moe_intermediate_size": 768, "num_experts_per_tok": 8`,
	},
	"gpt_oss": {
		gguf: "gpt-oss", translate: translateGPTOSS, names: gptOSSNames, describe: gptOSS,
		defaults: `"head_dim": 64, "num_key_value_heads": 8, "rms_norm_eps": 1e-5, "rope_theta": 150000, "sliding_window": 128,
			"attention_bias": true, "num_experts_per_tok": 4, "swiglu_limit": 7, "swiglu_alpha": 1.702`,
	},
	"lfm2": {
		gguf: "lfm2", translate: translateLFM2, names: lfm2Names, describe: lfm2, otherLayers: convLayer,
		defaults: `"num_key_value_heads": 8, "norm_eps": 1e-5, "rope_theta": 1e6, "tie_word_embeddings": true, "conv_L_cache": 3,
			"block_auto_adjust_ff_dim": true, "block_ffn_dim_multiplier": 1, "block_multiple_of": 256`,
	},
	"qwen3_5_text": {
		gguf: "qwen35", describe: qwen35, otherLayers: linearLayer, partialRope: true,
		defaults: `"head_dim": 256, "num_key_value_heads": 4, "partial_rotary_factor": 0.25, "attn_output_gate": true,
			"full_attention_interval": 4, "linear_conv_kernel_dim": 4, "linear_num_key_heads": 16, "linear_num_value_heads": 32,
			"linear_key_head_dim": 128, "linear_value_head_dim": 128`,
	},
}

var gpt2Names = &naming{"h.", map[string]string{
	"model.embed_tokens": "wte", "model.embed_positions": "wpe", "model.norm": "ln_f", "lm_head": "lm_head",
	"input_layernorm": "ln_1", "self_attn.qkv_proj": "attn.c_attn", "self_attn.o_proj": "attn.c_proj",
	"post_attention_layernorm": "ln_2", "mlp.up_proj": "mlp.c_fc", "mlp.down_proj": "mlp.c_proj",
}}

func translateGPT2(c *config) {
	c.Layers, c.Hidden, c.Heads, c.Context = c.gpt2Keys.Layers, c.gpt2Keys.Hidden, c.gpt2Keys.Heads, c.gpt2Keys.Context
	c.MLP, c.Epsilon = cmp.Or(c.gpt2Keys.MLP, 4*c.Hidden), c.gpt2Keys.Epsilon
	c.KVHeads, c.HeadSize = nil, 0
}

func gpt2(c *config, a *architecture) {
	if !c.Scaled || c.ScaledByLayer {
		unsupported("scale_attn_weights must be true, and scale_attn_by_inverse_layer_idx false")
	}
	a.activation, a.activationKey = c.gpt2Keys.Activation, "activation_function"
	a.centredNorms, a.learnedPositions, a.ungated = true, true, true
	a.qkvBias, a.outputBias, a.mlpBias, a.storedStacked, a.storedByColumns = true, true, true, true, true
	clear(a.byLayer)
}

func llama(c *config, a *architecture) {
	a.qkvBias, a.outputBias, a.mlpBias = c.AttentionBias, c.AttentionBias, c.MLPBias
}

func windowed(c *config, a *architecture) { c.slide(a, everyLayer) }

func qwen(c *config, a *architecture) {
	const usualFullLayers = 28
	a.qkvBias, a.outputBias = c.AttentionBias, c.AttentionBias
	if c.UseSlidingWindow {
		c.slide(a, func(layer int) bool { return layer >= valueOr(c.MaxWindowLayers, usualFullLayers) })
	}
}

func gemma(c *config, a *architecture) {
	a.qkvBias, a.outputBias = c.AttentionBias, c.AttentionBias
	a.gainOffset, a.embeddingScale = 1, math.Sqrt(float64(a.hidden))
	if c.HiddenActivation != "" {
		a.activation, a.activationKey = c.HiddenActivation, "hidden_activation"
	}
	if a.activation == "gelu" { // The first configs say that, and mean the approximation.
		a.activation = tanhGELU
	}
}

func gemma2(c *config, a *architecture) {
	gemma(c, a)
	a.postNorms, a.attentionScale = true, 1/math.Sqrt(c.QueryScalar)
	a.attentionCap, a.logitCap = valueOr(c.AttentionCap, 0), valueOr(c.LogitCap, 0)
	c.slide(a, func(layer int) bool { return (layer+1)%max(c.SlidingPattern, 1) != 0 })
}

func gemma3(c *config, a *architecture) {
	gemma2(c, a)
	a.outgrowsHalf = true
	a.headNorms, a.attentionCap = true, 0 // transformers doesn't read attn_logit_softcapping here.
	local := c.rope(c.RopeParameters.Sliding, nil, c.LocalRopeTheta, a)
	for i := range a.byLayer {
		if a.byLayer[i].window > 0 {
			a.byLayer[i].rope = local
		}
	}
}

func smolLM3(c *config, a *architecture) {
	llama(c, a)
	if c.UseSlidingWindow {
		unsupported("use_sliding_window is set, which isn't supported for smollm3")
	}
	for i := range a.byLayer {
		skips := (i+1)%max(c.NoRopeInterval, 1) == 0
		if i < len(c.RopeLayers) {
			skips = c.RopeLayers[i] == 0
		}
		if skips {
			a.byLayer[i].rope = nil
		}
	}
}

// slide gives a window to the layers that layer_types names, or without that list, to those that slides picks.
func (c *config) slide(a *architecture, slides func(layer int) bool) {
	if c.LayerTypes != nil {
		slides = func(layer int) bool { return c.LayerTypes[layer] == slidingLayer }
	}
	for i := range a.byLayer {
		if slides(i) {
			a.byLayer[i].window = max(valueOr(c.SlidingWindow, 0), 0)
		}
	}
}

func valueOr[T any](given *T, otherwise T) T {
	if given == nil {
		return otherwise
	}
	return *given
}

func ggufArchitectures() (names []string) {
	for _, f := range families {
		if f.gguf != "" {
			names = append(names, f.gguf)
		}
	}
	slices.Sort(names)
	return names
}
