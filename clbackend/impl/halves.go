package impl

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// HalfType returns the type that a model lets a matrix unit round an operand to, or one that isn't valid.
func HalfType(operand ir.Value, allowsFloat16 bool) (half tensor.DType) {
	if operand.Type == tensor.BFloat16 {
		return tensor.BFloat16
	} else if allowsFloat16 {
		return tensor.Float16
	}
	return half
}

// Halves returns v in the type half, for a kernel that copies it without looking.
func Halves(v ir.Value, half tensor.DType) ir.Value {
	if v.Type == half {
		return v
	}
	return ir.Map(half, v.Shape, func(at []ir.Expr) ir.Expr { return v.Load(at...) })
}

// StoredHalves is emit.Gathered for vectors of 16 bytes of the type half.
func StoredHalves(v ir.Value, half tensor.DType) (source ir.Value, index ir.Expr, ok bool) {
	source, index, ok = emit.Gathered(v, 8)
	return source, index, ok && source.Type == half
}
