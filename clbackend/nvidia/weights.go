package nvidia

import (
	"errors"
	"fmt"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// vectorLength returns how many weights are in a load of 16 bytes, or why the kernels can't read them as they are stored.
func vectorLength(p impl.MatMul) (int, error) {
	zeros, length := p.Operands[ir.MatMulZeros], 8
	if p.Op.Bits > 0 {
		length = 32
	}
	_, static := p.K.Static()
	switch {
	case !p.Op.Half:
		return 0, errors.New("tensor cores would round the operands to float16")
	case p.Op.Bits != 0 && (p.Op.Bits != 4 || p.Op.Block < length):
		return 0, errors.New("it dequantises 4 bits in blocks of 32 or more")
	case zeros.Exists() && zeros.Type != tensor.Uint8:
		return 0, errors.New("it needs whole zero points")
	case !static || !p.K.MultipleOf(length):
		return 0, fmt.Errorf("K must be a fixed multiple of %d", length)
	}
	return length, nil
}

// defineWeights gives a kernel WEIGHTS, which has ROW_VECTORS in each row, and what quantised.cl reads.
func defineWeights(k *emit.Kernel, p impl.MatMul) {
	if p.Op.Bits == 0 {
		k.Raw("WEIGHTS", "uint4", halves(p.B))
		k.Define(emit.Macros{"VECTOR": 8, "ROW_VECTORS": p.K.Div(8)})
		return
	}
	packed, scales, zeros := p.Operands[ir.MatMulB], p.Operands[ir.MatMulScales], p.Operands[ir.MatMulZeros]
	scaleType := "ushort"
	if scales.Type != tensor.Float16 {
		scales, scaleType = scales.Cast(tensor.Float32), "float"
	}
	k.Define(emit.Macros{
		"VECTOR": 32, "ROW_VECTORS": packed.Dim(1).Div(16), "BLOCKS": scales.Dim(1),
		"SCALE_TYPE": scaleType, "HALF_SCALES": scales.Type == tensor.Float16, "HAS_ZEROS": zeros.Exists(),
	})
	k.Raw("WEIGHTS", "uint4", packed)
	k.Raw("SCALES", scaleType, scales)
	if zeros.Exists() {
		k.Raw("ZEROS", "uchar", zeros)
	}
}
