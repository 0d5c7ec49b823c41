package ortcl

import (
	"github.com/ort-cl/ort_cl/core/generate"
	"github.com/ort-cl/ort_cl/core/status"
)

// Ended stands for the token of a prompt whose continuation has ended.
const Ended = -1

// FinishReason says why an answer ended. Its String is "stop" or "length".
type FinishReason = generate.FinishReason

// The reasons.
const (
	Unfinished     = generate.Unfinished // it hasn't, or it failed
	FinishedStop   = generate.Stop       // an end token came
	FinishedLength = generate.Length     // it reached MaxNewTokens, or filled the context
)

// Logprob is a token's log probability under the model's own logits, before any sampling setting.
type Logprob = generate.Logprob

// Stream is the continuation of one prompt, or of a batch. Its tokens are made whether or not they are being read, until
// it ends or is closed. Only NextBatch, Prompt and Close take a batch.
type Stream struct{ answers []*generate.Stream }

// Prompt returns the stream of one of a batch's prompts. Closing it leaves the others running.
func (s *Stream) Prompt(index int) (*Stream, error) {
	if index < 0 || index >= len(s.answers) {
		return nil, status.Errorf(InvalidArgument, "index %d is out of range: the stream has %d prompts", index, len(s.answers))
	}
	return &Stream{s.answers[index : index+1]}, nil
}

func (s *Stream) only() (*generate.Stream, error) {
	if len(s.answers) != 1 {
		return nil, status.Errorf(InvalidArgument, "the stream has %d prompts; take one prompt's stream from it", len(s.answers))
	}
	return s.answers[0], nil
}

// Next waits for a token. ok is false once the stream has ended; an end token ends it, and isn't returned.
func (s *Stream) Next() (token int32, ok bool, err error) {
	var tokens [1]int32
	ok, err = s.NextBatch(tokens[:])
	return tokens[0], ok, err
}

// NextBatch waits for a token of each prompt, or Ended, and puts them in tokens. ok is false once all have ended.
func (s *Stream) NextBatch(tokens []int32) (ok bool, err error) {
	if len(tokens) != len(s.answers) {
		return false, status.Errorf(InvalidArgument, "the stream has %d prompts, but there is room for %d tokens", len(s.answers), len(tokens))
	}
	for i := range tokens {
		tokens[i] = Ended
	}
	for i, answer := range s.answers {
		count, err := answer.Read(tokens[i : i+1])
		if err != nil {
			return false, err
		}
		ok = ok || count > 0
	}
	return ok, nil
}

// Read waits for a token, and then fills tokens with as many as have come. It returns 0 once the stream has ended.
func (s *Stream) Read(tokens []int32) (int, error) {
	answer, err := s.only()
	if err != nil {
		return 0, err
	}
	if len(tokens) == 0 {
		return 0, status.Errorf(InvalidArgument, "there is no room for a token")
	}
	return answer.Read(tokens)
}

// FinishReason is Unfinished until every token has been read.
func (s *Stream) FinishReason() (FinishReason, error) {
	answer, err := s.only()
	if err != nil {
		return Unfinished, err
	}
	return answer.FinishReason(), nil
}

// Reused returns how many of the prompt's tokens were found in the cache, once the first token has come.
func (s *Stream) Reused() (int, error) {
	answer, err := s.only()
	if err != nil {
		return 0, err
	}
	return answer.Reused(), nil
}

// Logprobs returns the log probability of a token that has been read, by its index, and then those of its alternatives.
func (s *Stream) Logprobs(index int) ([]Logprob, error) {
	answer, err := s.only()
	if err != nil {
		return nil, err
	}
	return answer.Logprobs(index)
}

// Allow says which tokens a constrained stream may choose next: token t if bit t%32 of word t/32 is set. Call it once
// before each token is read.
func (s *Stream) Allow(mask []uint32) error {
	answer, err := s.only()
	if err != nil {
		return err
	}
	return answer.Allow(mask)
}

// Close abandons the stream, and frees its pages for others.
func (s *Stream) Close() {
	for _, answer := range s.answers {
		answer.Close()
	}
}
