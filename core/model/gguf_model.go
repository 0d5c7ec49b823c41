package model

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var ggufNames = &naming{"blk.", map[string]string{
	"model.embed_tokens": "token_embd", "model.embed_positions": "position_embd", "model.norm": "output_norm", "lm_head": "output",
	"input_layernorm": "attn_norm", "self_attn.qkv_proj": "attn_qkv", "self_attn.o_proj": "attn_output",
	"self_attn.q_proj": "attn_q", "self_attn.k_proj": "attn_k", "self_attn.v_proj": "attn_v",
	"self_attn.q_norm": "attn_q_norm", "self_attn.k_norm": "attn_k_norm",
	"post_attention_layernorm": "ffn_norm", "pre_feedforward_layernorm": "ffn_norm", "post_feedforward_layernorm": "post_ffw_norm",
	"mlp.gate_proj": "ffn_gate", "mlp.up_proj": "ffn_up", "mlp.gate_up_proj": "ffn_up", "mlp.down_proj": "ffn_down",

	"self_attn.sinks": "attn_sinks.weight", "mlp.gate": "ffn_gate_inp",
	"mlp.experts.gate_proj.weight": "ffn_gate_exps.weight", "mlp.experts.gate_proj.bias": "ffn_gate_exps.bias",
	"mlp.experts.up_proj.weight": "ffn_up_exps.weight", "mlp.experts.up_proj.bias": "ffn_up_exps.bias",
	"mlp.experts.down_proj.weight": "ffn_down_exps.weight", "mlp.experts.down_proj.bias": "ffn_down_exps.bias",

	"conv.in_proj": "shortconv.in_proj", "conv.conv": "shortconv.conv", "conv.out_proj": "shortconv.out_proj",
	"linear_attn.in_proj_qkv": "attn_qkv", "linear_attn.in_proj_z": "attn_gate", "linear_attn.in_proj_a": "ssm_alpha",
	"linear_attn.in_proj_b": "ssm_beta", "linear_attn.conv1d": "ssm_conv1d", "linear_attn.A_log": "ssm_a",
	"linear_attn.dt_bias": "ssm_dt.bias", "linear_attn.norm": "ssm_norm", "linear_attn.out_proj": "ssm_out",
}}

// otherGGUFNames are those that some architectures use in place of the usual ones.
var otherGGUFNames = &naming{"blk.", map[string]string{"post_attention_layernorm": "post_attention_norm", "model.norm": "token_embd_norm"}}

func (s *source) ggufName(name string) string {
	if other := otherGGUFNames.translate(name); s.tensors[other] != nil {
		return other
	}
	return ggufNames.translate(name)
}

// openGGUF takes everything from the file. A folder may hold many, so it reads the configs there only if asked to.
func (m *Model) openGGUF(readConfigs bool) {
	if part := splitName.FindStringSubmatch(m.Path); part != nil {
		m.Path = partName(m.Path, 1)
	}
	m.gguf = parseGGUF(m.Path, m.mapFile(m.Path))
	m.source = newSource(m.Path)
	for _, t := range slices.Concat(m.gguf.tensors, m.laterParts()) {
		m.source.add(t)
	}
	if m.quantises() {
		invalid("%s: a GGUF file's weights stay as they are; leave the precision out, or quantise the original checkpoint", m.Path)
	}
	if readConfigs {
		m.readCompanions()
		m.Settings = m.readSettings()
	}
	defer onnx.Locate(func() string { return m.Path })
	if want := m.gguf.integer("split.tensors.count", len(m.source.tensors)); want != len(m.source.tensors) {
		damaged("split.tensors.count is %d, but its parts have %d tensors", want, len(m.source.tensors))
	}
	m.arch = m.gguf.architecture(m.source)
	if m.small[generationFile] == nil {
		m.Settings = m.gguf.sampling()
	}
	m.Settings.HeadSize, m.Settings.ContextLength = m.arch.headSize, m.arch.context
	m.Settings.addEndTokens(m.gguf.endTokens(m.arch.vocabulary))
}

func partName(file string, number int) string {
	at := splitName.FindStringSubmatchIndex(file)
	return fmt.Sprintf("%s%05d%s", file[:at[2]], number, file[at[3]:])
}

