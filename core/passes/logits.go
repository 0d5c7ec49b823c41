package passes

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
)

// TakeRows returns some rows of logits [1, rows, vocabulary], before any other pass. Where they come from a product,
// through elementwise steps, only those rows are multiplied, by one kernel however many they are.
func TakeRows(logits, rows ir.Value) ir.Value {
	taken := logits.TakeSlices(1, rows)
	if logits.IsMap() {
		row := rows.At(ir.Axes(taken.Shape)[1])
		return taken.With(func(n *ir.Node) { n.Body = logits.Body.At(ir.With(ir.Axes(n.Shape), 1, row)...) }).
			WithLoads(func(source ir.Value, at []ir.Expr) ir.Expr {
				if !slices.Equal(source.Shape, logits.Shape) || at[1] != row {
					return ir.Expr{}
				}
				return TakeRows(source, rows).At(ir.With(at, 1, ir.Axis(1))...)
			})
	}
	if op, product := logits.Op.(ir.MatMulOp); product && op.Slices == 0 && logits.Operands[ir.MatMulB].Rank() == 2 {
		op.AnyRows = !rows.Dim(0).Is(1)
		return logits.With(func(n *ir.Node) {
			n.Op, n.Shape, n.Operands[ir.MatMulA] = op, taken.Shape, n.Operands[ir.MatMulA].TakeSlices(1, rows)
		})
	}
	return taken
}
