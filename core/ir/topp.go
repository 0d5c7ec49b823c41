package ir

import "math"

// TopPOp finds the lowest logit of each row that sampling may pick, under top-k, top-p and min-p in that order. Equal
// logits stay or go together. The result is minus infinity where none of them applies.
type TopPOp struct{}

// The operands of a TopP. All but the first are vectors with an entry for each row, as its result is.
const (
	TopPLogits = iota // float32 [rows, choices]
	TopPScale         // float32: one over the temperature
	TopPCount         // int32: keep the k highest, at least 1
	TopPMass          // float32: of those, keep the fewest whose probabilities reach p, which is above 0
	TopPGap           // float32: keep none that is more than this below the highest
)

// Name implements Primitive.
func (TopPOp) Name() string { return "TopP" }

// TopP returns each row's lowest eligible logit.
func TopP(logits, scale, k, p, gap Value) Value {
	return New(Node{Type: logits.Type, Shape: logits.Shape[:1], Op: TopPOp{}, Operands: []Value{logits, scale, k, p, gap}})
}

// Decompose implements Composite. It takes quadratic time.
func (TopPOp) Decompose(v Value) Value {
	column := func(operand int) Value { return v.Operands[operand].Unsqueeze(1) }
	x, k, p := v.Operands[TopPLogits], column(TopPCount), column(TopPMass)
	above := func(weight Value) Value {
		return Reduce(ReduceOp{Combine: Add}, weight.Type, x.Shape, x.Shape[1:], func(at, other []Expr) Expr {
			return Select(x.At(at...).Less(x.At(at[0], other[0])), weight.At(at[0], other[0]), 0)
		})
	}
	top, inTop := x.Reduce(Max, 1), above(Full(k.Type, x.Shape, 1)).Apply(Less, k)
	probability := inTop.Where(x.Sub(top).Mul(column(TopPScale)), math.Inf(-1)).Softmax()
	cutsMass := p.Apply(Less, 1)
	kept := inTop.Apply(And, cutsMass.Where(above(probability).Apply(Less, p), true))
	lowest := k.Apply(Less, x.Dim(1)).Apply(Or, cutsMass).Where(kept.Where(x, math.Inf(1)).Reduce(Min, 1), math.Inf(-1))
	return lowest.Apply(Max, top.Sub(column(TopPGap))).Reshape(v.Shape)
}
