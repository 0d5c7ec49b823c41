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
	// Bits and Block, when not 0, say that B holds packed unsigned integers, with a scale for each Block along K.
	Bits, Block int
}

// The operands of a MatMul. The last two are [N, blocks]. Without zero points, zero is the middle of the range.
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
	return matMul(MatMulOp{Half: a.Type == tensor.Float16}, a, b, Value{}, Value{})
}

// QuantisedMatMul multiplies the rows of a by quantised rows. packed is uint8 [N, blocks*Block*Bits/8], with the first
// element in a byte's low bits.
func QuantisedMatMul(op MatMulOp, a, packed, scales, zeros Value) Value {
	op.Half = op.Half || a.Type == tensor.Float16
	return matMul(op, a, packed, scales, zeros)
}

func matMul(op MatMulOp, a, b, scales, zeros Value) Value {
	op.Parts = 1
	return New(Node{
		Type: a.Type, Shape: a.Shape.With(a.Rank()-1, b.Dim(-2)), Op: op,
		Operands: []Value{a, b, scales, zeros}, Epilogue: Result(a.Type, 0),
	})
}

// Unpack returns element i along the last axis of bytes that hold unsigned integers of 8 bits or fewer.
func Unpack(packed Value, bits int, at []Expr) Expr {
	last, perByte := len(at)-1, 8/bits
	whole := packed.At(With(at, last, at[last].Div(perByte))...).Cast(Coordinate)
	return whole.Apply(ShiftRight, at[last].Rem(perByte).Mul(bits)).And(1<<bits - 1)
}

// Weights returns B of the MatMul v as numbers. For a quantised B that is a Map, which is not meant to be stored.
func (op MatMulOp) Weights(v Value) Value {
	a, b, scales, zeros := v.Operands[MatMulA], v.Operands[MatMulB], v.Operands[MatMulScales], v.Operands[MatMulZeros]
	if op.Bits == 0 {
		return b
	}
	return Map(a.Type, sym.Shape{b.Dim(0), a.Dim(-1)}, func(at []Expr) Expr {
		block := With(at, 1, at[1].Div(op.Block))
		zero := Literal(a.Type, 1<<(op.Bits-1))
		if zeros.Exists() {
			zero = zeros.At(block...).Cast(zero.Type())
		}
		return Unpack(b, op.Bits, at).Cast(zero.Type()).Sub(zero).Mul(scales.At(block...))
	}).WithOp(MapOp{Inline: true})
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
