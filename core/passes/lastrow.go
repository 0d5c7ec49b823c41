package passes

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
)

// LastPosition returns the last position of logits [batch, length, vocabulary], before any other pass. Where they
// come from a product, through elementwise steps, only that position is multiplied.
func LastPosition(logits ir.Value) ir.Value {
	last := logits.Dim(1).Sub(1)
	sliced := logits.Slice(1, last, 1)
	switch {
	case last.Is(0):
		return logits
	case logits.IsMap():
		return sliced.With(func(n *ir.Node) { n.Body = logits.Body.At(ir.With(ir.Axes(n.Shape), 1, ir.Coord(last))...) }).
			WithLoads(func(source ir.Value, at []ir.Expr) ir.Expr {
				if !slices.Equal(source.Shape, logits.Shape) || at[1] != ir.Coord(last) {
					return ir.Expr{}
				}
				return LastPosition(source).At(ir.With(at, 1, ir.Coord(0))...)
			})
	}
	if _, product := logits.Op.(ir.MatMulOp); product && logits.Operands[ir.MatMulB].Rank() == 2 {
		return logits.With(func(n *ir.Node) {
			n.Shape, n.Operands[ir.MatMulA] = sliced.Shape, n.Operands[ir.MatMulA].Slice(1, last, 1)
		})
	}
	return sliced
}
