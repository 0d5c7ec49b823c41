package ir

import (
	"math"

	"github.com/ort-cl/ort_cl/core/sym"
)

// CutoffOp finds the lowest logit of each row that sampling may pick: among the k highest, the fewest whose
// probabilities reach p. Equal logits stay or go together.
type CutoffOp struct{}

// The operands of a Cutoff, whose result is [rows].
const (
	CutoffLogits = iota // float32 [rows, choices]
	CutoffK             // an int32 scalar, at least 1
	CutoffP             // a float32 scalar, above 0
)

// Name implements Primitive.
func (CutoffOp) Name() string { return "Cutoff" }

// Cutoff returns each row's lowest eligible logit.
func Cutoff(logits, k, p Value) Value {
	return New(Node{Type: logits.Type, Shape: logits.Shape[:1], Op: CutoffOp{}, Operands: []Value{logits, k, p}})
}

// Decompose implements Composite. It takes quadratic time.
func (CutoffOp) Decompose(v Value) Value {
	x, k, p := v.Operands[CutoffLogits], v.Operands[CutoffK], v.Operands[CutoffP]
	above := func(weight Value) Value {
		return Reduce(ReduceOp{Combine: Add}, weight.Type, x.Shape, x.Shape[1:], func(at, other []Expr) Expr {
			return Select(x.At(at...).Less(x.At(at[0], other[0])), weight.At(at[0], other[0]), 0)
		})
	}
	inTop := above(Full(k.Type, x.Shape, 1)).Apply(Less, k)
	probability := inTop.Where(x, math.Inf(-1)).Softmax()
	kept := inTop.Apply(And, above(probability).Apply(Less, p))
	return kept.Where(x, math.Inf(1)).Reduce(Min, 1).Reshape(sym.Shape{x.Dim(0)})
}
