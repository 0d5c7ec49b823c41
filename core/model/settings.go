package model

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
)

// Settings are what a token loop needs to know beyond the graph. A zero is unknown, or turns a setting off.
type Settings struct {
	HeadSize, ContextLength int

	Temperature, TopP, MinP, RepetitionPenalty float32
	TopK, MaxNewTokens, MaxLength              int
	EndTokens                                  []int32
	// Generation is for the keys that the token loop reads itself. The last has them all.
	Generation []GenerationConfig
}

// GenerationConfig is a JSON object with the keys that count from a file, and from the files before it.
type GenerationConfig struct {
	File string
	Keys []byte
}

// genaiConfig is onnxruntime-genai's genai_config.json.
type genaiConfig struct {
	Model struct {
		ContextLength int       `json:"context_length"`
		EndTokens     tokenList `json:"eos_token_id"`
		Decoder       struct {
			Filename string `json:"filename"`
			HeadSize int    `json:"head_size"`
		} `json:"decoder"`
	} `json:"model"`
	Search jsonObject `json:"search"`
}

type jsonObject = map[string]json.RawMessage

// anyConfig is what the config.json of every family has. The names that begin n_ are GPT-2's.
type anyConfig struct {
	HeadSize      int        `json:"head_dim"`
	Hidden        int        `json:"hidden_size"`
	Heads         int        `json:"num_attention_heads"`
	Positions     int        `json:"max_position_embeddings"`
	GPT2Hidden    int        `json:"n_embd"`
	GPT2Heads     int        `json:"n_head"`
	GPT2Positions int        `json:"n_positions"`
	EndTokens     tokenList  `json:"eos_token_id"`
	Text          *anyConfig `json:"text_config"`
}

// generationConfig is transformers' generation_config.json, and the search section of genai_config.json.
type generationConfig struct {
	Sample            bool      `json:"do_sample"`
	Temperature       *float32  `json:"temperature"`
	TopK              *int      `json:"top_k"`
	TopP              float32   `json:"top_p"`
	RepetitionPenalty float32   `json:"repetition_penalty"`
	EndTokens         tokenList `json:"eos_token_id"`
	MinP              float32   `json:"min_p"`
	MaxNewTokens      int       `json:"max_new_tokens"`
	MaxLength         int       `json:"max_length"`
}

// tokenList is a list of ids, which files also write as one number.
type tokenList []int32

