package ir

import (
	"math"
	"slices"

	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// ReduceOp combines the terms that Body gives over the extents Over. It has an epilogue.
type ReduceOp struct {
	// Combine is Add, Mul, Min, Max, And or Or.
	Combine *Func
	// Position, with Min or Max, makes the result the winning term's row-major index.
	Position Position
}

// Position says which of several equal terms a reduction reports.
type Position int

// The choices of Position.
const (
	NoPosition Position = iota
	First
	Last
)

// Name implements Primitive.
func (ReduceOp) Name() string { return "Reduce" }

// Reduce returns the value whose elements combine term(at, r) for every r within over.
func Reduce(op ReduceOp, t tensor.DType, shape, over sym.Shape, term func(at, r []Expr) Expr) Value {
	axes := Axes(sym.ShapeOf(shape, over))
	at := axes[:len(shape):len(shape)]
	body := term(at, axes[len(shape):])
	op.Combine.require(body.Type())
	varies := slices.ContainsFunc(body.Find(KindAxis), func(axis Expr) bool { return axis.Index() >= len(shape) })
	switch count := over.Count(); {
	case op.Position != NoPosition:
	case count.Is(0):
		return Full(t, shape, op.Identity(body.Type()))
	case count.Is(1):
		return Map(t, shape, func([]Expr) Expr { return body })
	case !varies && op.Combine == Add && t.IsInteger(): // The length of a mask of ones is shape arithmetic.
		return Map(t, shape, func([]Expr) Expr { return body.Mul(count) })
	}
	for axis := range over { // A partial product is checked before the next can overflow.
		if !over[:axis+1].Count().AtMost(math.MaxInt32) {
			invalid("each result would combine %v terms, which is more than 2^31-1", over)
		}
	}
	return New(Node{Type: t, Shape: shape, Op: op, Body: body, Over: over, Epilogue: Result(t, 0)})
}

// Identity returns the result of combining no terms of type t.
func (op ReduceOp) Identity(t tensor.DType) Expr {
	low, high := Limits(t)
	switch op.Combine {
	case Mul:
		return Literal(t, 1)
	case Min, And:
		return high
	case Max:
		return low
	}
	return Literal(t, 0)
}

// Limits returns the lowest and highest values of a type. For floats they are infinite.
func Limits(t tensor.DType) (low, high Expr) {
	switch {
	case t.IsFloat():
		return Literal(t, math.Inf(-1)), Literal(t, math.Inf(1))
	case t.IsSigned():
		return Literal(t, int64(-1)<<(t.Bits()-1)), Literal(t, ^(int64(-1) << (t.Bits() - 1)))
	}
	return Literal(t, 0), Literal(t, t.Wrap(-1))
}

// Reduce combines elements along axes, which stay in the shape with size 1.
func (v Value) Reduce(combine *Func, axes ...int) Value {
	return v.reduce(ReduceOp{Combine: combine}, v.Type, axes)
}

// ArgReduce returns the positions, as int64, of the Min or Max along an axis, which stays with size 1.
func (v Value) ArgReduce(combine *Func, position Position, axis int) Value {
	return v.reduce(ReduceOp{combine, position}, tensor.Int64, []int{axis})
}

// Mean averages along axes, which stay in the shape with size 1.
func (v Value) Mean(axes ...int) Value {
	count := sym.Const(1)
	for _, axis := range axes {
		count = count.Mul(v.Shape[axis])
	}
	return v.Reduce(Add, axes...).Div(count)
}

func (v Value) reduce(op ReduceOp, t tensor.DType, axes []int) Value {
	axes = slices.Compact(slices.Sorted(slices.Values(axes)))
	shape, over := v.Shape, sym.Shape{}
	for _, axis := range axes {
		shape, over = shape.With(axis, 1), append(over, v.Shape[axis])
	}
	return Reduce(op, t, shape, over, func(at, r []Expr) Expr {
		for i, axis := range axes {
			at = With(at, axis, r[i])
		}
		return v.At(at...)
	})
}

// Finish returns v with its epilogue applied to other results, which results loads for an element's coordinates.
func (v Value) Finish(results func(at []Expr) []Expr) Value {
	return Map(v.Type, v.Shape, func(at []Expr) Expr { return v.Epilogue.Given(results(at)...) })
}

func (v Value) finishFrom(result Value) Value {
	return v.Finish(func(at []Expr) []Expr { return []Expr{result.At(at...)} })
}
