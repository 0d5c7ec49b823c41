package generate

import (
	"cmp"
	"math"

	"github.com/ort-cl/ort_cl/core/status"
)

// Sampling says how tokens are chosen, and when to stop. A zero turns a setting off.
type Sampling struct {
	// Where MaxNewTokens is 0, MaxLength bounds the prompt and the answer together, unless the prompt alone reaches it.
	MaxNewTokens, MaxLength int
	// The penalties and the biases apply first, then the temperature, TopK, TopP and MinP. A temperature of 0 is greedy.
	Temperature, TopP, MinP float32
	TopK                    int
	// RepetitionPenalty scales the logits of the tokens in the prompt and the answer. PresencePenalty is taken from
	// those of the tokens in the answer, and FrequencyPenalty once for each time that they are.
	RepetitionPenalty, PresencePenalty, FrequencyPenalty float32
	// LogitBias is added to logits. Minus infinity forbids a token.
	LogitBias map[int32]float32
	// A draw depends only on Seed and the token's position. With RandomSeed each prompt gets a seed of its own.
	Seed       uint64
	RandomSeed bool
	EndTokens  []int32
	// Logprobs asks for each token's log probability, with those of the Alternatives likeliest.
	Logprobs     bool
	Alternatives int
	// Constrained has each token wait for Stream.Allow.
	Constrained bool
}

// MaxAlternatives bounds Sampling.Alternatives.
const MaxAlternatives = 20

func (s Sampling) check(vocabulary int) error {
	const largest = math.MaxFloat32
	for _, setting := range []struct {
		name          string
		value         float32
		lowest, limit float32
		want          string
	}{
		{"max_new_tokens", float32(s.MaxNewTokens), 0, largest, "not negative"},
		{"max_length", float32(s.MaxLength), 0, largest, "not negative"},
		{"top_k", float32(s.TopK), 0, largest, "not negative"},
		{"temperature", s.Temperature, 0, largest, "not negative"},
		{"top_p", s.TopP, 0, 1, "from 0 to 1"},
		{"min_p", s.MinP, 0, 1, "from 0 to 1"},
		{"repetition_penalty", s.RepetitionPenalty, 0, largest, "not negative"},
		{"presence_penalty", s.PresencePenalty, -1e4, 1e4, "within ±10,000"},
		{"frequency_penalty", s.FrequencyPenalty, -1e4, 1e4, "within ±10,000"},
		{"logprobs", float32(s.Alternatives), 0, MaxAlternatives, "from 0 to 20"},
	} {
		if !(setting.value >= setting.lowest && setting.value <= setting.limit) {
			return status.Errorf(status.InvalidArgument, "%s is %g; it must be finite, and %s", setting.name, setting.value, setting.want)
		}
	}
	forbidden := 0
	for token, bias := range s.LogitBias {
		if token < 0 || int(token) >= min(vocabulary, mostTokens) {
			return status.Errorf(status.InvalidArgument, "logit_bias: token %d is outside the vocabulary of %d", token, vocabulary)
		}
		if !(bias <= largest) {
			return status.Errorf(status.InvalidArgument, "logit_bias: token %d has %g; it must be finite, or minus infinity", token, bias)
		}
		if bias < -largest {
			forbidden++
		}
	}
	if forbidden > 0 && forbidden == vocabulary {
		return status.Errorf(status.InvalidArgument, "logit_bias forbids every token; leave at least one")
	}
	return nil
}

func (s Sampling) draws() bool { return s.Temperature > 0 && s.TopK != 1 }

func (s Sampling) repetition() float32 { return cmp.Or(s.RepetitionPenalty, 1) }

func (s Sampling) penalises() bool {
	return s.repetition() != 1 || s.PresencePenalty != 0 || s.FrequencyPenalty != 0
}

// The words of a choice. Those before choiceTopK are floats.
const (
	choiceScale = iota // one over the temperature
	choiceNoise        // 1 for a draw, and 0 for the likeliest token
	choiceTopP
	choiceGap // min-p, as a difference of logits
	choiceRepetition
	choicePresence
	choiceFrequency
	choiceTopK
	choiceSeedLow
	choiceSeedHigh
	choicePosition
	choiceTable // where its adjustments start
	choiceShift // what their hashes are shifted by
	choiceAwaited
	choiceMask // where the bits of the allowed tokens start, or -1
	choiceMaskWords
	choiceWords
)

func floatWord(x float32) int32 { return int32(math.Float32bits(x)) }

// words returns a choice with no adjustments and no mask.
func (s Sampling) words() (w [choiceWords]int32) {
	// At a lower temperature the noise is lost in rounding anyway, and logits could overflow.
	const coldest = 1e-20
	scale, noise, topP, gap, topK := float32(1), float32(0), float32(1), float32(math.Inf(1)), math.MaxInt32
	if s.draws() {
		temperature := max(s.Temperature, coldest)
		scale, noise, topP, topK = 1/temperature, 1, cmp.Or(s.TopP, 1), min(cmp.Or(s.TopK, topK), topK)
		gap = -float32(math.Log(float64(s.MinP))) * temperature
	}
	for i, x := range []float32{scale, noise, topP, gap, s.repetition(), s.PresencePenalty, s.FrequencyPenalty} {
		w[i] = floatWord(x)
	}
	w[choiceTopK], w[choiceSeedLow], w[choiceSeedHigh] = int32(topK), int32(s.Seed), int32(s.Seed>>32)
	w[choiceAwaited], w[choiceMask] = -1, -1
	return w
}

var likeliest = Sampling{}.words()

// addChoices says how each choice is made. Those that nobody wants take the likeliest token.
func (b *batch) addChoices(spans []span) {
	b.choicesAt = len(b.words)
	for range b.sizes[sizeChoices] {
		b.words = append(b.words, likeliest[:]...)
	}
	none := b.addAdjustments(noAdjustments)
	for choice := range int(b.sizes[sizeChoices]) {
		copy(b.words[b.choicesAt+choice*choiceWords+choiceTable:], none[:])
	}
	for _, s := range spans {
		for i := 0; i < s.choices && s.request != nil; i++ {
			b.addChoice(s, i, none)
		}
	}
}

// addChoice describes the choice after a span's ith draft, or before any.
func (b *batch) addChoice(s span, i int, table [2]int32) {
	r, w, last := s.request, s.request.choice, len(s.tokens)-s.choices
	w[choicePosition] = int32(s.start + last + i + 1)
	if adjustments := r.adjustmentsAt(int(w[choicePosition]), s.tokens[last+1:][:i]); adjustments.count > 0 {
		table, b.sampler.adjusts = b.addAdjustments(adjustments), true
	}
	copy(w[choiceTable:], table[:])
	if awaited := s.tokens[last]; awaited < 0 && r.penalises() {
		w[choiceAwaited], b.sampler.adjusts = ^awaited, true
	}
	b.sampler.adjusts = b.sampler.adjusts || r.Constrained
	if r.allowed != nil {
		w[choiceMask], w[choiceMaskWords] = int32(len(b.words)), int32(len(r.allowed))
		b.words = append(b.words, r.allowed...)
	}
	b.sampler.draws, b.ranks = b.sampler.draws || r.draws(), b.ranks || r.Logprobs
	copy(b.words[b.choicesAt+(s.firstChoice+i)*choiceWords:], w[:])
}

// addAdjustments returns the words choiceTable and choiceShift.
func (b *batch) addAdjustments(a adjustments) [2]int32 {
	at := len(b.words)
	b.words = append(b.words, a.words...)
	return [2]int32{int32(at), int32(a.shift)}
}
