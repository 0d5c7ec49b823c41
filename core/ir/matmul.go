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
	// AllowFP16 allows the operands to be rounded to float16.
	AllowFP16 bool
	// AllowInt8 allows A to be quantised to int8, with a scale for each block.
	AllowInt8 bool
	// Whole says that the operands are whole numbers which float16 holds, and that their products mustn't be rounded.
	Whole bool
	// AnyRows asks for one kernel whatever M is, where a faster one for each would cost too many compilations.
	AnyRows bool
	// Slices, when not 0, says that B is a stack of that many matrices, [Slices*N, K], from which an index picks. A is
	// then [groups, M, K], and the result [groups*choices, M, N].
	Slices int
	// Bits, when not 0, says that the operands from B on are the planes of a Quantised, and these are its Format.
	Bits, Block int
	Levels      *tensor.Tensor
}

// The first operands of a MatMul. Further planes of quantised weights follow, any of which may be absent.
const (
	MatMulA      = iota
	MatMulIndex  // with Slices, int32 [groups, choices]: the matrices that multiply each group of rows
	MatMulCounts // optional int32 [groups]: the rows of each that matter; the others' results are undefined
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
	op := MatMulOp{AllowFP16: a.Type == tensor.Float16}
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
	op.AllowFP16 = op.AllowFP16 || a.Type == tensor.Float16
	return matMul(op, a, Quantised{Codes: packed, Scales: scales, Zeros: zeros})
}

func matMul(op MatMulOp, a Value, b Quantised) Value {
	op.Parts = 1
	return New(Node{
		Type: a.Type, Shape: a.Shape.With(a.Rank()-1, b.Codes.Dim(-2)), Op: op,
		Operands: append([]Value{a, {}, {}}, b.planes()...), Epilogue: Result(a.Type, 0),
	})
}

// Quantised returns the weights of the MatMul v, if Bits isn't 0.
func (op MatMulOp) Quantised(v Value) Quantised {
	return Format{op.Bits, op.Block, op.Levels}.with(v.Operands[MatMulB:])
}

// Weights returns B of the MatMul v as numbers, and with Slices as a batch of those that are picked. It may be a Map
// that is not meant to be stored.
func (op MatMulOp) Weights(v Value) Value {
	a, b := v.Operands[MatMulA], v.Operands[MatMulB]
	if op.Bits > 0 {
		b = op.Quantised(v).inline(a.Type, a.Dim(-1))
	}
	if op.Slices == 0 {
		return b
	}
	return Map(b.Type, sym.Shape{v.Dim(0), b.Dim(0).Div(op.Slices), b.Dim(1)}, func(at []Expr) Expr {
		return b.Load(op.FirstRow(v, at[0]).Add(at[1]), at[2])
	}).WithOp(MapOp{Inline: true})
}

// FirstRow returns the row of B's planes at which a batch's weights begin.
func (op MatMulOp) FirstRow(v Value, batch Expr) Expr {
	if op.Slices == 0 {
		return Coord(0)
	}
	return v.Operands[MatMulIndex].Flat().Load(batch).Mul(v.Operands[MatMulB].Dim(0).Div(op.Slices))
}

// ForEachChoice repeats each group of x, which has an entry for each as A and the counts do, for the batches of the
// MatMul v that share it. The result is not meant to be stored.
func (op MatMulOp) ForEachChoice(v, x Value) Value {
	if op.Slices == 0 || v.Operands[MatMulIndex].Dim(1).Is(1) {
		return x
	}
	return Map(x.Type, x.Shape.With(0, v.Dim(0)), func(at []Expr) Expr {
		return x.Load(With(at, 0, at[0].Div(v.Operands[MatMulIndex].Dim(1)))...)
	}).WithOp(MapOp{Inline: true})
}

// Decompose implements Composite.
func (op MatMulOp) Decompose(v Value) Value {
	a, b, last := op.ForEachChoice(v, v.Operands[MatMulA]), op.Weights(v), v.Rank()-1
	products := Reduce(ReduceOp{Combine: Add}, a.Type.Compute(), v.Shape.With(last, b.Dim(-2)), sym.Shape{a.Dim(-1)},
		func(at, k []Expr) Expr {
			inB := append(slices.Clone(at[:b.Rank()-2]), at[last], k[0])
			return a.Load(With(at, last, k[0])...).Mul(b.Load(inB...))
		})
	return v.Finish(func(at []Expr) []Expr {
		results := make([]Expr, op.Parts)
		for part := range results {
			results[part] = products.At(With(at, last, at[last].Mul(op.Parts).Add(part))...)
		}
		return results
	})
}