func (m *Model) laterParts() (tensors []*stored) {
	count := m.gguf.integer("split.count", 1)
	if count > maxFiles || count > 1 && (!splitName.MatchString(m.Path) || m.gguf.integer("split.no", 0) != 0) {
		invalid("%s: split.count is %d; the parts, at most %d, must keep their names, such as NAME-00001-of-%05[2]d.gguf", m.Path, count, maxFiles)
	}
	for number := 1; number < count; number++ {
		file := partName(m.Path, number+1)
		part := parseGGUF(file, m.mapFile(file))
		if part.integer("split.no", 0) != number || part.integer("split.count", 1) != count {
			damaged("%s: split.no and split.count don't make it part %d of %d", file, number+1, count)
		}
		tensors = append(tensors, part.tensors...)
	}
	return tensors
}

func (g *ggufFile) family() (string, family) {
	given := g.text("general.architecture")
	if kind := g.text("general.type"); kind != "" && kind != "model" {
		unsupported("general.type is %q, not a model", kind)
	}
	if given == "llama" && g.integer("llama.expert_count", 0) > 0 {
		f := families["mixtral"]
		f.gguf = given
		return "mixtral", f
	}
	for name, f := range families {
		if f.gguf == given && given != "" {
			return name, f
		}
	}
	panic(status.Errorf(status.NotImplemented, "general.architecture is %q, and the supported ones are %s", given, strings.Join(ggufArchitectures(), ", ")))
}

// architecture goes by way of the config that the file's keys stand for.
func (g *ggufFile) architecture(s *source) *architecture {
	name, f := g.family()
	c, prefix := f.config(), f.gguf+"."
	required := func(key string, most int) int { return size(prefix+key, g.integer(prefix+key, 0), most) }
	c.Layers, c.Hidden = required("block_count", maxLayers), required("embedding_length", maxSize)
	c.MLP, c.Heads = required("feed_forward_length", maxSize), required("attention.head_count", maxSize)
	c.Context, c.HeadSize = required("context_length", maxSize), g.integer(prefix+"attention.key_length", c.Hidden/c.Heads)
	if name == "gemma3_text" { // Its file has no window where every layer is global.
		c.SlidingWindow = nil
	}
	kvHeads, window := g.kvHeads(prefix+"attention.head_count_kv", c.Heads), g.integer(prefix+"attention.sliding_window", valueOr(c.SlidingWindow, 0))
	c.KVHeads, c.SlidingWindow = &kvHeads, &window
	c.SlidingPattern = g.integer(prefix+"attention.sliding_window_pattern", c.SlidingPattern)
	attentionCap, logitCap := g.real(prefix+"attn_logit_softcapping", valueOr(c.AttentionCap, 0)), g.real(prefix+"final_logit_softcapping", valueOr(c.LogitCap, 0))
	c.AttentionCap, c.LogitCap = &attentionCap, &logitCap
	epsilon := "attention.layer_norm_rms_epsilon"
	if g.keys[prefix+epsilon] == nil {
		epsilon = "attention.layer_norm_epsilon"
	}
	for key, field := range map[string]*float64{
		epsilon: &c.Epsilon, "rope.freq_base": &c.RopeTheta, "rope.freq_base_swa": &c.LocalRopeTheta,
		"embedding_scale": &c.EmbeddingMultiplier, "attention.scale": &c.AttentionMultiplier,
		"residual_scale": &c.ResidualMultiplier, "logit_scale": &c.LogitsScaling,
	} {
		*field = g.real(prefix+key, *field)
	}
	if value := g.integer(prefix+"attention.value_length", c.HeadSize); value != c.HeadSize {
		unsupported("%sattention.value_length is %d, and only %d is supported", prefix, value, c.HeadSize)
	}
	g.readExperts(c, prefix)
	if f.otherLayers != "" {
		g.readRecurrence(c, prefix, s)
	}
	// The files don't say that the two Gemmas of 27B scale their queries by another size.
	c.QueryScalar = float64(c.HeadSize)
	if name == "gemma2" && c.Layers == 46 || name == "gemma3_text" && c.Layers == 62 {
		c.QueryScalar = float64(c.Hidden / c.Heads)
	}
	embedding := s.tensors["token_embd.weight"]
	if embedding == nil || len(embedding.Shape) != 2 {
		damaged("it has no matrix %q", "token_embd.weight")
	}
	c.Vocabulary, c.Tied = embedding.Shape[0], s.tensors["output.weight"] == nil
	g.readRope(c, prefix, s)
	if c.RopeScaling != nil { // Nor do older files say that gpt_oss doesn't truncate.
		truncate := g.flag(prefix+"rope.scaling.yarn_truncate", name != "gpt_oss")
		c.RopeScaling.Truncate = &truncate
	}
	if !g.flag(prefix+"attention.causal", true) {
		unsupported("%sattention.causal is false, and only causal attention is supported", prefix)
	}
	if name == "granite" && !g.flag(prefix+"rope.scaling.finetuned", true) {
		unsupported("%srope.scaling.finetuned is false, which for this family means no RoPE, and that isn't supported", prefix)
	}

	a := c.architecture(name)
	if *c.LocalExperts != a.mixture.count {
		unsupported("%sexpert_count is %d, and only 0 is supported", prefix, *c.LocalExperts)
	}
	if a.byLayer[0].rope != nil && s.tensors["rope_freqs.weight"] != nil {
		factors := s.takeFactors("rope_freqs.weight")
		a.byLayer[0].rope.divide("rope_freqs.weight", factors)
	}
	s.splitJoined(a)
	s.nameInFiles, s.unused = s.ggufName, "the file has a feature that isn't supported"
	has := func(module string) bool { return s.find("model.layers.0."+module+".bias") != nil }
	a.qkvBias, a.outputBias, a.mlpBias = has("self_attn.q_proj") || has("self_attn.qkv_proj"), has("self_attn.o_proj"), has("mlp.down_proj")
	a.pairsAdjacent, a.gainOffset, a.keysCycle = f.pairsAdjacent, 0, a.keyHeads != a.valueHeads
	return a
}

