package ir

import (
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Truth is the type of conditions.
const Truth = tensor.Bool

// Zip broadcasts values together and computes each element from theirs.
func Zip(t tensor.DType, element func(x ...Expr) Expr, values ...Value) Value {
	shapes := make([]sym.Shape, len(values))
	for i, v := range values {
		shapes[i] = v.Shape
	}
	return Map(t, Broadcast(shapes...), func(at []Expr) Expr {
		loads := make([]Expr, len(values))
		for i, v := range values {
			loads[i] = v.AtBroadcast(at)
		}
		return element(loads...)
	})
}

// Each computes each element from v's.
func (v Value) Each(element func(x Expr) Expr) Value {
	return Map(v.Type, v.Shape, func(at []Expr) Expr { return element(v.At(at...)) })
}

// Like returns x if it is a Value, and otherwise a scalar of v's type, from anything that Literal takes.
func (v Value) Like(x any) Value {
	if value, ok := x.(Value); ok {
		return value
	}
	return Full(v.Type, sym.Shape{}, x)
}

// Apply returns f(v), or f(v, x) with broadcasting, for an x that Like takes.
func (v Value) Apply(f *Func, x ...any) Value {
	if len(x) == 0 {
		return v.Each(func(e Expr) Expr { return e.Apply(f) })
	}
	t := v.Type
	if f.Test {
		t = Truth
	}
	return Zip(t, func(e ...Expr) Expr { return e[0].Apply(f, e[1]) }, v, v.Like(x[0]))
}

// Cast converts v, with t's rounding.
func (v Value) Cast(t tensor.DType) Value {
	if v.Type == t {
		return v
	}
	return Zip(t, func(e ...Expr) Expr { return e[0].Cast(t) }, v)
}

// Where picks from yes or no, of which one may be a scalar, by the bools in v.
func (v Value) Where(yes, no any) Value {
	typed, ok := yes.(Value)
	if !ok {
		typed = no.(Value)
	}
	return Zip(typed.Type, func(e ...Expr) Expr { return Select(e[0], e[1], e[2]) }, v, typed.Like(yes), typed.Like(no))
}

// Add returns v + x.
func (v Value) Add(x any) Value { return v.Apply(Add, x) }

// Sub returns v - x.
func (v Value) Sub(x any) Value { return v.Apply(Sub, x) }

// Mul returns v * x.
func (v Value) Mul(x any) Value { return v.Apply(Mul, x) }

// Div returns v / x.
func (v Value) Div(x any) Value { return v.Apply(Div, x) }

// Widen returns v in the type that it is computed in, so that it isn't rounded where it has to be stored.
func (v Value) Widen() Value { return v.Cast(v.Type.Compute()) }

// Clamp limits v to a range. NaN stays NaN.
func (v Value) Clamp(low, high any) Value { return v.Apply(Max, low).Apply(Min, high) }
