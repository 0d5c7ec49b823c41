package generate

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
)

// Rules are the limits that a model's generation config sets on every answer. The names are transformers'.
type Rules struct {
	SuppressTokens      []int32   `json:"suppress_tokens"`
	BeginSuppressTokens []int32   `json:"begin_suppress_tokens"`
	BadWords            [][]int32 `json:"bad_words_ids"`
	NoRepeatNgramSize   int       `json:"no_repeat_ngram_size"`
	MinLength           int       `json:"min_length"`
	MinNewTokens        int       `json:"min_new_tokens"`
}

// unsupported lists the settings that would change an answer in a way that isn't implemented, each with the number that
// turns it off. So does null, and an empty list.
var unsupported = map[string]any{
	"num_beams": 1.0, "num_beam_groups": 1.0, "typical_p": 1.0, "epsilon_cutoff": 0.0, "eta_cutoff": 0.0, "top_h": nil,
	"penalty_alpha": 0.0, "guidance_scale": 1.0, "encoder_repetition_penalty": 1.0, "encoder_no_repeat_ngram_size": 0.0,
	"sequence_bias": nil, "force_words_ids": nil, "constraints": nil, "forced_bos_token_id": nil, "forced_eos_token_id": nil,
	"forced_decoder_ids": nil, "exponential_decay_length_penalty": nil, "dola_layers": nil, "watermarking_config": nil,
	"token_healing": false, "stop_strings": nil, "num_return_sequences": 1.0, "max_time": nil,
}

// ReadRules takes them from the JSON object of a generation config. It refuses the settings that it can't honour.
func ReadRules(config []byte) (rules Rules, err error) {
	var settings map[string]any
	if err := json.Unmarshal(config, &settings); err != nil {
		return rules, err
	}
	for _, name := range slices.Sorted(maps.Keys(unsupported)) {
		value := settings[name]
		if list, isList := value.([]any); value != nil && (!isList || len(list) > 0) && value != unsupported[name] {
			return rules, fmt.Errorf("%s is %v, which isn't supported; remove it to generate without it", name, value)
		}
	}
	if err := json.Unmarshal(config, &rules); err != nil {
		return rules, err
	}
	for _, token := range slices.Concat(rules.SuppressTokens, rules.BeginSuppressTokens, slices.Concat(rules.BadWords...)) {
		if token < 0 || token >= mostTokens {
			return rules, fmt.Errorf("suppress_tokens, begin_suppress_tokens or bad_words_ids has %d, which is not a token id", token)
		}
	}
	return rules, nil
}

// lookBack reports whether what they forbid depends on the last token.
func (r *Rules) lookBack() bool {
	return r.NoRepeatNgramSize > 0 || slices.ContainsFunc(r.BadWords, func(word []int32) bool { return len(word) > 1 })
}

// always returns the tokens that never come. As in transformers, an end token is no bad word.
func (r *Rules) always(ends []int32) []int32 {
	tokens := slices.Clone(r.SuppressTokens)
	for _, word := range r.BadWords {
		if len(word) == 1 && !slices.Contains(ends, word[0]) {
			tokens = append(tokens, word[0])
		}
	}
	return tokens
}

// at returns the other tokens that may not come at a position. If they look back, tokens reaches up to it.
func (r *Rules) at(position, prompt int, tokens, ends []int32) (forbidden []int32) {
	if position == prompt {
		forbidden = append(forbidden, r.BeginSuppressTokens...)
	}
	if position < max(r.MinLength, prompt+r.MinNewTokens) {
		forbidden = append(forbidden, ends...)
	}
	forbidLast := func(word []int32) {
		if last := len(word) - 1; last <= len(tokens) && slices.Equal(word[:last], tokens[len(tokens)-last:]) {
			forbidden = append(forbidden, word[last])
		}
	}
	for _, word := range r.BadWords {
		if len(word) > 1 {
			forbidLast(word)
		}
	}
	for i := 0; r.NoRepeatNgramSize > 0 && i <= len(tokens)-r.NoRepeatNgramSize; i++ {
		forbidLast(tokens[i:][:r.NoRepeatNgramSize])
	}
	return forbidden
}
