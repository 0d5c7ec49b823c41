package ir

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Quantised is a matrix in any weight format. Every format is repacked at load into these planes, each a matrix with as
// many rows, so that one kernel reads them all, and rows can be stacked, interleaved and split without knowing which:
//
//	weight = (level(code) - zero) * scale * scaleFactor - minimum * minimumFactor
type Quantised struct {
	Format
	// Codes is uint8, with Bits for each weight and the first in a byte's low bits. HighBits, if it exists, holds one or
	// two more for each in the same way.
	Codes, HighBits Value
	// These have an element for each Block. Without Zeros, zero is the middle code, or 0 where there are Levels or Minimums.
	Scales, Zeros, Minimums Value
	// These have an element for each of the equal runs of blocks that make a row.
	ScaleFactors, MinimumFactors Value
}

// Format is what the planes of a Quantised don't say themselves.
type Format struct {
	// Bits is 2, 4 or 8.
	Bits, Block int
	// Levels, if set, is float32, and gives the number that each code stands for.
	Levels *tensor.Tensor
}

// Planes is how many a Quantised has room for.
const Planes = 7

// planes lists them in the order of a MatMul's operands.
func (q Quantised) planes() []Value {
	return []Value{q.Codes, q.Scales, q.Zeros, q.Minimums, q.HighBits, q.ScaleFactors, q.MinimumFactors}
}

func (f Format) with(p []Value) Quantised {
	return Quantised{Format: f, Codes: p[0], Scales: p[1], Zeros: p[2], Minimums: p[3], HighBits: p[4], ScaleFactors: p[5], MinimumFactors: p[6]}
}

// IsAffine reports the simplest kind, which MatMulNBits has: (code - zero) * scale, with a scale of 16 bits or more.
func (q Quantised) IsAffine() bool {
	return q.Levels == nil && q.Scales.Type.IsFloat() && q.Scales.Type.Bits() >= 16 && !slices.ContainsFunc(q.planes()[3:], Value.Exists)
}

// ExtraBits returns how many bits of each code are in HighBits.
func (q Quantised) ExtraBits() int {
	if !q.HighBits.Exists() {
		return 0
	}
	return q.HighBits.Dim(1).Fix() * q.Bits / q.Codes.Dim(1).Fix()
}

// Unpack returns element i along the last axis of bytes that hold unsigned integers of 8 bits or fewer.
func Unpack(packed Value, bits int, at []Expr) Expr {
	last, perByte := len(at)-1, 8/bits
	whole := packed.Load(With(at, last, at[last].Div(perByte))...).Cast(Coordinate)
	return whole.Apply(ShiftRight, at[last].Rem(perByte).Mul(bits)).And(1<<bits - 1)
}

// Pack is the inverse of Unpack. It returns a plane of the low bits of a matrix's codes.
func Pack(shape sym.Shape, bits int, code func(row, column Expr) Expr) Value {
	perByte := 8 / bits
	return Map(tensor.Uint8, shape.With(1, shape[1].CeilDiv(perByte)), func(at []Expr) Expr {
		whole := Coord(0)
		for i := range perByte {
			column := at[1].Mul(perByte).Add(i)
			if !shape[1].MultipleOf(perByte) {
				column = column.Min(shape[1].Sub(1))
			}
			whole = whole.Add(code(at[0], column).And(1<<bits - 1).Mul(1 << (i * bits)))
		}
		return whole.Cast(tensor.Uint8)
	})
}

// Zero returns a block's zero point, as a number of type t. So do Scale and Minimum.
func (q Quantised) Zero(t tensor.DType, row, block Expr) Expr {
	switch {
	case q.Zeros.Exists():
		return q.Zeros.Load(row, block).Cast(t.Compute())
	case q.Levels != nil || q.Minimums.Exists():
		return Literal(t, 0)
	}
	return Literal(t, 1<<(q.Bits+q.ExtraBits()-1))
}

// Scale returns a block's scale, with its factor.
func (q Quantised) Scale(t tensor.DType, row, block Expr) Expr {
	return factored(t, q.Scales, q.ScaleFactors, row, block)
}

// Minimum returns what is taken from each weight of a block, if there are Minimums.
func (q Quantised) Minimum(t tensor.DType, row, block Expr) Expr {
	return factored(t, q.Minimums, q.MinimumFactors, row, block)
}

func factored(t tensor.DType, plane, factors Value, row, block Expr) Expr {
	x := plane.Load(row, block).Cast(t.Compute())
	if !factors.Exists() {
		return x
	}
	return x.Mul(factors.Load(row, block.Div(plane.Dim(1).Div(factors.Dim(1)))).Cast(t.Compute()))
}

// Weight decodes one weight.
func (q Quantised) Weight(t tensor.DType, at ...Expr) Expr {
	level, row, block := Unpack(q.Codes, q.Bits, at), at[0], at[1].Div(q.Block)
	if extra := q.ExtraBits(); extra > 0 {
		level = level.Add(Unpack(q.HighBits, extra, at).Mul(1 << q.Bits))
	}
	if q.Levels != nil {
		level = Constant(q.Levels).At(level)
	}
	weight := level.Cast(t.Compute())
	if zero := q.Zero(t, row, block); !zero.Is(0) {
		weight = weight.Sub(zero)
	}
	weight = weight.Mul(q.Scale(t, row, block))
	if q.Minimums.Exists() {
		return weight.Sub(q.Minimum(t, row, block))
	}
	return weight
}

