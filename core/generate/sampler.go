package generate

import (
	"math"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A samplerKind says which stages any of a step's choices needs. Settings are words, so changing them compiles nothing.
type samplerKind struct{ adjusts, draws bool }

// The inputs of a sampler. It returns the tokens.
const (
	samplerLogits = iota
	samplerWords
	samplerChoicesAt
	samplerLastTokens // only if it adjusts
)

// A choice is one row's words, as a program sees them.
type choice struct {
	words ir.Value
	at    ir.Expr
}

func (c choice) word(field int) ir.Expr {
	word := c.words.At(c.at.Add(field))
	if field < choiceTopK {
		return word.Decode(tensor.Float32)
	}
	return word
}

func (kind samplerKind) trace(t *session.Trace, in []ir.Value) ([]ir.Value, error) {
	scores, start := in[samplerLogits], t.Size(in[samplerChoicesAt])
	choiceOf := func(row ir.Expr) choice { return choice{in[samplerWords], row.Mul(choiceWords).Add(start)} }
	each := func(change func(c choice, row, token, score ir.Expr) ir.Expr) ir.Value {
		return ir.Map(tensor.Float32, scores.Shape, func(at []ir.Expr) ir.Expr { return change(choiceOf(at[0]), at[0], at[1], scores.At(at...)) })
	}
	if kind.adjusts {
		scores = each(func(c choice, _, token, score ir.Expr) ir.Expr {
			return ir.Select(c.allows(token), c.adjusted(token, score, in[samplerLastTokens]), math.Inf(-1))
		})
	}
	if kind.draws {
		column := func(t tensor.DType, field int) ir.Value {
			return ir.Map(t, sym.Shape{scores.Dim(0)}, func(at []ir.Expr) ir.Expr { return choiceOf(at[0]).word(field) })
		}
		lowest := ir.TopP(scores, column(tensor.Float32, choiceScale), column(tensor.Int32, choiceTopK),
			column(tensor.Float32, choiceTopP), column(tensor.Float32, choiceGap))
		scores = each(func(c choice, row, token, score ir.Expr) ir.Expr {
			noise := gumbel(c.word(choiceSeedLow), c.word(choiceSeedHigh), c.word(choicePosition), token)
			return ir.Select(score.Less(lowest.At(row)), math.Inf(-1), score.Mul(c.word(choiceScale)).Add(noise.Mul(c.word(choiceNoise))))
		})
	}
	return []ir.Value{scores.ArgReduce(ir.Max, ir.First, 1).Cast(tensor.Int32).Flat()}, nil
}

func (c choice) allows(token ir.Expr) ir.Expr {
	mask, word := c.word(choiceMask), token.Div(32)
	bits := ir.Select(mask.Less(0), -1, ir.Select(word.Less(c.word(choiceMaskWords)), c.words.At(mask.Add(word)), 0))
	return bits.Apply(ir.ShiftRight, token.Rem(32)).And(1).Equal(1)
}

// adjusted applies a token's entry in the adjustments, and the penalties if it is the token that the host has yet to see.
func (c choice) adjusted(token, score ir.Expr, lastTokens ir.Value) ir.Expr {
	flags, amount := ir.Coord(0), score.Like(0)
	for _, factor := range hashFactors {
		slot := token.Cast(tensor.Uint32).Mul(int64(factor)).Apply(ir.ShiftRight, c.word(choiceShift).Cast(tensor.Uint32))
		at := slot.Cast(ir.Coordinate).Mul(2).Add(c.word(choiceTable))
		key := c.words.At(at)
		found := key.AtLeast(0).And(key.Apply(ir.ShiftRight, flagBits).Equal(token))
		flags, amount = ir.Select(found, key, flags), ir.Select(found, c.words.At(at.Add(1)).Decode(tensor.Float32), amount)
	}
	has := func(flag int) ir.Expr { return flags.And(flag).Equal(flag) }
	awaited := ir.Select(c.word(choiceAwaited).Less(0), -1, lastTokens.At(c.word(choiceAwaited))).Equal(token)
	penalty := c.word(choiceRepetition)
	score = ir.Select(has(isRepeated).Or(awaited), ir.Select(score.Less(0), score.Mul(penalty), score.Div(penalty)), score)
	amount = ir.Select(awaited, amount.Sub(c.word(choiceFrequency)), amount)
	return score.Add(ir.Select(awaited.And(has(isInAnswer).Not()), amount.Sub(c.word(choicePresence)), amount))
}

// gumbel hashes keys into noise. The highest of logits plus such noise is a sample of their softmax.
func gumbel(keys ...ir.Expr) ir.Expr {
	hash := ir.Literal(tensor.Uint32, 0x9e3779b9)
	for _, key := range keys {
		hash = hash.Add(key.Cast(tensor.Uint32))
		// MurmurHash3's finaliser, in which every bit of the input reaches every bit of the output.
		for _, round := range [][2]int{{16, 0x85ebca6b}, {13, 0xc2b2ae35}, {16, 1}} {
			hash = hash.Apply(ir.Xor, hash.Apply(ir.ShiftRight, round[0])).Mul(round[1])
		}
	}
	uniform := hash.Apply(ir.ShiftRight, 9).Cast(tensor.Float32).Add(0.5).Mul(1.0 / (1 << 23))
	return uniform.Apply(ir.Log).Apply(ir.Neg).Apply(ir.Log).Apply(ir.Neg)
}
