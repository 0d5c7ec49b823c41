package generate

import (
	"math"
	"slices"

	"github.com/ort-cl/ort_cl/core/schedule"
	"github.com/ort-cl/ort_cl/core/status"
)

// A request is a prompt as the engine has it. Only its stream is used by other goroutines.
type request struct {
	schedule.Request
	Sampling
	stream *Stream
	rules  *Rules
	// prompt is the prompt's length.
	prompt int

	choice      [choiceWords]int32
	adjustments adjustments
	constraint
	// lastChoice is the number of its choice in the last step that it was in.
	lastChoice int32
	drafter    drafter
	// retriedAt is its length when it last ran out of memory with no limit left to lower.
	retriedAt int

	// forced, if not nil, makes it a request for logits, which goes on with these tokens instead of those it chooses.
	forced []int32
	logits [][]float32
}

func newRequest(prompt []int32, s Sampling, rules *Rules, context int) *request {
	r := &request{Sampling: s, rules: rules, prompt: len(prompt), choice: s.words(), adjustments: noAdjustments.clone()}
	// The last token needs no place in the context.
	r.Tokens, r.Limit = slices.Clone(prompt), min(context, math.MaxInt32-1)+1
	if s.MaxNewTokens > 0 {
		r.Limit = len(prompt) + min(s.MaxNewTokens, r.Limit-len(prompt))
	} else if s.MaxLength > len(prompt) {
		r.Limit = min(s.MaxLength, r.Limit)
	}
	r.Lockstep, r.Held, r.Tentative = rules.lookBack(), s.Constrained, s.Constrained
	for i := 0; i < len(prompt) && s.repetition() != 1; i++ {
		r.adjustments.change(prompt[i], isRepeated, 0)
	}
	for token, bias := range s.LogitBias {
		r.adjustments.change(token, 0, bias)
	}
	r.adjustments.forbid(rules.always(s.EndTokens)...)
	return r
}

// adjustmentsAt returns those for the token at a position, which comes after some drafts.
func (r *request) adjustmentsAt(position int, drafts []int32) adjustments {
	forbidden := r.rules.at(position, r.prompt, r.Tokens, r.EndTokens)
	if len(forbidden) == 0 && (len(drafts) == 0 || !r.penalises()) {
		return r.adjustments
	}
	changed := r.adjustments.clone()
	changed.forbid(forbidden...)
	for _, token := range drafts {
		changed.answered(token, &r.Sampling)
	}
	return changed
}

// forbids reports whether a token may not come next.
func (r *request) forbids(token int32) bool {
	if word := int(token / 32); r.allowed != nil && (word >= len(r.allowed) || r.allowed[word]>>(token%32)&1 == 0) {
		return true
	}
	return r.adjustmentsAt(len(r.Tokens), nil).forbids(token)
}

var errNoToken = status.Errorf(status.InvalidArgument, "no token may come next: all that the grammar or mask allows are forbidden by "+
	"logit_bias, or by the generation config's no_repeat_ngram_size, bad_words_ids, suppress_tokens or minimum length")

// certainLength returns the most tokens that it will need in the cache for certain.
func (r *request) certainLength() int {
	if len(r.EndTokens) == 0 && r.MaxNewTokens > 0 && !r.Constrained {
		return r.Limit - 1
	}
	return r.prompt
}
