package ir

import (
	"math"

	"github.com/ort-cl/ort_cl/core/sym"
)

// SuppressOp is non-maximum suppression. For each image and class it takes the boxes from the highest score down, and
// keeps those that overlap no kept one too much. Its result, [images, classes, most], has their numbers and then -1.
type SuppressOp struct{}

// The operands of a Suppress.
const (
	SuppressBoxes  = iota // [images, boxes, 4]: the lower corner, and the upper
	SuppressScores        // [images, classes, boxes], with NaN for a box that can't be kept
	SuppressLimit         // a scalar: the most intersection over union
)

// Name implements Primitive.
func (SuppressOp) Name() string { return "Suppress" }

// Suppress keeps at most so many boxes of each class.
func Suppress(boxes, scores, limit Value, most sym.Dim) Value {
	return New(Node{Type: Coordinate, Shape: scores.Shape.With(2, most), Op: SuppressOp{}, Operands: []Value{boxes, scores, limit}})
}

// Overlaps reports whether two boxes overlap by more than limit. a and b give their four coordinates.
func Overlaps(a, b func(i int) Expr, limit Expr) Expr {
	side := func(low, high Expr) Expr { return Select(low.Less(high), high.Sub(low), 0) }
	shared := side(a(0).Max(b(0)), a(2).Min(b(2))).Mul(side(a(1).Max(b(1)), a(3).Min(b(3))))
	area := func(box func(int) Expr) Expr { return box(2).Sub(box(0)).Mul(box(3).Sub(box(1))) }
	return Select(shared.Greater(0), shared.Div(area(a).Add(area(b)).Sub(shared)), 0).Greater(limit)
}

// Decompose implements Composite. It writes out a step for each box that may be kept.
func (SuppressOp) Decompose(v Value) Value {
	boxes, scores, picks := v.Operands[SuppressBoxes], v.Operands[SuppressScores], make([]Value, v.Dim(2).Fix())
	open := scores.Apply(Equal, scores)
	for i := range picks {
		best := open.Where(scores.Apply(Max, -math.MaxFloat32), math.Inf(-1)).ArgReduce(Max, First, 2).Cast(Coordinate)
		picks[i] = open.Take(2, best).Where(best, -1)
		open = open.Apply(And, Map(Truth, open.Shape, func(at []Expr) Expr {
			corners := func(box Expr) func(int) Expr { return func(i int) Expr { return boxes.At(at[0], box, Coord(i)) } }
			chosen := best.At(at[0], at[1], Coord(0))
			return Overlaps(corners(chosen), corners(at[2]), v.Operands[SuppressLimit].At()).Or(at[2].Equal(chosen)).Not()
		}))
	}
	return Concat(2, picks...).Reshape(v.Shape)
}
