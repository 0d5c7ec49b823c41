package lower

import (
	"cmp"
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var matrixOps = operators{
	"Det":           one(det),
	"Einsum":        one(einsum, "equation").takes(unbounded),
	"Gemm":          one(gemm, gemmAttributes).takes(3),
	"GroupedMatMul": one(groupedMatMul, "transB").takes(4),
	"MatMul":        one(func(n *Node) ir.Value { return cmp.Or(n.matMulOfCodes(false), matMul(n.Input(0), n.Input(1))) }).takes(2),

	"com.microsoft.FusedGemm": one(fusedGemm, gemmAttributes, "activation="+activationChoices(),
		"activation_alpha activation_beta activation_gamma").takes(3),
	"com.microsoft.FusedMatMul":  one(fusedMatMul, "alpha transA transB transBatchA transBatchB").takes(2),
	"com.microsoft.GemmFastGelu": one(func(n *Node) ir.Value { return n.Plus(matMul(n.Input(0), n.Input(1)), 2).Each(tanhGelu) }).takes(3),
}

const gemmAttributes = "alpha beta transA transB"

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

// transposedIf swaps the last two axes of x when an attribute says so.
func (n *Node) transposedIf(attribute string, x ir.Value) ir.Value {
	if n.Flag(attribute, false) && x.Rank() > 1 {
		return x.Swap(x.Rank()-2, x.Rank()-1)
	}
	return x
}

// scaled multiplies x by a factor, which need not be whole even if x is.
func scaled(x ir.Value, factor float32) ir.Value {
	switch {
	case factor == 1:
		return x
	case x.Type.IsFloat(), factor == float32(int64(factor)):
		return x.Mul(factor)
	}
	return x.Cast(tensor.Float32).Mul(factor).Cast(x.Type)
}

func gemm(n *Node) ir.Value {
	y := matMul(n.transposedIf("transA", n.Input(0)), n.transposedIf("transB", n.Ranked(1, 2)))
	if !n.Flag("transA", false) {
		y = cmp.Or(n.matMulOfCodes(n.Flag("transB", false)), y)
	}
	y = scaled(y, n.Float("alpha", 1))
	if beta := n.Float("beta", 1); n.Has(2) && beta != 0 {
		return y.Add(scaled(n.Input(2), beta).Expand(y.Shape))
	}
	return y
}

func fusedGemm(n *Node) ir.Value {
	a := findActivation(n.Text("activation", "Affine"))
	given := slices.Clone(a.defaults)
	for i, parameter := range a.parameters {
		given[i] = n.Float("activation_"+parameter, given[i])
	}
	return gemm(n).Each(a.with(given...))
}

func fusedMatMul(n *Node) ir.Value {
	operand := func(x ir.Value, name string) ir.Value {
		if n.Flag("transBatch"+name, false) && x.Rank() > 2 {
			x = x.Move(0, x.Rank()-2)
		}
		return n.transposedIf("trans"+name, x)
	}
	return scaled(matMul(operand(n.Input(0), "A"), operand(n.Input(1), "B")), n.Float("alpha", 1))
}

func groupedMatMul(n *Node) ir.Value {
	x, weights := n.Ranked(0, 2), n.transposedIf("transB", n.Ranked(1, 3))
	groups := n.Shaped(2, x.Dim(0), n.Ranked(2, 2).Dim(1))
	if !x.Dim(1).Equal(weights.Dim(1)) {
		invalid("can't multiply %v by %v", x.Shape, weights.Shape)
	}
	y := ir.Reduce(summing, x.Type, sym.ShapeOf(groups.Shape, weights.Dim(2)), x.Shape[1:], func(at, k []ir.Expr) ir.Expr {
		return n.bounded(groups.At(at[:2]...), weights.Dim(0), func(group ir.Expr) ir.Expr {
			return x.At(at[0], k[0]).Mul(weights.At(group, k[0], at[2]))
		})
	})
	if n.Has(3) {
		return y.Add(n.gather(n.Shaped(3, weights.Dim(0), weights.Dim(2)), 0, groups))
	}
	return y
}

// det eliminates one column at a time, with the largest remaining element as the pivot.
func det(n *Node) ir.Value {
	x := n.RankedFrom(0, 2)
	batch, size := x.Shape[:x.Rank()-2], x.Dim(-1)
	matrices := n.Shaped(0, batch, size, size).Reshape(batch.Count(), size, size).Widen()
	final, _ := n.recur(size, []ir.Value{matrices, ir.Full(matrices.Type, matrices.Shape[:1], 1)}, nil, eliminate)
	return final[1].Cast(x.Type).Reshape(batch)
}

func eliminate(_ *Node, column sym.Dim, state, _ []ir.Value) (next, _ []ir.Value) {
	a, product, k := state[0], state[1], ir.Coord(column)
	best := ir.Reduce(firstLargest, ir.Coordinate, product.Shape, a.Shape[1:2],
		func(at, row []ir.Expr) ir.Expr { return ir.Select(row[0].AtLeast(k), a.At(at[0], row[0], k).Abs(), -1) })
	pivotRow := func(matrix, column ir.Expr) ir.Expr { return a.At(matrix, best.At(matrix), column) }
	reduced := ir.Map(a.Type, a.Shape, func(at []ir.Expr) ir.Expr {
		row, pivot := ir.Select(at[1].Equal(best.At(at[0])), k, at[1]), pivotRow(at[0], k)
		factor := ir.Select(pivot.Equal(0), 0, a.At(at[0], row, k).Div(pivot))
		return a.At(at[0], row, at[2]).Sub(factor.Mul(pivotRow(at[0], at[2])))
	})
	return []ir.Value{reduced, ir.Map(a.Type, product.Shape, func(at []ir.Expr) ir.Expr {
		pivot := pivotRow(at[0], k)
		return product.At(at...).Mul(ir.Select(best.At(at...).Equal(k), pivot, pivot.Neg()))
	})}, nil
}
