package ir

import (
	"math"
	"math/bits"

	"github.com/ort-cl/ort_cl/core/sym"
)

// A Routing sends each row to a few of a stack of matrices, the experts. A few rows each read their own experts. More
// are put in groups that share one, so that its weights are read once for a group.
type Routing struct {
	// Chosen is int32 [rows, choices], and within the experts.
	Chosen  Value
	Experts int
	// Index and Counts are a MatMul's. sources [groups, rows of a group] and places, like Chosen, lead from a row of a
	// group to a row and back. Without groups only Index exists.
	Index, Counts, sources, places Value
}

// groupRows returns how many rows a group has, or 0 where few would share an expert. Its limits are powers of two in
// the rows, at which products change kernels anyway.
func groupRows(rows sym.Dim, choices, experts int) int {
	eachOnce := 1 << (bits.Len(uint(max(experts/choices, 1))) - 1)
	switch {
	case rows.AtMost(min(eachOnce, 16)):
		return 0
	case rows.AtMost(16 * eachOnce):
		return 16
	}
	return 64
}

// Route returns the Routing for chosen.
func Route(chosen Value, experts int) Routing {
	r, pairs := Routing{Chosen: chosen, Experts: experts, Index: chosen}, chosen.Shape.Count()
	op := GroupOp{experts, groupRows(chosen.Dim(0), chosen.Dim(1).Fix(), experts)}
	if op.Rows == 0 {
		return r
	}
	groups := op.Groups(pairs)
	all := New(Node{Type: Coordinate, Shape: sym.Shape{groups.Mul(2 + op.Rows).Add(pairs)}, Op: op, Operands: []Value{chosen}})
	section := func(start sym.Dim, shape ...any) Value {
		part := sym.ShapeOf(shape...)
		return Map(Coordinate, part, func(at []Expr) Expr { return all.At(Flatten(at, part).Add(start)) })
	}
	r.Index, r.Counts = section(sym.Const(0), groups, 1), section(groups, groups)
	r.sources, r.places = section(groups.Mul(2), groups, op.Rows), section(groups.Mul(2+op.Rows), chosen.Shape)
	return r
}

// Spread arranges x [rows, K] for Multiply.
func (r Routing) Spread(x Value) Value {
	if !r.sources.Exists() {
		return x.Unsqueeze(1)
	}
	return Map(x.Type, sym.ShapeOf(r.sources.Shape, x.Dim(1)), func(at []Expr) Expr { return x.At(r.sources.Compute(at[:2]...), at[2]) })
}

// Multiply takes what Spread or Multiply gave, and the experts' weights [experts*N, K]. bias is [experts, N], or absent.
func (r Routing) Multiply(x, weights, bias Value) Value {
	index := r.Index
	if x.Dim(0) != index.Dim(0) {
		index = index.Reshape(x.Dim(0), 1)
	}
	y := MatMul(x, weights).With(func(n *Node) {
		op := n.Op.(MatMulOp)
		op.Slices = r.Experts
		n.Op, n.Shape = op, sym.Shape{index.Shape.Count(), x.Dim(1), weights.Dim(0).Div(r.Experts)}
		n.Operands[MatMulIndex], n.Operands[MatMulCounts] = index, r.Counts
	})
	if !bias.Exists() {
		return y
	}
	return Map(y.Type, y.Shape, func(at []Expr) Expr { return y.At(at...).Add(bias.At(index.Flat().At(at[0]), at[2])) })
}

// At loads an element of what Multiply gave for one of a row's choices.
func (r Routing) At(y Value, row, choice, column Expr) Expr {
	place := Flatten([]Expr{row, choice}, r.Chosen.Shape)
	if r.places.Exists() {
		place = r.places.Compute(row, choice)
	}
	return y.Reshape(y.Shape[:2].Count(), y.Dim(2)).At(place, column)
}

// ChooseOp gives the positions of the highest scores of each row [rows, scores], highest first. Of equal ones the first
// wins, and NaN counts as minus infinity, so the positions are always distinct.
type ChooseOp struct{}

// Name implements Primitive.
func (ChooseOp) Name() string { return "Choose" }

// Choose returns int32 [rows, choices].
func (v Value) Choose(choices int) Value {
	return New(Node{Type: Coordinate, Shape: v.Shape.With(1, choices), Op: ChooseOp{}, Operands: []Value{v}})
}

// Decompose implements Composite.
func (ChooseOp) Decompose(v Value) Value {
	x := v.Operands[0].Each(func(x Expr) Expr { return Select(x.IsNaN(), math.Inf(-1), x) })
	ranks := count(x.Shape, x.Shape[1:], func(at, other []Expr) Expr {
		own, rival := x.At(at...), x.At(at[0], other[0])
		return rival.Greater(own).Or(rival.Equal(own).And(other[0].Less(at[1])))
	})
	return Reduce(ReduceOp{Combine: Add}, Coordinate, v.Shape, x.Shape[1:], func(at, i []Expr) Expr {
		return Select(ranks.At(at[0], i[0]).Equal(at[1]), i[0], 0)
	})
}

func count(shape, over sym.Shape, holds func(at, r []Expr) Expr) Value {
	return Reduce(ReduceOp{Combine: Add}, Coordinate, shape, over, func(at, r []Expr) Expr { return holds(at, r).Cast(Coordinate) })
}

// GroupOp sorts the elements of its operand, a Routing's Chosen, by expert and into groups of at most Rows. It gives one
// vector of a Routing's Index, Counts, sources and places. What no row needs is 0.
type GroupOp struct{ Experts, Rows int }

// Name implements Primitive.
func (GroupOp) Name() string { return "Group" }

// Groups returns the most groups that so many choices can need.
func (op GroupOp) Groups(pairs sym.Dim) sym.Dim {
	return pairs.Add(op.Experts * (op.Rows - 1)).Div(op.Rows)
}

// Decompose implements Composite. It takes quadratic time.
func (op GroupOp) Decompose(v Value) Value {
	sum, chosen, experts := ReduceOp{Combine: Add}, v.Operands[0].Flat(), sym.ShapeOf(op.Experts)
	pairs, groups := chosen.Shape, op.Groups(chosen.Dim(0))
	loads := count(experts, pairs, func(expert, pair []Expr) Expr { return chosen.At(pair...).Equal(expert[0]) })
	first := Reduce(sum, Coordinate, experts, experts, func(expert, other []Expr) Expr {
		return Select(other[0].Less(expert[0]), loads.At(other...).Add(op.Rows-1).Div(op.Rows), 0)
	})
	places := count(pairs, pairs, func(pair, other []Expr) Expr {
		return other[0].Less(pair[0]).And(chosen.At(other...).Equal(chosen.At(pair...)))
	}).Add(first.TakeSlices(0, chosen).Mul(op.Rows))
	// inverse has the largest x of the pairs in each run of places.
	inverse := func(run int, x func(pair Expr) Expr) Value {
		return Reduce(ReduceOp{Combine: Max}, Coordinate, sym.Shape{groups.Mul(op.Rows / run)}, pairs, func(at, pair []Expr) Expr {
			return Select(places.At(pair...).Div(run).Equal(at[0]), x(pair[0]), 0)
		})
	}
	return Concat(0,
		inverse(op.Rows, func(pair Expr) Expr { return chosen.At(pair) }),
		inverse(op.Rows, func(pair Expr) Expr { return places.At(pair).Rem(op.Rows).Add(1) }),
		inverse(1, func(pair Expr) Expr { return pair.Div(v.Operands[0].Dim(1)) }), places)
}
