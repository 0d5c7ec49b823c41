package generate

import (
	"math"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Logprob is a token's log probability under the model's own logits, before any sampling setting.
type Logprob struct {
	Token int32
	Value float32
}

// rankedTokens counts a choice's token and its alternatives.
const rankedTokens = 1 + MaxAlternatives

// traceRanks takes logits and the chosen tokens, and gives each row's Logprobs: the chosen token's, and then the
// likeliest's. In a smaller vocabulary the last repeats.
func traceRanks(_ *session.Trace, in []ir.Value) ([]ir.Value, error) {
	logits, chosen := in[0], in[1]
	top := logits.Reduce(ir.Max, 1)
	logTotal := logits.Sub(top).Apply(ir.Exp).Reduce(ir.Add, 1).Apply(ir.Log)
	likeliest := highest(logits, min(MaxAlternatives, logits.Dim(1).Fix()))
	return []ir.Value{ir.Map(tensor.Uint32, sym.ShapeOf(logits.Dim(0), rankedTokens, 2), func(at []ir.Expr) ir.Expr {
		row, first := at[0], ir.Coord(0)
		token := ir.Select(at[1].Equal(0), chosen.At(row), likeliest.At(row, at[1].Min(likeliest.Dim(1)).Sub(1)))
		value := logits.At(row, token).Sub(top.At(row, first)).Sub(logTotal.At(row, first))
		return ir.Select(at[2].Equal(0), token.Cast(tensor.Uint32), value.Encode(tensor.Float32))
	})}, nil
}

// highest returns where each row's highest elements are, in order. They lie in the runs with the highest maxima, so
// only those need comparing with each other.
func highest(x ir.Value, count int) ir.Value {
	rows, length := x.Dim(0), x.Dim(1).Fix()
	run := int(math.Sqrt(float64(length / count)))
	element := func(row, i ir.Expr) ir.Expr { return ir.Select(i.Less(length), x.At(row, i), math.Inf(-1)) }
	maxima := ir.Reduce(ir.ReduceOp{Combine: ir.Max}, x.Type, sym.ShapeOf(rows, (length+run-1)/run), sym.ShapeOf(run), func(at, i []ir.Expr) ir.Expr {
		return element(at[0], at[1].Mul(run).Add(i[0]))
	})
	runs := highestByRank(maxima, count)
	place := func(row, candidate ir.Expr) ir.Expr {
		return runs.At(row, candidate.Div(run)).Mul(run).Add(candidate.Rem(run))
	}
	candidates := ir.Map(x.Type, sym.ShapeOf(rows, count*run), func(at []ir.Expr) ir.Expr { return element(at[0], place(at[0], at[1])) })
	best := highestByRank(candidates, count)
	return ir.Map(ir.Coordinate, best.Shape, func(at []ir.Expr) ir.Expr { return place(at[0], best.At(at...)).Min(length - 1) })
}

// highestByRank is highest in quadratic time.
func highestByRank(x ir.Value, count int) ir.Value {
	ranks := ir.Reduce(ir.ReduceOp{Combine: ir.Add}, ir.Coordinate, x.Shape, x.Shape[1:], func(at, other []ir.Expr) ir.Expr {
		own, rival := x.At(at...), x.At(at[0], other[0])
		return own.Less(rival).Or(own.Equal(rival).And(other[0].Less(at[1]))).Cast(ir.Coordinate)
	})
	return ir.Reduce(ir.ReduceOp{Combine: ir.Max}, ir.Coordinate, x.Shape.With(1, count), x.Shape[1:], func(at, i []ir.Expr) ir.Expr {
		return ir.Select(ranks.At(at[0], i[0]).Equal(at[1]), i[0], 0)
	})
}
