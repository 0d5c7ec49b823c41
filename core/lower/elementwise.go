package lower

import (
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var elementwiseOps = operators{
	"Add":      binary(ir.Add),
	"Cast":     one(cast, "to saturate"),
	"Div":      binary(ir.Div),
	"Erf":      unary(ir.Erf),
	"Exp":      unary(ir.Exp),
	"Identity": one(func(n *Node) ir.Value { return n.Input(0) }),
	"Log":      unary(ir.Log),
	"Mul":      binary(ir.Mul),
	"Neg":      unary(ir.Neg),
	"Pow":      one(pow),
	"Sigmoid":  one(sigmoid),
	"Sqrt":     unary(ir.Sqrt),
	"Sub":      binary(ir.Sub),
	"Tanh":     unary(ir.Tanh),
}

func unary(f *ir.Func) operator {
	return one(func(n *Node) ir.Value { return n.Input(0).Apply(f) })
}

func binary(f *ir.Func) operator {
	return one(func(n *Node) ir.Value { return n.Input(0).Apply(f, n.Input(1)) })
}

func cast(n *Node) ir.Value { return n.Input(0).Cast(tensor.DType(n.Int("to"))) }

func pow(n *Node) ir.Value {
	x := n.Input(0)
	return x.Apply(ir.Pow, n.Input(1).Cast(x.Type.Compute()))
}

func sigmoid(n *Node) ir.Value {
	return n.Input(0).Each(func(x ir.Expr) ir.Expr {
		return ir.Literal(x.Type(), 1).Div(x.Apply(ir.Neg).Apply(ir.Exp).Add(1))
	})
}
