package model

import (
	"cmp"
	"encoding/json"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
)

// These limits are far above real models. They bound what a small config can cost.
const (
	maxLayers = 1 << 10
	maxSize   = 1 << 24
	// maxElements is what a kernel can address.
	maxElements = math.MaxInt32
	// maxAngles bounds the context times the head size.
	maxAngles = 1 << 28
)

// An architecture says which parts a decoder has, and their sizes.
type architecture struct {
	family                                                             string
	layers, hidden, mlp, heads, kvHeads, headSize, vocabulary, context int
	epsilon                                                            float64
	activation, activationKey                                          string
	byLayer                                                            []layer

	tied, qkvBias, outputBias, mlpBias bool
	// headNorms normalises each query and key, and postNorms each block's result.
	headNorms, postNorms bool
	// outgrowsHalf says that postNorms take the residual stream past the range of float16.
	outgrowsHalf bool
	// centredNorms take the mean away and add a bias. learnedPositions adds an embedding of each token's position.
	centredNorms, learnedPositions bool
	// ungated says that the feed-forward block has only an up projection before its activation.
	ungated bool
	// sinks gives each head a score that competes with its keys'. gatedAttention has a gate after each head's queries.
	sinks, gatedAttention bool
	mixture               mixture
	recurrence
	// gainOffset is added to the norms' stored gains.
	gainOffset float32
	// storedStacked says that Q, K and V are one tensor, and so are the gate and up projections.
	storedStacked bool
	// storedByColumns says that the projections are stored transposed.
	storedByColumns bool
	// pairsAdjacent says that RoPE turns neighbours, and not the two halves of a head.
	pairsAdjacent bool

	embeddingScale, attentionScale, residualScale, logitScale float64
	// Scores and logits are softly limited to these, unless they are 0.
	attentionCap, logitCap float64
}

// A layer sees everything if its window is 0, and has no positions if its rope is nil.
type layer struct {
	window int
	rope   *rope
	mixer  mixer
	// routed gives it experts.
	routed bool
}

const (
	tanhGELU                = "gelu_pytorch_tanh"
	fullLayer, slidingLayer = "full_attention", "sliding_attention"
	convLayer, linearLayer  = "conv", "linear_attention"
)

// config is transformers' config.json. A pointer is for a key whose null differs from its absence.
type config struct {
	Layers     int     `json:"num_hidden_layers"`
	Hidden     int     `json:"hidden_size"`
	MLP        int     `json:"intermediate_size"`
	Heads      int     `json:"num_attention_heads"`
	KVHeads    *int    `json:"num_key_value_heads"`
	HeadSize   int     `json:"head_dim"`
	Vocabulary int     `json:"vocab_size"`
	Context    int     `json:"max_position_embeddings"`
	Epsilon    float64 `json:"rms_norm_eps"`
	Activation string  `json:"hidden_act"`
	Tied       bool    `json:"tie_word_embeddings"`

	AttentionBias bool  `json:"attention_bias"`
	MLPBias       bool  `json:"mlp_bias"`
	Bidirectional bool  `json:"use_bidirectional_attention"`
	Causal        *bool `json:"is_causal"`

	RopeTheta      float64    `json:"rope_theta"`
	RopeScaling    *ropeKeys  `json:"rope_scaling"`
	RopeParameters ropeByKind `json:"rope_parameters"`
	RotaryShare    float64    `json:"partial_rotary_factor"`
	TrainedContext int        `json:"original_max_position_embeddings"`
	LocalRopeTheta float64    `json:"rope_local_base_freq"`
	RopeLayers     []int      `json:"no_rope_layers"`
	NoRopeInterval int        `json:"no_rope_layer_interval"`

	SlidingWindow    *int     `json:"sliding_window"`
	UseSlidingWindow bool     `json:"use_sliding_window"`
	MaxWindowLayers  *int     `json:"max_window_layers"`
	SlidingPattern   int      `json:"sliding_window_pattern"`
	LayerTypes       []string `json:"layer_types"`

	HiddenActivation    string   `json:"hidden_activation"`
	QueryScalar         float64  `json:"query_pre_attn_scalar"`
	AttentionCap        *float64 `json:"attn_logit_softcapping"`
	LogitCap            *float64 `json:"final_logit_softcapping"`
	EmbeddingMultiplier float64  `json:"embedding_multiplier"`
	AttentionMultiplier float64  `json:"attention_multiplier"`
	ResidualMultiplier  float64  `json:"residual_multiplier"`
	LogitsScaling       float64  `json:"logits_scaling"`

	gpt2Keys
	expertKeys
	hybridKeys

	// turnsWholeHeads makes RoPE that isn't scaled pass over partial_rotary_factor.
	turnsWholeHeads bool
}

// gpt2Keys are those of that family's config.
type gpt2Keys struct {
	Layers        int     `json:"n_layer"`
	Hidden        int     `json:"n_embd"`
	MLP           int     `json:"n_inner"`
	Heads         int     `json:"n_head"`
	Context       int     `json:"n_positions"`
	Epsilon       float64 `json:"layer_norm_epsilon"`
	Activation    string  `json:"activation_function"`
	Scaled        bool    `json:"scale_attn_weights"`
	ScaledByLayer bool    `json:"scale_attn_by_inverse_layer_idx"`
}

