package nvidia

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

func operandType(p impl.MatMul) tensor.DType { return impl.HalfType(p.A, p.Op.AllowFP16) }

// gemmSpan is how many weights a lane of a tiled product loads the scales of.
const gemmSpan = 32

// vectorLength returns how many weights are in a load of 16 bytes, or why the kernels can't read them as they are stored.
func vectorLength(p impl.MatMul) (int, error) {
	if !operandType(p).Valid() {
		return 0, errRounds
	}
	length, unit := 8, 8
	if q := p.Quantised(); q.Bits > 0 {
		length = 128 / q.Bits
		unit = max(length, gemmSpan)
		switch {
		case q.Levels != nil && (q.Bits != 4 || q.HighBits.Exists() || q.Zeros.Exists()):
			return 0, errors.New("it needs 16 levels and no zero points, or evenly spaced levels")
		case q.Block%16 != 0 || q.Block%unit != 0 && unit%q.Block != 0:
			return 0, fmt.Errorf("it needs blocks of 16, 32 or a multiple of %d", unit)
		case q.Zeros.Exists() && q.Zeros.Type != tensor.Uint8:
			return 0, errors.New("it needs whole zero points")
		}
	}
	if _, static := p.K.Static(); !static || !p.K.MultipleOf(unit) {
		return 0, fmt.Errorf("the rows' length must be a fixed multiple of %d", unit)
	}
	return length, nil
}

func hasConstantWeights(p impl.MatMul) bool {
	return !slices.ContainsFunc(p.Operands[ir.MatMulB:], func(v ir.Value) bool { return v.Exists() && !v.IsConstant() })
}

// A plane is a matrix of the weights, and the length of the runs in which its rows take turns.
type plane struct {
	ir.Value
	run int
}

// layOut returns how many rows take turns in memory, and the planes in the order of a MatMul's operands. Every kernel
// reads this one layout.
func layOut(p impl.MatMul, vector int) (rows int, planes [ir.Planes]plane) {
	q, half, rows := p.Quantised(), operandType(p), 1
	if worthInterleaving(p, rowVectors(p, vector)) {
		rows = tileRows
	}
	if q.Bits == 0 {
		dense := p.B
		if p.Op.Slices > 0 {
			dense = p.Operands[ir.MatMulB]
		}
		return rows, [ir.Planes]plane{{impl.Halves(dense, half), runVectors(p) * vector}}
	}
	widest := max(vector, gemmSpan)
	blocks, minimums := impl.CeilDiv(widest, q.Block), q.Minimums
	if minimums.Exists() {
		minimums = factored(half, minimums, q.MinimumFactors, q.Minimum)
	}
	return rows, [ir.Planes]plane{
		{q.Codes, runVectors(p) * 16}, {factored(half, q.Scales, q.ScaleFactors, q.Scale), blocks}, {q.Zeros, blocks}, {minimums, blocks},
		{q.HighBits, widest * q.ExtraBits() / 8},
	}
}

func rowVectors(p impl.MatMul, vector int) int {
	if p.Op.Bits > 0 {
		return p.Quantised().Codes.Dim(1).Fix() / 16
	}
	return p.K.Fix() / vector
}

// inOrder returns the plane as a matrix that is read from its interleaved form.
func (p plane) inOrder(rows int) ir.Value {
	if !p.Exists() {
		return p.Value
	}
	stored, matrix := interleaved(p.Value, rows, p.run), p.Reshape(p.Shape[p.Rank()-2:])
	if stored == p.Value {
		return matrix
	}
	return ir.Map(p.Type, matrix.Shape, func(at []ir.Expr) ir.Expr {
		return stored.At(at[0].Div(rows), at[1].Div(p.run), at[0].Rem(rows), at[1].Rem(p.run))
	}).WithOp(ir.MapOp{Inline: true})
}

