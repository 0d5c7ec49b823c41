package ir

import (
	"math"

	"github.com/ort-cl/ort_cl/core/tensor"
)

// simplify returns a simpler form of an application, or no expression.
func simplify(d exprData) Expr {
	a, constantA := d.a.Constant()
	b, constantB := d.b.Constant()
	switch {
	case constantA && (constantB || !d.b.Exists()):
		return Literal(d.dtype, d.fn.Eval(d.a.Type(), a, b))
	case d.a.Kind() == KindInt && d.b.Kind() == KindInt:
		return foldDims(d)
	case d.a.Type() == tensor.Bool:
		return simplifyLogic(d)
	case d.a.Type().IsInteger():
		return simplifyInteger(d)
	case (d.fn == Mul || d.fn == Div) && d.b.Is(1):
		return d.a
	case d.fn == Pow && d.b.Is(2):
		return d.a.Mul(d.a)
	case d.fn == Erf && d.a.Func() == Div:
		// An exact quotient is slow, and erf magnifies no error. GELU is written so.
		if divisor, constant := d.a.Args()[1].Constant(); constant && math.Abs(divisor.Float) > 1e-30 && math.Abs(divisor.Float) < 1e30 {
			return d.a.Args()[0].Mul(1 / divisor.Float).Apply(Erf)
		}
	}
	return Expr{}
}

// foldDims does shape arithmetic on the host. Comparisons become guards.
func foldDims(d exprData) Expr {
	a, b := d.a.Dim(), d.b.Dim()
	var result any
	switch d.fn {
	case Add:
		result = a.Add(b)
	case Sub:
		result = a.Sub(b)
	case Mul:
		result = a.Mul(b)
	case Min:
		result = a.Min(b)
	case Max:
		result = a.Max(b)
	case Equal:
		result = a.Equal(b)
	case Less:
		result = !b.AtMost(a)
	case AtMost:
		result = a.AtMost(b)
	case Div, Rem:
		if !a.AtLeast(0) || !b.AtLeast(1) { // Dims round down, expressions toward zero.
			return Expr{}
		}
		result = a.Div(b)
		if d.fn == Rem {
			result = a.Mod(b)
		}
	default:
		return Expr{}
	}
	return Literal(d.dtype, result)
}

func simplifyLogic(d exprData) Expr {
	switch {
	case d.fn == And && (d.a.Is(1) || d.b.Is(0)), d.fn == Or && (d.a.Is(0) || d.b.Is(1)):
		return d.b
	case d.fn == And && (d.b.Is(1) || d.a.Is(0)), d.fn == Or && (d.b.Is(0) || d.a.Is(1)):
		return d.a
	}
	return Expr{}
}

func simplifyInteger(d exprData) Expr {
	a, b := d.a, d.b
	switch {
	case (d.fn == Add || d.fn == Sub) && b.Is(0), (d.fn == Mul || d.fn == Div) && b.Is(1), d.fn == Mul && a.Is(0):
		return a
	case d.fn == Add && a.Is(0), d.fn == Mul && (a.Is(1) || b.Is(0)):
		return b
	case d.fn == Rem && b.Is(1):
		return Literal(d.dtype, 0)
	case d.fn == Add && b.Func() == Rem && a.Func() == Mul:
		// x/n*n + x%n is x: the address of coordinates that were split from an index.
		x, n := b.data().a, b.data().b
		if a == x.Div(n).Mul(n) {
			return x
		}
	}
	return Expr{}
}
