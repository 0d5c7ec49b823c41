package model

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/tensor"
)

// A precision says how activations and matrices are stored.
type precision struct {
	real, weights tensor.DType
	// bits is 0 for floats.
	bits int
	// mixed searches zero points too, and spends 8 bits where they matter most. plain rounds as llama.cpp's Q4_0 does.
	mixed, plain bool
}

// bf16's graph is float32, which stock ONNX Runtime runs. A generator finds the precision in its metadata.
var precisions = map[string]precision{
	"fp32":       {real: tensor.Float32, weights: tensor.Float32},
	"fp16":       {real: tensor.Float16, weights: tensor.Float16},
	"bf16":       {real: tensor.Float32, weights: tensor.BFloat16},
	"int8":       {real: tensor.Float16, weights: tensor.Float16, bits: 8},
	"int4":       {real: tensor.Float16, weights: tensor.Float16, bits: 4, mixed: true},
	"int4-mixed": {real: tensor.Float16, weights: tensor.Float16, bits: 4, mixed: true},
	"int4-plain": {real: tensor.Float16, weights: tensor.Float16, bits: 4, plain: true},
}

const usualPrecision, precisionKey = "fp16", "ort_cl.precision"

func precisionNamed(name string) precision {
	p, known := precisions[cmp.Or(name, usualPrecision)]
	if !known {
		invalid("precision: got %q, want one of %s", name, strings.Join(slices.Sorted(maps.Keys(precisions)), ", "))
	}
	return p
}

// narrowModel is the hidden size below which a model suffers enough to give its values 8 bits. Above it, one product
// for Q, K and V is worth more.
const narrowModel = 2048

// bitsFor returns 0 for a matrix that stays floats.
func (p precision) bitsFor(r role, hidden int) int {
	switch {
	case p.plain && r == table, r == routes:
		return 0
	case p.mixed && (r == table || r == head || r == values && hidden < narrowModel):
		return 8
	}
	return p.bits
}