// defineWeights gives a kernel WEIGHTS, which has ROW_VECTORS in each row, and what weights.cl reads, span weights' worth at a time.
func defineWeights(k *emit.Kernel, p impl.MatMul, vector, span int) {
	q, scaleType := p.Quantised(), "ushort"
	rows, planes := layOut(p, vector)
	k.Define(emit.Macros{"VECTOR": vector, "ROW_VECTORS": rowVectors(p, vector), "INTERLEAVED": rows, "RUN": runVectors(p), "INDEXED": p.Op.Slices > 0})
	p.DescribeIndex(k)
	if q.Bits > 0 {
		k.Define(emit.Macros{
			"SPAN": span, "WIDEST_SPAN": max(vector, gemmSpan), "BLOCKS": q.Scales.Dim(1),
			"EXTRA_BITS": q.ExtraBits(), "HAS_ZEROS": q.Zeros.Exists(), "HAS_MINIMUMS": q.Minimums.Exists(),
		})
		defineLevels(k, q.Levels)
	}
	if span > q.Block {
		scaleType = "uint"
	}
	for i, pointer := range [][2]string{{"WEIGHTS", "uint4"}, {"SCALES", scaleType}, {"ZEROS", "uchar"}, {"MINIMUMS", scaleType}, {"HIGH_BITS", "uint"}} {
		if planes[i].Exists() {
			k.Raw(pointer[0], pointer[1], interleaved(planes[i].Value, rows, planes[i].run))
		}
	}
}

// float4Levels are those of a float with two bits of exponent and one of mantissa.
var float4Levels = []float64{0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6}

// defineLevels gives a kernel the low and the high bytes of 16 levels in float16, four to a word.
func defineLevels(k *emit.Kernel, levels *tensor.Tensor) {
	table, isFloat4 := tensor.New(tensor.Float16, len(float4Levels)), levels != nil
	var words [2][4]uint32
	for i := 0; levels != nil && i < levels.Len(); i++ {
		table.SetFloat(i, levels.Float(i))
		isFloat4 = isFloat4 && levels.Float(i) == float4Levels[i]
		for part := range words {
			words[part][i/4] |= uint32(table.Data[2*i+part]) << (i % 4 * 8)
		}
	}
	vector := func(w [4]uint32) string { return fmt.Sprintf("(uint4)(%#x, %#x, %#x, %#x)", w[0], w[1], w[2], w[3]) }
	k.Define(emit.Macros{"HAS_LEVELS": levels != nil, "FLOAT4": isFloat4, "LOW_BYTES": vector(words[0]), "HIGH_BYTES": vector(words[1])})
}

// factored returns a plane in the type half, with its factors multiplied in: each further plane would cost another load.
func factored(half tensor.DType, plane, factors ir.Value, number func(t tensor.DType, row, block ir.Expr) ir.Expr) ir.Value {
	if plane.Type == half && !factors.Exists() {
		return plane
	}
	v := ir.Map(half, plane.Shape, func(at []ir.Expr) ir.Expr { return number(impl.Float, at[0], at[1]) })
	if plane.IsConstant() && (!factors.Exists() || factors.IsConstant()) {
		return weight(v)
	}
	return v
}

// runVectors returns how much of a row a warp loads in one step: half a cache line of codes, or a cache line of halves.
func runVectors(p impl.MatMul) int {
	if p.Op.Bits > 0 {
		return 4
	}
	return 8
}

// worthInterleaving reports large weights of whole tiles. Those that something else reads would be stored twice.
func worthInterleaving(p impl.MatMul, vectors int) bool {
	// Each shape costs a kernel at load, and rows of halves are nearly as fast as they are.
	fewestVectors := 1 << 12
	if p.Op.Bits == 0 {
		fewestVectors = 1 << 19
	}
	shared := func(v ir.Value) bool { return v.Exists() && (!v.IsConstant() || !p.Uses.Private(v)) }
	return (p.Batch.Is(1) || p.Op.Slices > 0) && !slices.ContainsFunc(p.Operands[ir.MatMulB:], shared) &&
		vectors%runVectors(p) == 0 && p.N.MultipleOf(tileRows) && p.N.Fix()*vectors >= fewestVectors
}

// interleaved returns a constant matrix whose groups of rows take turns, a run of elements each.
func interleaved(v ir.Value, rows, run int) ir.Value {
	if rows == 1 || v.Dim(-1).Is(run) {
		return v
	}
	return weight(v.Reshape(v.Dim(-2).Div(rows), rows, v.Dim(-1).Div(run), run).Swap(1, 2))
}

// weight has the device compute a value once, at load.
func weight(recipe ir.Value) ir.Value {
	return ir.New(ir.Node{Type: recipe.Type, Shape: recipe.Shape, Op: ir.WeightOp{Recipe: recipe}})
}