func (f family) config() *config {
	c := &config{Epsilon: 1e-6, Activation: "silu", RopeTheta: 1e4}
	parseJSON("defaults", []byte("{"+f.defaults+"}"), c)
	return c
}

func (m *Model) readArchitecture() *architecture {
	file := filepath.Join(m.Dir, configFile)
	if m.small[configFile] == nil {
		status.Throw(status.NoSuchFile, "%s: no such file; a checkpoint needs it beside its weights", file)
	}
	var outer struct {
		Type    string          `json:"model_type"`
		Text    json.RawMessage `json:"text_config"`
		Tied    *bool           `json:"tie_word_embeddings"`
		Classes []string        `json:"architectures"`
	}
	m.parse(configFile, &outer)
	text := m.small[configFile]
	if outer.Type == "gemma3" || outer.Type == "qwen3_5" {
		outer.Type, text = outer.Type+"_text", outer.Text
	}
	f, known := families[outer.Type]
	if !known {
		unsupported("%s: model_type is %q, and the supported families are %s; export the model to ONNX with another tool, "+
			"or choose a repository that has ONNX files", file, outer.Type, strings.Join(slices.Sorted(maps.Keys(families)), ", "))
	}
	for _, class := range outer.Classes {
		if strings.HasSuffix(class, "Classification") || strings.HasSuffix(class, "QuestionAnswering") || strings.Contains(class, "Bidirectional") {
			unsupported("%s: architectures has %s, which doesn't generate text", file, class)
		}
	}
	c := f.config()
	c.turnsWholeHeads = !f.partialRope
	parseJSON(file, text, c)
	if outer.Tied != nil && outer.Type == "qwen3_5_text" {
		c.Tied = *outer.Tied
	}
	packing := m.readPacking()
	defer onnx.Locate(func() string { return file })
	if f.translate != nil {
		f.translate(c)
	}
	a := c.architecture(outer.Type)
	a.mixture.mxfp4 = packing.layout == "mxfp4"
	if a.mixture.mxfp4 && (!a.mixture.takeTurns || a.hidden%blockLength != 0 || a.mixture.width%blockLength != 0) {
		unsupported("quantization_config has the quant_method mxfp4, which is supported only for gpt_oss's experts, in blocks of %d", blockLength)
	}
	return a
}

// architecture refuses any setting that the graph would get wrong.
func (c *config) architecture(family string) *architecture {
	a := &architecture{
		family: family, layers: size("num_hidden_layers", c.Layers, maxLayers), hidden: size("hidden_size", c.Hidden, maxSize),
		mlp: size("intermediate_size", c.MLP, maxSize), heads: size("num_attention_heads", c.Heads, maxSize),
		vocabulary: size("vocab_size", c.Vocabulary, maxSize), context: size("max_position_embeddings", c.Context, maxSize),
		epsilon: c.Epsilon, activation: c.Activation, activationKey: "hidden_act", tied: c.Tied,
		embeddingScale: 1, residualScale: 1, logitScale: 1,
	}
	a.kvHeads = size("num_key_value_heads", valueOr(c.KVHeads, a.heads), maxSize)
	a.headSize = size("head_dim", cmp.Or(c.HeadSize, a.hidden/a.heads), 1<<12)
	a.attentionScale = 1 / math.Sqrt(float64(a.headSize))
	unknownType := slices.IndexFunc(c.LayerTypes, func(kind string) bool {
		return kind != fullLayer && kind != cmp.Or(families[family].otherLayers, slidingLayer)
	})
	switch {
	case a.heads%a.kvHeads != 0:
		invalid("num_key_value_heads %d must divide num_attention_heads %d", a.kvHeads, a.heads)
	case max(a.vocabulary, 2*a.mlp, (a.heads+2*a.kvHeads)*a.headSize) > maxElements/a.hidden:
		unsupported("with a hidden_size of %d, a matrix would pass the limit of %d elements", a.hidden, maxElements)
	case a.context*a.headSize > maxAngles:
		unsupported("max_position_embeddings is %d, and times head_dim it passes the limit of 2^28", a.context)
	case c.LayerTypes != nil && len(c.LayerTypes) < a.layers:
		invalid("layer_types has %d entries for %d layers", len(c.LayerTypes), a.layers)
	case unknownType >= 0:
		unsupported("layer_types has %q, which isn't supported", c.LayerTypes[unknownType])
	case c.Bidirectional:
		unsupported("use_bidirectional_attention is set, and only causal attention is supported")
	case !valueOr(c.Causal, true):
		unsupported("is_causal is false, and only causal attention is supported")
	}
	global := c.rope(cmp.Or(c.RopeParameters.Full, &c.RopeParameters.ropeKeys), c.RopeScaling, c.RopeTheta, a)
	a.byLayer = slices.Repeat([]layer{{rope: global}}, a.layers)
	families[family].describe(c, a)
	if !slices.ContainsFunc(a.byLayer, func(l layer) bool { return l.mixer == attends }) {
		unsupported("layer_types has no %s, and at least one such layer is needed", fullLayer)
	}
	if !slices.Contains([]string{"silu", "swish", "gelu_new", tanhGELU}, a.activation) {
		unsupported("%s is %q, and only silu and %s are supported", a.activationKey, a.activation, tanhGELU)
	}
	return a
}

func size(key string, value, most int) int {
	if value <= 0 || value > most {
		invalid("%s is %d or missing, want 1 to %d", key, value, most)
	}
	return value
}
