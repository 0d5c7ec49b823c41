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
	return search(Coord(0), Coord(v.Dim(0)), reach(v.Dim(0)), func(count Expr) Expr { return v.At(count.Sub(1)).Less(x) })
}

// Ascending orders numbers from the smallest, with NaN last.
func Ascending(a, b Expr) Expr { return a.Less(b).Or(b.IsNaN().And(a.IsNaN().Not())) }

// Descending is the reverse of Ascending.
func Descending(a, b Expr) Expr { return Ascending(b, a) }

// Order returns the coordinates that sort v along an axis. Equal elements keep their order.
func (v Value) Order(axis int, before func(a, b Expr) Expr) Value {
	if length, static := v.Shape[axis].Static(); static && length > 2 && length <= longestCounted && v.Shape.Count().AtMost(mostComparisons/length) {
		return v.orderByCounting(axis, before)
	}
	order, length := Iota(v.Shape, axis), Coord(v.Shape[axis])
	// Each pass merges pairs of sorted runs. An output finds how many of those before it come from the left run.
	for width := 1; width < reach(v.Shape[axis]); width *= 2 {
		runs := order
		order = Map(Coordinate, v.Shape, func(at []Expr) Expr {
			entry := func(i Expr) Expr { return runs.At(With(at, axis, i)...) }
			key := func(i Expr) Expr { return v.At(With(at, axis, entry(i))...) }
			rank := at[axis].Rem(2 * width)
			left := at[axis].Sub(rank)
			right := left.Add(width).Min(length)
			end := right.Add(length.Sub(right).Min(width))
			taken := search(rank.Sub(end.Sub(right)).Max(0), rank.Min(right.Sub(left)), width, func(taken Expr) Expr {
				return before(key(right.Add(rank).Sub(taken)), key(left.Add(taken).Sub(1))).Not()
			})
			a, b := left.Add(taken), right.Add(rank).Sub(taken)
			fromRight := Select(a.Less(right).And(b.Less(end)), before(key(b), key(a)), b.Less(end))
			return entry(Select(fromRight, b, a))
		})
	}
	return order
}

// Within these bounds, comparing every pair takes less time than the launches of merging.
const longestCounted, mostComparisons = 1 << 10, 1 << 23

// orderByCounting finds each element's rank, and then each rank's element.
func (v Value) orderByCounting(axis int, before func(a, b Expr) Expr) Value {
	keys, over := v.Each(func(x Expr) Expr { return x }).WithOp(MapOp{Stored: true}), v.Shape[axis:axis+1]
	ranks := Reduce(ReduceOp{Combine: Add}, Coordinate, v.Shape, over, func(at, other []Expr) Expr {
		own, theirs := keys.At(at...), keys.At(With(at, axis, other[0])...)
		return Select(other[0].Less(at[axis]), before(own, theirs).Not(), before(theirs, own)).Cast(Coordinate)
	})
	return Reduce(ReduceOp{Combine: Max}, Coordinate, v.Shape, over, func(at, other []Expr) Expr {
		return Select(ranks.At(With(at, axis, other[0])...).Equal(at[axis]), other[0], 0)
	})
}

// Best returns the first k coordinates of Order, in linear time if k is small. No element comes after last.
//
// The best k elements lie in the k chunks whose own best come first, so the search goes on among those alone.
func (v Value) Best(axis int, k sym.Dim, before func(a, b Expr) Expr, last Expr) Value {
	const chunk = 16
	length := v.Shape[axis]
	if k.Equal(0) || length.AtMost(k.Mul(2*chunk)) {
		return v.Order(axis, before).Slice(axis, 0, k)
	}
	keys := v.Each(func(x Expr) Expr { return x }).WithOp(MapOp{Stored: true})
	key := func(at []Expr, i Expr) Expr { return Select(i.Less(length), keys.At(With(at, axis, i)...), last) }
	leaders := Map(v.Type, v.Shape.With(axis, length.CeilDiv(chunk)), func(at []Expr) Expr {
		best := last
		for i := range chunk {
			next := key(at, at[axis].Mul(chunk).Add(i))
			best = Select(before(next, best), next, best)
		}
		return best
	})
	chunks := leaders.Best(axis, k, before, last)
	chunks = chunks.Take(axis, chunks.Order(axis, Ascending)) // So that equal elements keep their order.
	places := Map(Coordinate, v.Shape.With(axis, k.Mul(chunk)), func(at []Expr) Expr {
		return chunks.At(With(at, axis, at[axis].Div(chunk))...).Mul(chunk).Add(at[axis].Rem(chunk))
	})
	candidates := Map(v.Type, places.Shape, func(at []Expr) Expr { return key(at, places.At(at...)) })
	return places.Take(axis, candidates.Order(axis, before).Slice(axis, 0, k))
}

// Scatter returns the matrix v with row places[i] replaced by row i of updates, or combined with it if combine isn't
// nil. Updates of one row apply in order. A place out of range is ignored.
func (v Value) Scatter(places, updates Value, combine *Func) Value {
	order := places.Order(0, Ascending)
	places, updates = places.TakeSlices(0, order), updates.TakeSlices(0, order)
	if combine != nil {
		updates = updates.prefixInRuns(0, updates.Accumulator(combine), places)
	}
	last := Map(Coordinate, v.Shape[:1], func(row []Expr) Expr {
		i := places.CountBelow(row[0].Add(1)).Sub(1)
		return Select(Select(i.AtLeast(0), places.At(i).Equal(row[0]), false), i, -1)
	})
	return Map(v.Type, v.Shape, func(at []Expr) Expr {
		i, old := last.At(at[0]), v.At(at...)
		update := updates.At(i, at[1])
		if combine != nil {
			update = old.Apply(combine, update)
		}
		return Select(i.AtLeast(0), update, old)
	})
}
