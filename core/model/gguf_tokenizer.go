package model

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// endTexts are the control tokens that end a turn or a text. A file names only one of those that a chat model has.
var endTexts = []string{"<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|end|>", "<end_of_turn>", "<eos>"}

// harmonyEnds are those of gpt-oss, whose <|end|> only comes between its reasoning and its answer.
var harmonyEnds = []string{"<|return|>", "<|call|>", "<|endoftext|>"}

func (g *ggufFile) endTokens(vocabulary int) (ends []int32) {
	const prefix = "tokenizer.ggml."
	for _, kind := range []string{"eos", "eot", "eom"} {
		id := g.integer(prefix+kind+"_token_id", -1)
		if id >= vocabulary {
			damaged("%s%s_token_id is %d, but there are %d tokens", prefix, kind, id, vocabulary)
		}
		if id >= 0 {
			ends = append(ends, int32(id))
		}
	}
	tokens, types := g.keys[prefix+"tokens"], g.keys[prefix+"token_type"]
	if tokens == nil || types == nil {
		return ends
	}
	if tokens.Type != tensor.String || !types.Type.IsInteger() || tokens.Len() != types.Len() || tokens.Len() > vocabulary {
		damaged("%stokens has %d of %v and token_type %d of %v, for %d embeddings", prefix, tokens.Len(), tokens.Type, types.Len(), types.Type, vocabulary)
	}
	return append(ends, endsAmong(texts(tokens))...)
}

// endsAmong goes by the text alone, since some files give those tokens the wrong type.
func endsAmong(all []string) (ends []int32) {
	known := endTexts
	if slices.Contains(all, harmonyEnds[0]) {
		known = harmonyEnds
	}
	for id, text := range all {
		if slices.Contains(known, text) {
			ends = append(ends, int32(id))
		}
	}
	return ends
}

// Tokenizer returns the keys of a GGUF file that begin "tokenizer.", without that, and its architecture. For other models it is nil.
func (m *Model) Tokenizer() (keys map[string]any, err error) {
	if m.gguf == nil {
		return nil, nil
	}
	keys = map[string]any{}
	err = status.Attempt(func() {
		for key, v := range m.gguf.keys {
			if name, found := strings.CutPrefix(key, "tokenizer."); found {
				keys[name] = plain(v)
			}
		}
		keys["architecture"] = m.gguf.text("general.architecture")
		const control = 3
		tokens, _ := keys["ggml.tokens"].([]string)
		if types, _ := keys["ggml.token_type"].([]float64); len(types) == len(tokens) {
			for _, id := range endsAmong(tokens) {
				types[id] = control
			}
		}
	})
	return keys, cmp.Or(m.graph.CheckFiles(), err)
}

// plain returns a value as JSON can hold it.
func plain(v *tensor.Tensor) any {
	const largest = 1e38
	if v.Type == tensor.String {
		return listOrItem(v, texts(v))
	}
	numbers := make([]float64, v.Len())
	for i := range numbers {
		if number := v.Float(i); !math.IsNaN(number) {
			numbers[i] = min(max(number, -largest), largest)
		}
	}
	return listOrItem(v, numbers)
}

func listOrItem[T any](v *tensor.Tensor, items []T) any {
	if len(v.Shape) == 0 {
		return items[0]
	}
	return items
}
