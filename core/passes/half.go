package passes

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// ToHalfPrecision makes a float32 graph one of the type half, float16 or bfloat16, between its inputs and outputs. As in any such
// graph, only the operands and weights of products are rounded: sums and other values stay float32.
func ToHalfPrecision(outputs []ir.Value, half tensor.DType) []ir.Value {
	uses, constant := ir.UsesOf(outputs), map[ir.Value]bool{}
	return ir.Rewrite(outputs, func(old, v ir.Value) ir.Value {
		constant[old] = old.IsConstant() || !old.IsGiven() && !slices.ContainsFunc(old.Inputs(), func(input ir.Value) bool { return !constant[input] })
		if v.Type != tensor.Float32 || v.IsGiven() || constant[old] || v.Base() != v {
			return v
		}
		return v.With(func(n *ir.Node) {
			if !uses.IsOutput(old) {
				n.Type = half
			}
			switch op := n.Op.(type) {
			case ir.MatMulOp:
				op.AllowFP16 = op.AllowFP16 || half == tensor.Float16
				n.Op = op
				halveOperands(n.Operands[:ir.MatMulScales], half)
			case ir.ConvOp:
				halveOperands(n.Operands, half)
			case ir.AttentionOp:
				op.AllowFP16 = op.AllowFP16 || half == tensor.Float16
				n.Op = op
			}
		})
	})
}

func halveOperands(operands []ir.Value, half tensor.DType) {
	for i, operand := range operands {
		if operand.Exists() && operand.Type == tensor.Float32 {
			operands[i] = operand.Cast(half)
		}
	}
}
