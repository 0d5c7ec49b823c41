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

// vectorLength returns how many weights are in a load of 16 bytes, or why the kernels can't read them as they are stored.
func vectorLength(p impl.MatMul) (int, error) {
	zeros, length := p.Operands[ir.MatMulZeros], 8
	if p.Op.Bits > 0 {
		length = 32
	}
	_, static := p.K.Static()
	switch {
	case !p.Op.Half:
		return 0, errRounds
	case p.Op.Bits != 0 && !p.HasNibbles(length):
		return 0, errors.New("it dequantises plain 4 bits in blocks of a multiple of 32")
	case zeros.Exists() && zeros.Type != tensor.Uint8:
		return 0, errors.New("it needs whole zero points")
	case !static || !p.K.MultipleOf(length):
		return 0, fmt.Errorf("the rows' length must be a fixed multiple of %d", length)
	}
	return length, nil
}

// defineWeights gives a kernel WEIGHTS, which has ROW_VECTORS in each row, and what weights.cl reads.
func defineWeights(k *emit.Kernel, p impl.MatMul, vector int) {
	weights, scales, zeros := p.Operands[ir.MatMulB], p.Operands[ir.MatMulScales], p.Operands[ir.MatMulZeros]
	rows, vectors := 1, p.K.Fix()/vector
	if p.Op.Bits > 0 {
		vectors = weights.Dim(1).Fix() / 16
	}
	if worthInterleaving(p, vectors) {
		rows = tileRows
	}
	k.Define(emit.Macros{"VECTOR": vector, "ROW_VECTORS": vectors, "INTERLEAVED": rows, "RUN": runVectors(p)})
	if p.Op.Bits == 0 {
		k.Raw("WEIGHTS", "uint4", interleaved(halves(p.B), rows, runVectors(p)*vector))
		return
	}
	scaleType := "ushort"
	if scales.Type != tensor.Float16 {
		scales, scaleType = scales.Cast(tensor.Float32), "float"
	}
	k.Define(emit.Macros{
		"BLOCKS": scales.Dim(1), "SCALE_TYPE": scaleType, "HALF_SCALES": scales.Type == tensor.Float16, "HAS_ZEROS": zeros.Exists(),
	})
	k.Raw("WEIGHTS", "uint4", interleaved(weights, rows, runVectors(p)*16))
	k.Raw("SCALES", scaleType, interleaved(scales, rows, 1))
	if zeros.Exists() {
		k.Raw("ZEROS", "uchar", interleaved(zeros, rows, 1))
	}
}

// runVectors returns how much of a row a warp loads in one step: 128 quantised weights, or a cache line of halves.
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
	recipe := v.Reshape(v.Dim(-2).Div(rows), rows, v.Dim(-1).Div(run), run).Swap(1, 2)
	return ir.New(ir.Node{Type: v.Type, Shape: recipe.Shape, Op: ir.WeightOp{Recipe: recipe}})
}
