package lower

import (
	"math"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var orderOps = operators{
	"Compress": one(compress, "axis").takes(2),
	"NonZero":  one(nonZero),
	"TopK":     many(topK, "axis k largest sorted").takes(2).gives(2),
	"Unique":   many(unique, "axis sorted").gives(4),
}

func topK(n *Node) []ir.Value {
	x := n.Input(0)
	axis, k := n.Axis(x.Rank(), -1), sym.Const(n.Int("k", -1))
	if n.Has(1) {
		k = n.Size(1)
	}
	if !k.AtLeast(0) || !k.AtMost(x.Dim(axis)) {
		invalid("k is %d, but axis %d of %v has %d elements", k.Example(), axis, x.Shape, x.Dim(axis).Example())
	}
	lowest, last := ir.Limits(x.Type)
	order := ir.Ascending
	if n.Flag("largest", true) {
		order, last = ir.Descending, lowest
	} else if x.Type.IsFloat() {
		last = last.Like(math.NaN())
	}
	keys := x
	if !x.IsGiven() {
		keys = ir.Zip(x.Type.Compute(), func(e ...ir.Expr) ir.Expr { return forRanking(x, e[0]) }, x)
	}
	best := keys.Best(axis, k, order, last)
	return []ir.Value{x.Take(axis, best), best.Cast(tensor.Int64)}
}

// runningCount returns how many of a vector's bools hold, up to and including each.
func runningCount(flags ir.Value) ir.Value {
	ones := flags.Cast(ir.Coordinate)
	return ones.Prefix(0, ones.Accumulator(ir.Add))
}

// positionsOf returns where a vector's running count rises. The length of that is read back from the device.
func (n *Node) positionsOf(running ir.Value, keep ...ir.Value) ir.Value {
	var count sym.Dim
	if length := running.Dim(0); !length.Equal(0) {
		count = n.size(running.Pick(0, length.Sub(1)), append(keep, running)...)
	}
	return ir.Map(ir.Coordinate, sym.Shape{count}, func(at []ir.Expr) ir.Expr { return running.CountBelow(at[0].Add(1)) })
}

func nonZero(n *Node) ir.Value {
	x := n.Input(0)
	positions := n.positionsOf(runningCount(isNonZero(x).Flat()))
	return ir.Map(tensor.Int64, sym.ShapeOf(x.Rank(), positions.Shape), func(at []ir.Expr) ir.Expr {
		return choose(ir.Coordinate, at[0], ir.Unflatten(positions.At(at[1]), x.Shape)).Cast(tensor.Int64)
	})
}

// axisOrFlat returns input 0 and the attribute "axis", or without that, the input as a vector.
func (n *Node) axisOrFlat() (ir.Value, int) {
	if n.HasAttribute("axis") {
		return n.Input(0), n.Axis(n.Input(0).Rank())
	}
	return n.Input(0).Flat(), 0
}

func compress(n *Node) ir.Value {
	x, axis := n.axisOrFlat()
	return n.gather(x, axis, n.positionsOf(runningCount(n.Ranked(1, 1))))
}

// rowOrder sorts a matrix's rows as words are sorted: stably by each column, from the last.
func (n *Node) rowOrder(rows ir.Value) ir.Value {
	final, _ := n.recur(rows.Dim(1), []ir.Value{ir.Iota(rows.Shape[:1], 0)}, []ir.Value{rows},
		func(_ *Node, i sym.Dim, state, given []ir.Value) (next, _ []ir.Value) {
			order, rows := state[0], given[0]
			keys := rows.Pick(1, rows.Dim(1).Sub(1).Sub(i)).Take(0, order)
			return []ir.Value{order.Take(0, keys.Order(0, ir.Ascending))}, nil
		})
	return final[0]
}

func unique(n *Node) []ir.Value {
	x, axis := n.axisOrFlat()
	rows := asMatrix(x.Each(func(e ir.Expr) ir.Expr { return compared(x, e) }).Move(axis, 0), 1)
	order := n.rowOrder(rows)
	differs := ir.Reduce(maximising, ir.Coordinate, order.Shape, rows.Shape[1:], func(at, column []ir.Expr) ir.Expr {
		earlier := order.At(at[0].Sub(1).Max(0))
		return ir.Ascending.Before(rows.At(earlier, column[0]), rows.At(order.At(at[0]), column[0])).Cast(ir.Coordinate)
	})
	running := runningCount(zip(differs, ir.Iota(order.Shape, 0), func(differs, i ir.Expr) ir.Expr {
		return differs.Like(differs.Greater(0).Or(i.Equal(0)))
	}))
	starts := n.positionsOf(running, order)
	first, inverse := order.Take(0, starts), running.Sub(1).Take(0, order.Order(0, ir.Ascending))
	counts := padWith(starts, 0, sym.Const(-1), sym.Const(1), rows.Dim(0)).Sub(starts)
	if !n.Flag("sorted", true) {
		byArrival := first.Order(0, ir.Ascending)
		first, counts, inverse = first.Take(0, byArrival), counts.Take(0, byArrival), byArrival.Order(0, ir.Ascending).Take(0, inverse)
	}
	return []ir.Value{x.TakeSlices(axis, first), first.Cast(tensor.Int64), inverse.Cast(tensor.Int64), counts.Cast(tensor.Int64)}
}