// inline returns the matrix as a Map, which is not meant to be stored.
func (q Quantised) inline(t tensor.DType, columns sym.Dim) Value {
	return Map(t, sym.Shape{q.Codes.Dim(0), columns}, func(at []Expr) Expr { return q.Weight(t, at...) }).WithOp(MapOp{Inline: true})
}

// DequantiseOp is a Quantised as numbers. Its operands are the planes, which a product or a gather reads in its place.
type DequantiseOp struct{ Format }

// Name implements Primitive.
func (DequantiseOp) Name() string { return "Dequantise" }

// Dequantise returns the matrix, which has that many columns, as a value of type t.
func (q Quantised) Dequantise(t tensor.DType, columns sym.Dim) Value {
	return New(Node{Type: t, Shape: sym.Shape{q.Codes.Dim(0), columns}, Op: DequantiseOp{q.Format}, Operands: q.planes()})
}

// Decompose implements Composite.
func (op DequantiseOp) Decompose(v Value) Value {
	return Map(v.Type, v.Shape, func(at []Expr) Expr { return v.Decoded(at...) })
}

// Decoded is At for a reader that wants few of the elements: it decodes quantised weights where they lie.
func (v Value) Decoded(at ...Expr) Expr {
	load := v.throughCopies(at)
	if op, ok := loaded(load).(DequantiseOp); ok {
		return op.with(load.Source().Operands).Weight(v.Type, load.Args()...).Cast(v.Type)
	}
	return v.At(at...)
}

// throughCopies loads an element of v from behind the Maps that only move or widen elements, as far as one of bfloat16.
func (v Value) throughCopies(at []Expr) Expr {
	load := v.Element(at...)
	for v.IsMap() && v.Body.Kind() == KindLoad && v.Type != tensor.BFloat16 {
		load = v.Compute(load.Args()...)
		if load.Kind() != KindLoad {
			break
		}
		v = load.Source()
	}
	return load
}

// PickRows returns a matrix of so many of v's rows. Weights that are quantised or bfloat16 stay so.
func (v Value) PickRows(rows sym.Dim, from func(row Expr) Expr) Value {
	pick := func(matrix Value) Value {
		return Map(matrix.Type, matrix.Shape.With(0, rows), func(at []Expr) Expr { return matrix.At(from(at[0]), at[1]) })
	}
	source := compact(v)
	if _, quantised := source.Op.(DequantiseOp); !quantised {
		return pick(source).Cast(v.Type)
	}
	return source.With(func(n *Node) {
		n.Type, n.Shape = v.Type, v.Shape.With(0, rows)
		for i, plane := range n.Operands {
			if plane.Exists() {
				n.Operands[i] = pick(plane)
			}
		}
	})
}

func loaded(e Expr) Primitive {
	if e.Kind() != KindLoad {
		return nil
	}
	return e.Source().Op
}

// compact returns the quantised or bfloat16 weights that the matrix v is a copy of, or else v.
func compact(v Value) Value {
	if v.Rank() != 2 || !v.IsFixed() {
		return v
	}
	at := Axes(v.Shape)
	load := v.throughCopies(at)
	if loaded(load) == nil {
		return v
	}
	source := load.Source()
	op, quantised := source.Op.(DequantiseOp)
	switch {
	case slices.Equal(load.Args(), at) && slices.Equal(source.Shape, v.Shape) && (quantised || source.Type == tensor.BFloat16):
		return source
	case quantised && slices.Equal(load.Args(), []Expr{at[1], at[0]}) && slices.Equal(source.Shape, sym.Shape{v.Dim(1), v.Dim(0)}):
		if q, uniform := op.with(source.Operands).transposed(v.Shape); uniform {
			return q.Dequantise(source.Type, v.Dim(1))
		}
	}
	return v
}

// transposed gives the matrix the other shape, if all of its weights have one scale and one zero point.
func (q Quantised) transposed(shape sym.Shape) (Quantised, bool) {
	varies := func(plane Value) bool {
		return plane.Exists() && (!plane.IsMap() || len(plane.Body.Find(KindAxis)) > 0)
	}
	if !q.IsAffine() || varies(q.Scales) || varies(q.Zeros) || !q.Scales.Dim(1).Is(1) {
		return q, false
	}
	turned := Quantised{Format: Format{Bits: q.Bits, Block: shape[1].Fix()}, Scales: Full(q.Scales.Type, shape.With(1, 1), q.Scales.Body)}
	turned.Codes = Pack(shape, q.Bits, func(row, column Expr) Expr { return Unpack(q.Codes, q.Bits, []Expr{column, row}) })
	if q.Zeros.Exists() {
		turned.Zeros = Full(q.Zeros.Type, turned.Scales.Shape, q.Zeros.Body)
	}
	return turned, true
}
