package generate

import (
	"errors"

	"github.com/ort-cl/ort_cl/core/status"
)

const (
	// Earlier text is found by its last lookupTokens, and is worth drafting from once shortestMatch agree.
	lookupTokens, shortestMatch = 3, 4
	// After each miss in a row, drafting rests for twice as many steps, up to this.
	longestRest = 128
)

// A drafter decides by counts how many tokens a request drafts, and finds them in its own text.
type drafter struct {
	// most, unless it is 0, bounds the next draft, which comes after rest more steps.
	most, rest, misses int

	// following has, for each run of tokens before seen, the place after the last time that it came.
	following map[[lookupTokens]int32]int
	seen      int
	// The last matched tokens are the same as those a distance earlier.
	distance, matched int
}

// judge notes how a step went.
func (d *drafter) judge(drafted, accepted int) {
	switch {
	case drafted == 0:
		d.rest = max(d.rest-1, 0)
	case accepted == 0:
		d.rest, d.misses, d.most = min(1<<d.misses, longestRest), min(d.misses+1, 30), 2
	default:
		d.misses, d.most = 0, 2*accepted+2
	}
}

// follow looks for earlier text that ends as the tokens do.
func (d *drafter) follow(tokens []int32) {
	if d.following == nil {
		d.following, d.seen = make(map[[lookupTokens]int32]int, len(tokens)), lookupTokens-1
	}
	for ; d.seen < len(tokens); d.seen++ {
		ending := [lookupTokens]int32(tokens[d.seen+1-lookupTokens:])
		if d.matched > 0 && tokens[d.seen] == tokens[d.seen-d.distance] {
			d.matched++
		} else if after, found := d.following[ending]; found {
			d.distance, d.matched = d.seen+1-after, lookupTokens
			if after > lookupTokens && tokens[after-lookupTokens-1] == tokens[d.seen-lookupTokens] {
				d.matched++
			}
		} else {
			d.matched = 0
		}
		d.following[ending] = d.seen + 1
	}
}

// at returns the token at a position after the tokens, if they go on repeating, and otherwise 0.
func (d *drafter) at(tokens []int32, position int) int32 {
	if d.distance == 0 {
		return 0
	}
	return tokens[len(tokens)-d.distance+(position-len(tokens))%d.distance]
}

// draftsFor returns how many drafts a request's next step should check.
func (g *Generator) draftsFor(r *request) int {
	if g.draft != nil {
		r.Lockstep = true // The draft model starts from the last token.
	}
	d, count := &r.drafter, g.speculate
	if count == 0 || len(r.Tokens) == r.prompt || r.Constrained || r.forced != nil || r.rules.lookBack() {
		return 0
	}
	if d.most > 0 {
		count = min(count, d.most)
	}
	if g.draft != nil {
		count = min(count, g.draft.context-len(r.Tokens))
	} else {
		d.follow(r.Tokens)
		if d.matched < shortestMatch {
			count = 0
		}
	}
	if d.rest > 0 {
		return 0
	}
	return count
}

// runDraftModel gives the draft model a step's tokens, in the same pages of its own cache, and has it fill in the
// step's drafts one by one. It draws with the same noise as the model, so their samples agree as often as they can.
func (g *Generator) runDraftModel(s *step) error {
	var spans []span
	var parts []int
	for drafted := 0; ; drafted++ {
		spans, parts = spans[:0], parts[:0]
		for i, part := range s.Parts {
			if own := s.spans[i]; drafted <= part.Drafts && own.start+len(own.tokens) <= g.draft.context {
				own.tokens = own.tokens[:part.Count+drafted]
				if drafted > 0 {
					own.start, own.tokens = own.start+len(own.tokens)-1, own.tokens[len(own.tokens)-1:]
				}
				own.tokens, own.choices = within(own.tokens, g.draft.vocabulary), min(own.choices, 1)
				spans, parts = append(spans, own), append(parts, i)
			}
		}
		if len(spans) == 0 {
			return nil
		}
		choices, err := g.draft.run(spans, s.Regime)
		if reason := (unshareable{}); errors.As(err, &reason) {
			return status.Errorf(status.NotImplemented, "the draft model can't draft for several requests, because %v; leave it out", reason)
		} else if err != nil {
			return err
		}
		for j, i := range parts {
			if part := s.Parts[i]; drafted < part.Drafts {
				s.spans[i].tokens[part.Count+drafted] = within(choices[spans[j].firstChoice:][:1], g.model.vocabulary)[0]
			}
		}
	}
}

// within returns tokens for a model whose vocabulary has less padding than the other's.
func within(tokens []int32, vocabulary int) []int32 {
	kept := make([]int32, len(tokens))
	for i, token := range tokens {
		kept[i] = min(token, int32(vocabulary-1))
	}
	return kept
}

// run queues a step and waits for its choices.
func (r *runner) run(spans []span, regime int) ([]int32, error) {
	r.describe(spans, regime)
	r.batch.ranks = false
	number, err := r.queue(nil)
	if err != nil {
		return nil, err
	}
	choices := make([]int32, r.logits.Shape[0])
	return choices, r.collect(number, choices, nil)
}
