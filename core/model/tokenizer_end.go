package model

import (
	"bytes"
	"encoding/json"
)

// A namedToken is a token of a tokenizer's files, which write it as its text or as an object.
type namedToken struct {
	ID      int32
	Content string
}

func (t *namedToken) UnmarshalJSON(data []byte) error {
	if bytes.HasPrefix(data, []byte("{")) {
		type fields namedToken
		return json.Unmarshal(data, (*fields)(t))
	}
	return json.Unmarshal(data, &t.Content)
}

// tokenizerEnd returns the tokenizer's eos_token, if it has one. Some chat models name the end of a turn nowhere else.
// A model with a broken tokenizer still runs on ids, so that is left for whatever reads text to report.
func (m *Model) tokenizerEnd() []int32 {
	var config struct {
		End namedToken `json:"eos_token"`
	}
	for _, name := range []string{specialTokensFile, tokenizerConfigFile} {
		_ = json.Unmarshal(bytes.TrimPrefix(m.small[name], byteOrderMark), &config)
	}
	if config.End.Content == "" {
		return nil
	}
	for _, token := range addedTokens(m.small[tokenizerFile]) {
		if token.Content == config.End.Content && token.ID >= 0 {
			return []int32{token.ID}
		}
	}
	return nil
}

// addedTokens reads a tokenizer.json only as far as that list, which comes before many megabytes of vocabulary.
func addedTokens(tokenizer []byte) (tokens []namedToken) {
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(tokenizer, byteOrderMark)))
	for _, err := decoder.Token(); err == nil && decoder.More(); err = decoder.Decode(new(json.RawMessage)) {
		if key, _ := decoder.Token(); key == "added_tokens" {
			_ = decoder.Decode(&tokens)
			break
		}
	}
	return tokens
}
