package generate

import (
	"math"
	"slices"
)

// adjustments is a table of the tokens whose logits a request changes. It goes to the device with every step, so the
// device keeps nothing for a request. It is a cuckoo hash table, since a kernel can then find any token with two loads.
type adjustments struct {
	// words has two for each slot: a token above its flags, or vacant, and the float that is added to its logit.
	words        []int32
	shift, count int
}

// A token's flags.
const (
	isRepeated = 1 << iota // the repetition penalty applies
	isInAnswer
	flagBits = iota
)

const (
	vacant = -1
	// mostTokens bounds the ids that fit above the flags.
	mostTokens = math.MaxInt32 >> flagBits
	// An insertion that has moved this many tokens is going in circles.
	mostMoves = 32
)

// A token's two slots are the top bits of its products with these.
var hashFactors = [2]uint32{0x9e3779b1, 0x85ebca6b}

var noAdjustments = newAdjustments(31)

func newAdjustments(shift int) adjustments {
	return adjustments{words: slices.Repeat([]int32{vacant, 0}, 1<<(32-shift)), shift: shift}
}

func (a adjustments) clone() adjustments { return adjustments{slices.Clone(a.words), a.shift, a.count} }

func (a adjustments) place(token int32, choice int) int {
	return 2 * int(uint32(token)*hashFactors[choice]>>a.shift)
}

// change adds flags and an amount to a token's entry, and returns the flags that it had.
func (a *adjustments) change(token, flags int32, amount float32) (before int32) {
	for choice := range hashFactors {
		if entry := a.words[a.place(token, choice):]; entry[0]>>flagBits == token {
			before = entry[0] & (1<<flagBits - 1)
			entry[0], entry[1] = entry[0]|flags, floatWord(math.Float32frombits(uint32(entry[1]))+amount)
			return before
		}
	}
	a.insert(token<<flagBits|flags, floatWord(amount))
	return 0
}

func (a *adjustments) insert(key, amount int32) {
	at := a.place(key>>flagBits, 0)
	for range mostMoves {
		key, a.words[at], amount, a.words[at+1] = a.words[at], key, a.words[at+1], amount
		if key == vacant {
			a.count++
			return
		}
		at = a.place(key>>flagBits, 0) + a.place(key>>flagBits, 1) - at
	}
	old := slices.Concat(a.words, []int32{key, amount})
	*a = newAdjustments(a.shift - 1)
	for entry := range slices.Chunk(old, 2) {
		if entry[0] != vacant {
			a.insert(entry[0], entry[1])
		}
	}
}

func (a *adjustments) forbid(tokens ...int32) {
	for _, token := range tokens {
		a.change(token, 0, float32(math.Inf(-1)))
	}
}

func (a adjustments) forbids(token int32) bool {
	for choice := range hashFactors {
		if entry := a.words[a.place(token, choice):]; entry[0]>>flagBits == token {
			return entry[1] == floatWord(float32(math.Inf(-1)))
		}
	}
	return false
}

// answered applies the penalties for one more token of the answer.
func (a *adjustments) answered(token int32, s *Sampling) {
	if s.penalises() && a.change(token, isRepeated|isInAnswer, -s.FrequencyPenalty)&isInAnswer == 0 {
		a.change(token, 0, -s.PresencePenalty)
	}
}
