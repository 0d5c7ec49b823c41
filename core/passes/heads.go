package passes

import "github.com/ort-cl/ort_cl/core/ir"

// shareHeads lets an attention index the KV heads that the graph repeats for it.
func shareHeads(v ir.Value) ir.Value {
	k, kGroup := unrepeated(v.Operands[ir.AttentionK])
	values, vGroup := unrepeated(v.Operands[ir.AttentionV])
	switch {
	case kGroup != vGroup:
		return passOver(v, "grouped attention", "its keys and its values are repeated differently")
	case kGroup == 1:
		return v
	}
	return v.With(func(n *ir.Node) { n.Operands[ir.AttentionK], n.Operands[ir.AttentionV] = k, values })
}

// unrepeated returns the distinct heads of v, and how many adjacent ones are copies of each.
func unrepeated(v ir.Value) (ir.Value, int) {
	e, heads := moved(elementOf(v)), v.Dim(1).Fix()
	for group := heads; group > 1; group-- {
		if heads%group != 0 {
			continue
		}
		withHead := func(head ir.Expr) ir.Expr {
			return e.Replace(func(old ir.Expr, _ []ir.Expr) ir.Expr {
				if old == ir.Axis(1).Div(group) {
					return head
				}
				return ir.Expr{}
			})
		}
		if !dependsOn(withHead(ir.Coord(0)), 1) {
			return valueOf(v.Shape.With(1, heads/group), withHead(ir.Axis(1))), group
		}
	}
	return v, 1
}
