package passes

import "github.com/ort-cl/ort_cl/core/ir"

// Each of these returns the composite that a value's formula amounts to, or else the value.
var formulas = []func(ir.Value) ir.Value{
	recogniseNorm,
	recogniseSoftmax,
}

// recognise turns the plain operators of an export into the composites that fused operators lower to.
func recognise(outputs []ir.Value, accepts func(ir.Value) bool) []ir.Value {
	outputs = ir.Rewrite(outputs, func(_, v ir.Value) ir.Value {
		for _, formula := range formulas {
			v = formula(v)
		}
		return recogniseAttention(v, accepts)
	})
	return shareEqual(ir.Rewrite(outputs, func(_, v ir.Value) ir.Value {
		switch op := v.Op.(type) {
		case ir.AttentionOp:
			if _, paged := ir.PagingOf(v); !paged {
				return attendToCaches(startAtLastKey(shareHeads(v)))
			}
		case ir.MatMulOp:
			// Rotary angles are a product of positions and frequencies, with nothing to add up.
			if v.Operands[ir.MatMulA].Dim(-1).Is(1) {
				return op.Decompose(v)
			}
		}
		return v
	}))
}
