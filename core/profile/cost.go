package profile

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

// traffic allows for a gather or a slice, which reads no more of a tensor than it has loads to make.
func traffic(subject ir.Value, operand device.Operand, bytes int, env sym.Env) int {
	loads := slices.DeleteFunc(subject.Body.Find(ir.KindLoad), func(load ir.Expr) bool { return load.Source().Base() != operand.Value })
	if len(loads) == 0 {
		return bytes
	}
	return min(bytes, operand.Value.Type.Compute().Bytes(len(loads)*subject.Shape.Count().Mul(subject.Over.Count()).Eval(env)))
}

// flops counts a multiplication and an addition for each term of a product.
func flops(v ir.Value, env sym.Env) int {
	var terms sym.Dim
	switch op := v.Op.(type) {
	case ir.MatMulOp:
		terms = v.Shape.Count().Mul(op.Parts).Mul(v.Operands[ir.MatMulA].Dim(-1))
	case ir.ConvOp:
		terms = v.Shape.Count().Mul(v.Operands[ir.ConvW].Shape[1:].Count())
	case ir.ReduceOp:
		if op.Combine == ir.Add && v.Body.Kind() == ir.KindApply && v.Body.Func() == ir.Mul {
			terms = v.Shape.Count().Mul(v.Over.Count())
		}
	case ir.AttentionOp:
		keys := v.Operands[ir.AttentionK]
		terms = v.Shape[:3].Count().Mul(keys.Dim(2)).Mul(keys.Dim(3).Add(v.Dim(3)))
	}
	return 2 * terms.Eval(env)
}

// usesLiveLength reports the primitives that touch as much of a cache as a length on the device says.
func usesLiveLength(v ir.Value) bool {
	_, attends := v.Op.(ir.AttentionOp)
	return attends && v.Operands[ir.AttentionStart].Exists() || v.Op == ir.CacheAppendOp{InPlace: true}
}
