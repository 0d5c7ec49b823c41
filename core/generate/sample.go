package generate

import (
	"cmp"
	"math"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Sampling says how tokens are chosen, and when to stop. A zero turns a setting off.
type Sampling struct {
	MaxNewTokens int
	// The penalty applies first, then the temperature, then TopK, then TopP. A temperature of 0 is greedy.
	Temperature, TopP, RepetitionPenalty float32
	TopK                                 int
	Seed                                 uint64
	EndTokens                            []int32
}

func (s Sampling) check() error {
	finite := func(x float32) bool { return x >= 0 && x <= math.MaxFloat32 }
	if s.MaxNewTokens < 0 || s.TopK < 0 || !finite(s.Temperature) || !finite(s.RepetitionPenalty) || !finite(s.TopP) || s.TopP > 1 {
		return status.Errorf(status.InvalidArgument,
			"got max_new_tokens %d, temperature %g, top_k %d, top_p %g and repetition_penalty %g; each must be finite and not negative, and top_p at most 1",
			s.MaxNewTokens, s.Temperature, s.TopK, s.TopP, s.RepetitionPenalty)
	}
	return nil
}

// A samplerKind says which steps a sampler has. Their settings are inputs, so changing those compiles nothing.
type samplerKind struct{ penalises, random, cuts bool }

func (s Sampling) kind() samplerKind {
	random := s.Temperature > 0 && s.TopK != 1
	return samplerKind{cmp.Or(s.RepetitionPenalty, 1) != 1, random, random && (s.TopK > 0 || cmp.Or(s.TopP, 1) < 1)}
}

// The inputs of a sampler. It returns the tokens, and if it penalises, the new inSeen.
const (
	inLogits   = iota
	inSettings // float32: temperature, top-p, penalty
	inIntegers // uint32: top-k, then the seed's halves
	inStep     // how many tokens have been chosen
	inSeen     // bool, like the logits
	samplerInputs
)

func (s Sampling) settings() (floats, integers *tensor.Tensor) {
	return tensor.Of(tensor.Float32, []int{3}, s.Temperature, cmp.Or(s.TopP, 1), s.RepetitionPenalty),
		tensor.Of(tensor.Uint32, []int{3}, min(cmp.Or(s.TopK, math.MaxInt32), math.MaxInt32), int(uint32(s.Seed)), int(s.Seed>>32))
}

func (g *Generator) sampler(kind samplerKind) *session.Program {
	if g.samplers[kind] == nil {
		declared := make([]onnx.ValueInfo, samplerInputs)
		rows, three := []onnx.Dim{{Size: -1, Name: "batch"}, {Size: g.lastLogits.Len()}}, []onnx.Dim{{Size: 3}}
		declared[inLogits].Type.Shape, declared[inSeen].Type.Shape = rows, rows
		declared[inSettings].Type.Shape, declared[inIntegers].Type.Shape = three, three
		g.samplers[kind] = session.NewProgram(declared, kind.trace)
	}
	return g.samplers[kind]
}

func (kind samplerKind) trace(t *session.Trace, in []ir.Value) ([]ir.Value, error) {
	entry := func(input, i int) ir.Value { return in[input].Slice(0, i, 1).Reshape() }
	scores, seen := in[inLogits], in[inSeen]
	if kind.penalises {
		penalty := entry(inSettings, 2)
		scores = seen.Where(scores.Apply(ir.Less, 0).Where(scores.Mul(penalty), scores.Div(penalty)), scores)
	}
	if kind.random {
		// The highest goes to 0 first, so that a tiny temperature can't overflow.
		scores = scores.Sub(scores.Reduce(ir.Max, 1)).Div(entry(inSettings, 0))
		if kind.cuts {
			cutoff := ir.Cutoff(scores, entry(inIntegers, 0).Cast(tensor.Int32), entry(inSettings, 1))
			scores = scores.Apply(ir.Less, cutoff.Reshape(scores.Dim(0), 1)).Where(math.Inf(-1), scores)
		}
		step := ir.Coord(t.Size(in[inStep]))
		scores = scores.Add(ir.Map(tensor.Float32, scores.Shape, func(at []ir.Expr) ir.Expr {
			return gumbel(in[inIntegers].At(ir.Coord(1)), in[inIntegers].At(ir.Coord(2)), step, at[0], at[1])
		}))
	}
	tokens := scores.ArgReduce(ir.Max, ir.First, 1).Cast(tensor.Int32)
	if !kind.penalises {
		return []ir.Value{tokens}, nil
	}
	return []ir.Value{tokens, ir.Map(tensor.Bool, seen.Shape, func(at []ir.Expr) ir.Expr {
		return seen.At(at...).Apply(ir.Or, tokens.At(at[0], ir.Coord(0)).Equal(at[1]))
	})}, nil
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