func (l *tokenList) UnmarshalJSON(data []byte) error {
	if !bytes.HasPrefix(data, []byte("[")) {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	var numbers []*float64
	if err := json.Unmarshal(data, &numbers); err != nil {
		return fmt.Errorf("eos_token_id must be a number or a list of numbers, not %s", data)
	}
	for _, number := range numbers {
		switch {
		case number == nil || *number < 0: // Both are ways to say that there is none.
		case *number != math.Trunc(*number) || *number > math.MaxInt32:
			return fmt.Errorf("eos_token_id has %v, which is not a token id", *number)
		default:
			*l = append(*l, int32(*number))
		}
	}
	return nil
}

func (m *Model) parse(name string, into any) {
	parseJSON(filepath.Join(m.Dir, name), m.small[name], into)
}

func (m *Model) readSettings() Settings {
	var genai genaiConfig
	var config anyConfig
	var generation generationConfig
	if m.Kind == ONNX {
		m.parse(genaiFile, &genai)
	}
	m.parse(configFile, &config)
	file, keys := m.generationKeys()
	parseJSON(file, must(json.Marshal(keys)), &generation)
	// Exporters copy only some of the generation config into their own.
	maps.DeleteFunc(keys, func(key string, _ json.RawMessage) bool { return genai.Search[key] != nil })
	search, files := generation, []GenerationConfig{{file, must(json.Marshal(keys))}}
	if genai.Search != nil {
		maps.Copy(genai.Search, keys)
		search, files = generationConfig{}, append(files, GenerationConfig{filepath.Join(m.Dir, genaiFile), must(json.Marshal(genai.Search))})
		parseJSON(files[1].File, files[1].Keys, &search)
	}
	text, settings := cmp.Or(config.Text, &config), search.settings()
	settings.Generation = files
	settings.HeadSize = cmp.Or(genai.Model.Decoder.HeadSize, text.headSize())
	settings.ContextLength = cmp.Or(genai.Model.ContextLength, text.Positions, text.GPT2Positions)
	if generation.MaxLength > 0 && settings.MaxLength == settings.ContextLength { // Exporters write the context there.
		settings.MaxLength = generation.MaxLength
	}
	if settings.HeadSize < 0 || settings.ContextLength < 0 {
		invalid("the configuration in %s gives a negative head size or context length", m.Dir)
	}
	// Chat models often name the end of a turn in one file and the end of the text in another. Both stop them.
	settings.addEndTokens(slices.Concat(genai.Model.EndTokens, generation.EndTokens, config.EndTokens, text.EndTokens, m.tokenizerEnd()))
	return settings
}

// generationKeys returns the generation config and its file. As in transformers, config.json serves a model without one.
func (m *Model) generationKeys() (file string, keys jsonObject) {
	if m.small[generationFile] != nil {
		m.parse(generationFile, &keys)
		return filepath.Join(m.Dir, generationFile), keys
	}
	m.parse(configFile, &keys)
	delete(keys, "max_length") // transformers used to save its own default of 20 there.
	return filepath.Join(m.Dir, configFile), keys
}

func (s *Settings) addEndTokens(tokens []int32) {
	s.EndTokens = slices.Compact(slices.Sorted(slices.Values(append(s.EndTokens, tokens...))))
}

func (c *anyConfig) headSize() int {
	if heads := cmp.Or(c.Heads, c.GPT2Heads); c.HeadSize == 0 && heads > 0 {
		return cmp.Or(c.Hidden, c.GPT2Hidden) / heads
	}
	return c.HeadSize
}

// usualTopK is transformers' default.
const usualTopK = 50

// settings fills in what is missing as transformers does.
func (c *generationConfig) settings() Settings {
	s := Settings{TopP: cmp.Or(c.TopP, 1), RepetitionPenalty: cmp.Or(c.RepetitionPenalty, 1)}
	s.MinP, s.MaxNewTokens, s.MaxLength = c.MinP, c.MaxNewTokens, c.MaxLength
	if c.Sample {
		s.Temperature, s.TopK = 1, usualTopK
	}
	if c.Sample && c.Temperature != nil {
		s.Temperature = *c.Temperature
	}
	if c.TopK != nil {
		s.TopK = max(*c.TopK, 0)
	}
	return s
}

// describe returns the genai_config.json that tells a token loop how to drive a converted graph.
func (m *Model) describe() []byte {
	type object = map[string]any
	a, given := m.arch, object{}
	inputs := object{
		"input_ids": "input_ids", "attention_mask": "attention_mask",
		"past_key_names": "past_key_values.%d.key", "past_value_names": "past_key_values.%d.value",
	}
	if a.learnedPositions {
		inputs["position_ids"] = "position_ids"
	}
	outputs := object{"logits": "logits", "present_key_names": "present.%d.key", "present_value_names": "present.%d.value"}
	for kind, present := range map[string]bool{"conv": a.taps > 0, "recurrent": a.valueHeads > 0} {
		if present {
			inputs["past_"+kind+"_names"], outputs["present_"+kind+"_names"] = "past.%d."+kind, "present.%d."+kind
		}
	}
	model := object{"type": a.family, "vocab_size": a.vocabulary, "context_length": a.context, "decoder": object{
		"filename": onnxFile, "head_size": a.headSize, "hidden_size": a.hidden, "num_attention_heads": a.heads,
		"num_key_value_heads": a.kvHeads, "num_hidden_layers": a.layers,
		"inputs":  inputs,
		"outputs": outputs,
	}}
	search := object{"do_sample": false, "temperature": 1, "top_k": usualTopK, "top_p": 1, "repetition_penalty": 1}
	m.parse(configFile, &given)
	m.parse(generationFile, &given)
	for key, value := range given {
		switch {
		case value == nil:
		case search[key] != nil:
			search[key] = value
		case key == "bos_token_id", key == "eos_token_id", key == "pad_token_id":
			model[key] = value
		}
	}
	if ends := m.Settings.EndTokens; len(ends) > 1 {
		model["eos_token_id"] = ends
	}
	search["max_length"], search["past_present_share_buffer"] = a.context, true
	return append(must(json.MarshalIndent(object{"model": model, "search": search}, "", "  ")), '\n')
}
