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

var errRounds = errors.New("tensor cores would round the operands to float16")

// gemmSpan is how many weights a lane of a tiled product loads the scales of.
const gemmSpan = 32

// vectorLength returns how many weights are in a load of 16 bytes, or why the kernels can't read them as they are stored.
func vectorLength(p impl.MatMul) (int, error) {
	if !p.Op.Half {
		return 0, errRounds
	}
	length, unit := 8, 8
	if q := p.Quantised(); q.Bits > 0 {
		length = 128 / q.Bits
		unit = max(length, gemmSpan)
		switch {
		case q.Levels != nil:
			return 0, errors.New("it needs evenly spaced levels")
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

// defineWeights gives a kernel WEIGHTS, which has ROW_VECTORS in each row, and what weights.cl reads, span weights' worth at a time.
func defineWeights(k *emit.Kernel, p impl.MatMul, vector, span int) {
	q, rows, vectors := p.Quantised(), 1, p.K.Fix()/vector
	if q.Bits > 0 {
		vectors = q.Codes.Dim(1).Fix() / 16
	}
	if worthInterleaving(p, vectors) {
		rows = tileRows
	}
	k.Define(emit.Macros{"VECTOR": vector, "ROW_VECTORS": vectors, "INTERLEAVED": rows, "RUN": runVectors(p)})
	if q.Bits == 0 {
		k.Raw("WEIGHTS", "uint4", interleaved(halves(p.B), rows, runVectors(p)*vector))
		return
	}
	// Both kernels read one layout.
	widest := max(vector, gemmSpan)
	blocks, scaleType := impl.CeilDiv(widest, q.Block), "ushort"
	if span > q.Block {
		scaleType = "uint"
	}
	k.Define(emit.Macros{
		"SPAN": span, "WIDEST_SPAN": widest, "BLOCKS": q.Scales.Dim(1),
		"EXTRA_BITS": q.ExtraBits(), "HAS_ZEROS": q.Zeros.Exists(), "HAS_MINIMUMS": q.Minimums.Exists(),
	})
	k.Raw("WEIGHTS", "uint4", interleaved(q.Codes, rows, runVectors(p)*16))
	k.Raw("SCALES", scaleType, interleaved(factored(q.Scales, q.ScaleFactors, q.Scale), rows, blocks))
	if q.Minimums.Exists() {
		k.Raw("MINIMUMS", scaleType, interleaved(factored(q.Minimums, q.MinimumFactors, q.Minimum), rows, blocks))
	}
	if q.Zeros.Exists() {
		k.Raw("ZEROS", "uchar", interleaved(q.Zeros, rows, blocks))
	}
	if q.HighBits.Exists() {
		k.Raw("HIGH_BITS", "uint", interleaved(q.HighBits, rows, widest*q.ExtraBits()/8))
	}
}

// factored returns a plane as float16, with its factors multiplied in: each further plane would cost another load.
func factored(plane, factors ir.Value, number func(t tensor.DType, row, block ir.Expr) ir.Expr) ir.Value {
	if plane.Type == tensor.Float16 && !factors.Exists() {
		return plane
	}
	v := ir.Map(tensor.Float16, plane.Shape, func(at []ir.Expr) ir.Expr { return number(impl.Float, at[0], at[1]) })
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
	return p.Batch.Is(1) && !slices.ContainsFunc(p.Operands[ir.MatMulB:], shared) &&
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
