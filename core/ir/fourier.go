package ir

import (
	"math"

	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// FourierOp transforms signals [count, period, 1 or 2] into their first bins [count, bins, 2]. It has an epilogue.
type FourierOp struct {
	// Inverse makes the exponent positive. Nothing is divided by the period.
	Inverse bool
}

// LargestRadix bounds the prime factors of a period, and a period that varies, since those are summed directly.
const LargestRadix = 64

// Name implements Primitive.
func (FourierOp) Name() string { return "Fourier" }

// Fourier returns so many bins of each signal's spectrum.
func Fourier(op FourierOp, signals Value, bins sym.Dim) Value {
	return New(Node{Type: signals.Type, Shape: sym.ShapeOf(signals.Dim(0), bins, 2), Op: op, Operands: []Value{signals}, Epilogue: Result(signals.Type, 0)})
}

// CosineOfTurn returns cos(2 pi i / period). It reduces the angle in integers, so that symmetries, zeros and ones
// are exact.
func CosineOfTurn(t tensor.DType, i Expr, period sym.Dim) Expr {
	i = i.Cast(tensor.Int64).Abs().Rem(period)
	quarters := i.Like(period).Sub(i.Min(i.Like(period).Sub(i)).Mul(4))
	angle := func(quarters Expr) Expr { return quarters.Cast(t).Div(period).Mul(math.Pi / 2) }
	steep := angle(quarters.Like(period).Sub(quarters.Abs())).Apply(Cos)
	return Select(quarters.Abs().Mul(2).AtMost(period), angle(quarters).Apply(Sin), Select(quarters.Less(0), steep.Neg(), steep))
}

// Turns returns the table [period, 2] of exp(2 pi i k / period), where the exponent has the transform's sign.
func (op FourierOp) Turns(t tensor.DType, period sym.Dim) Value {
	return Map(t, sym.ShapeOf(period, 2), func(at []Expr) Expr {
		if op.Inverse {
			return CosineOfTurn(t, at[0].Mul(4).Sub(at[1].Mul(period)), period.Mul(4))
		}
		return CosineOfTurn(t, at[0].Mul(4).Add(at[1].Mul(period)), period.Mul(4))
	}).WithOp(MapOp{Stored: true})
}

// Decompose implements Composite. It takes a signal as a matrix, transforms the columns, turns each element, and
// transforms the rows. So a transform that is too long for a kernel becomes two that aren't.
func (op FourierOp) Decompose(v Value) Value {
	const longestDirect = 8
	x := v.Operands[0]
	count, period, parts, turns := x.Dim(0), x.Dim(1), x.Dim(2), op.Turns(x.Type, x.Dim(1))
	// turned is what one part of a number gives to one part of its product with a turn.
	turned := func(number, from, to, turn Expr) Expr {
		product := number.Mul(turns.At(turn, from.Add(to).Rem(2)))
		return Select(to.Less(from), product.Neg(), product)
	}
	rows := 1
	if length, static := period.Static(); static && length > longestDirect {
		for rows = int(math.Sqrt(float64(length))); length%rows != 0; rows-- {
		}
	}
	if rows == 1 {
		return v.finishFrom(Reduce(ReduceOp{Combine: Add}, x.Type, v.Shape, x.Shape[1:], func(at, term []Expr) Expr {
			return turned(x.At(at[0], term[0], term[1]), term[1], at[2], at[1].Mul(term[0]).Rem(period))
		}))
	}
	columns := period.Div(rows)
	down := x.Reshape(count, rows, columns, parts).Swap(1, 2).Reshape(count.Mul(columns), rows, parts)
	down = Fourier(op, down, sym.Const(rows)).Reshape(count, columns, rows, 2)
	across := Map(x.Type, sym.ShapeOf(count, rows, columns, 2), func(at []Expr) Expr {
		part := func(i int) Expr {
			return turned(down.At(at[0], at[2], at[1], Coord(i)), Coord(i), at[3], at[1].Mul(at[2]))
		}
		return part(0).Add(part(1))
	})
	across = Fourier(op, across.Reshape(count.Mul(rows), columns, 2), columns).Reshape(count, rows, columns, 2)
	return v.Finish(func(at []Expr) []Expr { return []Expr{across.At(at[0], at[1].Rem(rows), at[1].Div(rows), at[2])} })
}
