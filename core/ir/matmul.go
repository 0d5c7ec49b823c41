package ir

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// MatMulOp multiplies rows by rows: A [..., M, K] and B [N, K] or [..., N, K] give [..., M, N]. With K innermost in
// both, dense and quantised weights are read the same way, and an embedding can share them. It has an epilogue.
type MatMulOp struct {
	// Parts is how many adjacent rows of B make one output. Their products are the epilogue's Results.
	Parts int
	// Half allows the operands to be rounded to float16.
	Half bool
	// AnyRows asks for one kernel whatever M is, where a faster one for each would cost too many compilations.
	AnyRows bool
	// Bits, when not 0, says that the operands from B on are the planes of a Quantised, and these are its Format.
	Bits, Block int
	Levels      *tensor.Tensor
}

// The first operands of a MatMul. Further planes of quantised weights follow, any of which may be absent.
const (
	MatMulA = iota
	MatMulB
	MatMulScales
	MatMulZeros
)

// Name implements Primitive.
func (MatMulOp) Name() string { return "MatMul" }

// MatMul multiplies the rows of a by the rows of b. Their leading axes must be equal, unless b is a matrix.
func MatMul(a, b Value) Value {
	batched := b.Rank() > 2
	if a.Type != b.Type || !a.Dim(-1).Equal(b.Dim(-1)) || batched && !a.Shape[:a.Rank()-2].Equal(b.Shape[:b.Rank()-2]) {
		invalid("can't multiply %v %v by %v %v", a.Type, a.Shape, b.Type, b.Swap(b.Rank()-1, b.Rank()-2).Shape)
	}
	op := MatMulOp{Half: a.Type == tensor.Float16}
	b = compact(b)
	if weights, quantised := b.Op.(DequantiseOp); quantised {
		op.Bits, op.Block, op.Levels = weights.Bits, weights.Block, weights.Levels
		return matMul(op, a, weights.with(b.Operands))
	}
	return matMul(op, a, Quantised{Codes: b})
}

// QuantisedMatMul multiplies the rows of a by quantised rows. packed is uint8 [N, blocks*Block*Bits/8], with the first
// element in a byte's low bits.
func QuantisedMatMul(op MatMulOp, a, packed, scales, zeros Value) Value {
	op.Half = op.Half || a.Type == tensor.Float16
	return matMul(op, a, Quantised{Codes: packed, Scales: scales, Zeros: zeros})
}

func matMul(op MatMulOp, a Value, b Quantised) Value {
	op.Parts = 1
	return New(Node{
		Type: a.Type, Shape: a.Shape.With(a.Rank()-1, b.Codes.Dim(-2)), Op: op,
		Operands: append([]Value{a}, b.planes()...), Epilogue: Result(a.Type, 0),
	})
}

// Quantised returns the weights of the MatMul v, if Bits isn't 0.
func (op MatMulOp) Quantised(v Value) Quantised {
	return Format{op.Bits, op.Block, op.Levels}.with(v.Operands[MatMulB:])
}

// Weights returns B of the MatMul v as numbers. For a quantised B that is a Map, which is not meant to be stored.
func (op MatMulOp) Weights(v Value) Value {
	if op.Bits == 0 {
		return v.Operands[MatMulB]
	}
	return op.Quantised(v).inline(v.Operands[MatMulA].Type, v.Operands[MatMulA].Dim(-1))
}

// Decompose implements Composite.
func (op MatMulOp) Decompose(v Value) Value {
	a, b, last := v.Operands[MatMulA], op.Weights(v), v.Rank()-1
	products := Reduce(ReduceOp{Combine: Add}, a.Type, v.Shape.With(last, b.Dim(-2)), sym.Shape{a.Dim(-1)},
		func(at, k []Expr) Expr {
			inB := append(slices.Clone(at[:b.Rank()-2]), at[last], k[0])
			return a.At(With(at, last, k[0])...).Mul(b.Load(inB...))
		})
	return v.Finish(func(at []Expr) []Expr {
		results := make([]Expr, op.Parts)
		for part := range results {
			results[part] = products.At(With(at, last, at[last].Mul(op.Parts).Add(part))...)
		}
		return results
	})
}
