package ir

import (
	"math/bits"

	"github.com/ort-cl/ort_cl/core/sym"
)

// search returns the largest i in low..high for which holds(i), which is true up to some point and is not asked of low.
// The range is at most span long.
func search(low, high Expr, span int, holds func(i Expr) Expr) Expr {
	for step := 1 << bits.Len(uint(span)) >> 1; step > 0; step /= 2 {
		next := low.Add(step)
		low = low.Add(Select(Select(next.AtMost(high), holds(next), false), Coord(step), 0))
	}
	return low
}

// CountBelow returns how many elements of a sorted vector are less than x.
func (v Value) CountBelow(x Expr) Expr {
	return search(Coord(0), Coord(v.Dim(0)), Reach(v.Dim(0)), func(count Expr) Expr { return v.At(count.Sub(1)).Less(x) })
}

// SortOp gives the coordinates that sort each row of a matrix. Equal elements keep their order, and NaN is the largest.
type SortOp struct{ Descending bool }

// The two orders.
var Ascending, Descending = SortOp{}, SortOp{Descending: true}

// Name implements Primitive.
func (SortOp) Name() string { return "Sort" }

// Before reports whether a must come before b.
func (op SortOp) Before(a, b Expr) Expr {
	if op.Descending {
		a, b = b, a
	}
	return a.Less(b).Or(b.IsNaN().And(a.IsNaN().Not()))
}

// Order returns the coordinates that sort v along an axis.
func (v Value) Order(axis int, op SortOp) Value {
	if Reach(v.Shape[axis]) <= 1 {
		return Iota(v.Shape, axis)
	}
	last := v.Rank() - 1
	keys := v.Move(axis, last)
	rows := keys.Reshape(keys.Shape[:last].Count(), keys.Dim(last))
	return New(Node{Type: Coordinate, Shape: rows.Shape, Op: op, Operands: []Value{rows}}).Reshape(keys.Shape).Move(last, axis)
}

// Decompose implements Composite.
func (op SortOp) Decompose(v Value) Value {
	order, length := Iota(v.Shape, 1), Coord(v.Dim(1))
	// Each pass merges pairs of sorted runs. An output finds how many of those before it come from the left run.
	for width := 1; width < Reach(v.Dim(1)); width *= 2 {
		runs := order
		order = Map(Coordinate, v.Shape, func(at []Expr) Expr {
			entry := func(i Expr) Expr { return runs.At(at[0], i) }
			key := func(i Expr) Expr { return v.Operands[0].At(at[0], entry(i)) }
			rank := at[1].Rem(2 * width)
			left := at[1].Sub(rank)
			right := left.Add(width).Min(length)
			end := right.Add(length.Sub(right).Min(width))
			taken := search(rank.Sub(end.Sub(right)).Max(0), rank.Min(right.Sub(left)), width, func(taken Expr) Expr {
				return op.Before(key(right.Add(rank).Sub(taken)), key(left.Add(taken).Sub(1))).Not()
			})
			a, b := left.Add(taken), right.Add(rank).Sub(taken)
			fromRight := Select(a.Less(right).And(b.Less(end)), op.Before(key(b), key(a)), b.Less(end))
			return entry(Select(fromRight, b, a))
		})
	}
	return order
}

// Best returns the first k coordinates of Order, in linear time if k is small. No element comes after last.
//
// The best k elements lie in the k chunks whose own best come first, so the search goes on among those alone.
func (v Value) Best(axis int, k sym.Dim, op SortOp, last Expr) Value {
	const chunk = 16
	length := v.Shape[axis]
	if k.Equal(0) || length.AtMost(k.Mul(2*chunk)) {
		return v.Order(axis, op).Slice(axis, 0, k)
	}
	keys := v
	if !v.IsGiven() {
		keys = v.Each(func(x Expr) Expr { return x }).WithOp(MapOp{Stored: true})
	}
	key := func(at []Expr, i Expr) Expr { return Select(i.Less(length), keys.At(With(at, axis, i)...), last) }
	leaders := Map(v.Type.Compute(), v.Shape.With(axis, length.CeilDiv(chunk)), func(at []Expr) Expr {
		best := last
		for i := range chunk {
			next := keys.At(With(at, axis, at[axis].Mul(chunk).Add(i).Min(length.Sub(1)))...)
			best = Select(op.Before(next, best), next, best)
		}
		return best
	})
	chunks := leaders.Best(axis, k, op, last)
	chunks = chunks.Take(axis, chunks.Order(axis, Ascending)) // So that equal elements keep their order.
	places := Map(Coordinate, v.Shape.With(axis, k.Mul(chunk)), func(at []Expr) Expr {
		return chunks.At(With(at, axis, at[axis].Div(chunk))...).Mul(chunk).Add(at[axis].Rem(chunk))
	})
	candidates := Map(v.Type.Compute(), places.Shape, func(at []Expr) Expr { return key(at, places.At(at...)) })
	return places.Take(axis, candidates.Order(axis, op).Slice(axis, 0, k))
}
