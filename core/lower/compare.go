package lower

import (
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Values between operators aren't rounded, so whether a narrow float has been depends on where it was stored. Whatever
// compares one therefore rounds it, and sees what an output would show.

var compareOps = operators{
	"Equal": comparison(ir.Equal, 0, 1), "Less": comparison(ir.Less, 0, 1), "LessOrEqual": comparison(ir.AtMost, 0, 1),
	"Greater": comparison(ir.Less, 1, 0), "GreaterOrEqual": comparison(ir.AtMost, 1, 0),
	"IsInf": predicate(isInf, "detect_negative detect_positive"),
	"IsNaN": predicate(func(_ *Node, x ir.Expr) ir.Expr { return x.IsNaN() }),
	"Sign":  pointwise(sign),
}

// compared returns x, an element of v, in v's declared type.
func compared(v ir.Value, x ir.Expr) ir.Expr {
	if !v.Type.IsFloat() || v.IsGiven() {
		return x
	}
	return x.Cast(v.Type)
}

// forRanking is compared for finding an order. Numbers beyond the type's range keep theirs.
func forRanking(v ir.Value, x ir.Expr) ir.Expr {
	rounded := compared(v, x)
	if rounded == x {
		return x
	}
	return ir.Select(x.Abs().AtMost(v.Type.Largest()), rounded, x)
}

// positionOf is ArgReduce of the ranked elements.
func positionOf(x ir.Value, combine *ir.Func, position ir.Position, axis int) ir.Value {
	return x.ArgReduce(combine, position, axis).With(func(n *ir.Node) { n.Body = forRanking(x, n.Body) })
}

// comparison applies f to two inputs, in the order given.
func comparison(f *ir.Func, first, second int) operator {
	return one(func(n *Node) ir.Value {
		a, b := n.Input(first), n.Input(second)
		return ir.Zip(ir.Truth, func(x ...ir.Expr) ir.Expr { return compared(a, x[0]).Apply(f, compared(b, x[1])) }, a, b)
	}).takes(2)
}

func predicate(f func(*Node, ir.Expr) ir.Expr, attributes ...string) operator {
	return one(func(n *Node) ir.Value {
		return ir.Zip(ir.Truth, func(x ...ir.Expr) ir.Expr { return f(n, x[0]) }, n.Input(0))
	}, attributes...)
}

func isInf(n *Node, x ir.Expr) ir.Expr {
	x = compared(n.Input(0), x)
	return x.Equal(infinity).And(n.Flag("detect_positive", true)).Or(x.Equal(negativeInfinity).And(n.Flag("detect_negative", true)))
}

func sign(n *Node, x ir.Expr) ir.Expr {
	x = compared(n.Input(0), x)
	return ir.Select(x.Greater(0), 1, ir.Select(x.Less(0), -1, x))
}

// isNonZero is a Cast to bool.
func isNonZero(v ir.Value) ir.Value {
	if v.Type == tensor.Bool {
		return v
	}
	return ir.Zip(ir.Truth, func(x ...ir.Expr) ir.Expr { return compared(v, x[0]).Cast(ir.Truth) }, v)
}
