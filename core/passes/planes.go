package passes

import "github.com/ort-cl/ort_cl/core/ir"

// storePlanes makes constants of the planes of quantised weights that hold one number, such as a whole tensor's scale.
// Only products whose planes are all constant are merged, or streamed.
func storePlanes(outputs []ir.Value) []ir.Value {
	return ir.Rewrite(outputs, func(_, v ir.Value) ir.Value {
		if op, _ := v.Op.(ir.MatMulOp); op.Bits == 0 {
			return v
		}
		return v.With(func(n *ir.Node) {
			for i := ir.MatMulB; i < len(n.Operands); i++ {
				if plane := n.Operands[i]; plane.Exists() && plane.IsMap() && plane.IsFixed() && len(plane.Inputs()) == 0 {
					n.Operands[i] = hoist(plane)
				}
			}
		})
	})
}
