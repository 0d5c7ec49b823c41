package lower

import (
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

var matrixOps = operators{
	"MatMul": one(func(n *Node) ir.Value { return matMul(n.Input(0), n.Input(1)) }),
}

// matMul follows NumPy: vectors are rows on the left and columns on the right, and leading axes broadcast.
func matMul(a, b ir.Value) ir.Value {
	switch {
	case a.Rank() == 0 || b.Rank() == 0:
		invalid("can't multiply %v by %v", a.Shape, b.Shape)
	case b.Rank() == 1:
		return ir.MatMul(a, b.Reshape(1, b.Shape)).Reshape(a.Shape[:a.Rank()-1])
	case a.Rank() == 1:
		return matMul(a.Reshape(1, a.Shape), b).Reshape(b.Shape[:b.Rank()-2], b.Dim(-1))
	}
	rows := b.Swap(b.Rank()-2, b.Rank()-1)
	if b.Rank() == 2 {
		return ir.MatMul(a, rows)
	}
	batch := ir.Broadcast(a.Shape[:a.Rank()-2], b.Shape[:b.Rank()-2])
	batched := func(v ir.Value) ir.Value { return v.Expand(sym.ShapeOf(batch, v.Shape[v.Rank()-2:])) }
	return ir.MatMul(batched(a), batched(rows))
}