func (g *ggufFile) readRope(c *config, prefix string, s *source) {
	c.RotaryShare = (float64(g.integer(prefix+"rope.dimension_count", c.HeadSize)) + 0.5) / float64(c.HeadSize)
	if pattern := g.keys[prefix+"attention.rope_pattern"]; pattern != nil && pattern.Type == tensor.Bool {
		for i := range min(pattern.Len(), c.Layers) {
			c.RopeLayers = append(c.RopeLayers, int(pattern.Int(i)))
		}
	}
	prefix += "rope.scaling."
	// llama.cpp passes over yarn_attn_factor too: its converter writes either of two keys there, which mean different things.
	keys := &ropeKeys{
		Type: g.text(prefix + "type"), Factor: g.real(prefix+"factor", g.real(strings.Replace(prefix, "scaling.", "scale_linear", 1), 0)),
		Trained:   g.integer(prefix+"original_context_length", 0),
		FastTurns: g.real(prefix+"yarn_beta_fast", 0), SlowTurns: g.real(prefix+"yarn_beta_slow", 0),
		ShortFactors: s.takeFactors("rope_factors_short.weight"), LongFactors: s.takeFactors("rope_factors_long.weight"),
	}
	switch {
	case keys.ShortFactors != nil:
		keys.Type, keys.Gain = "longrope", g.real(prefix+"attn_factor", 0)
	case g.real(prefix+"attn_factor", 1) != 1:
		unsupported("%sattn_factor is supported only with longrope", prefix)
	case keys.Type == "none", keys.Factor == 0:
		return
	}
	keys.Type = cmp.Or(keys.Type, "linear")
	c.RopeScaling = keys
}

// takeFactors removes a vector that goes into the rotary tables, and returns it or nil.
func (s *source) takeFactors(name string) (factors []float64) {
	if t := s.tensors[name]; t != nil {
		for _, factor := range t.floats(min(t.Len(), maxSize)) {
			factors = append(factors, float64(factor))
		}
		delete(s.tensors, name)
	}
	return factors
}

// sampling is greedy, as for a checkpoint with no generation config, unless the file recommends a temperature.
func (g *ggufFile) sampling() Settings {
	const prefix = "general.sampling."
	temperature := float32(g.real(prefix+"temp", 1))
	c := generationConfig{
		Sample:      g.keys[prefix+"temp"] != nil || g.keys[prefix+"top_k"] != nil || g.keys[prefix+"top_p"] != nil,
		Temperature: &temperature, TopP: float32(g.real(prefix+"top_p", 1)), RepetitionPenalty: float32(g.real(prefix+"penalty_repeat", 1)),
	}
	c.MinP = float32(g.real(prefix+"min_p", 0))
	s := c.settings()
	s.TopK = max(g.integer(prefix+"top_k", s.TopK), 0)
	return s
}
