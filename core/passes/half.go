package passes

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Halve makes a float32 graph a float16 one between its inputs and outputs, for the option use_fp16. As in any such
// graph, only the operands and weights of products are rounded: sums and other values stay float32.
func Halve(outputs []ir.Value) []ir.Value {
	uses, constant := ir.UsesOf(outputs), map[ir.Value]bool{}
	return ir.Rewrite(outputs, func(old, v ir.Value) ir.Value {
		constant[old] = old.IsConstant() || !old.IsGiven() && !slices.ContainsFunc(old.Inputs(), func(input ir.Value) bool { return !constant[input] })
		if v.Type != tensor.Float32 || v.IsGiven() || constant[old] || v.Base() != v {
			return v
		}
		return v.With(func(n *ir.Node) {
			if !uses.IsOutput(old) {
				n.Type = tensor.Float16
			}
			switch op := n.Op.(type) {
			case ir.MatMulOp:
				op.Half = true
				n.Op = op
				halveOperands(n.Operands[:ir.MatMulScales])
			case ir.ConvOp:
				halveOperands(n.Operands)
			case ir.AttentionOp:
				op.Half = true
				n.Op = op
			}
		})
	})
}

func halveOperands(operands []ir.Value) {
	for i, operand := range operands {
		if operand.Exists() && operand.Type == tensor.Float32 {
			operands[i] = operand.Cast(tensor.Float16)
		}
	}
}
