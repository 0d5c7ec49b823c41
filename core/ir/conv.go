package ir

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/sym"
)

// MaxSpatial bounds the axes that a convolution slides along.
const MaxSpatial = 6

// Sliding says how a window moves along one axis: tap k of output i reads input i*Stride + k*Dilation - Pad.
type Sliding struct {
	Stride, Dilation int
	// Pad is the padding before the input. That after it is whatever the output's size implies.
	Pad sym.Dim
}

// Input returns the coordinate that a tap reads, which may be in the padding.
func (s Sliding) Input(output, tap Expr) Expr {
	return output.Mul(s.Stride).Add(tap.Mul(s.Dilation)).Sub(s.Pad)
}

// ConvOp correlates X, padded with zeros, with W, and gives [N, M, spatial...]. It has an epilogue.
type ConvOp struct {
	Groups int
	// Whole is as for a MatMul.
	Whole bool
	// Axes has an entry for each spatial axis. The rest are zero.
	Axes [MaxSpatial]Sliding
}

// The operands of a Conv.
const (
	ConvX = iota // [N, C, spatial...]
	ConvW        // [M, C/Groups, kernel...]
)

// Name implements Primitive.
func (ConvOp) Name() string { return "Conv" }

// Conv convolves x with w into an output of the given spatial sizes.
func Conv(x, w Value, groups int, axes []Sliding, spatial sym.Shape) Value {
	if x.Type != w.Type || x.Rank() != w.Rank() || len(axes) > MaxSpatial || groups <= 0 ||
		!x.Dim(1).Equal(w.Dim(1).Mul(groups)) || !w.Dim(0).Mod(groups).Equal(0) {
		invalid("can't convolve %v %v with %v %v in %d groups", x.Type, x.Shape, w.Type, w.Shape, groups)
	}
	op := ConvOp{Groups: groups}
	copy(op.Axes[:], axes)
	shape := sym.ShapeOf(x.Dim(0), w.Dim(0), spatial)
	return New(Node{Type: x.Type, Shape: shape, Op: op, Operands: []Value{x, w}, Epilogue: Result(x.Type, 0)})
}

// Decompose implements Composite.
func (op ConvOp) Decompose(v Value) Value {
	x, w := v.Operands[ConvX], v.Operands[ConvW]
	return v.finishFrom(Reduce(ReduceOp{Combine: Add}, x.Type.Compute(), v.Shape, w.Shape[1:], func(at, tap []Expr) Expr {
		from, inside := []Expr{at[0], tap[0]}, Literal(Truth, true)
		if op.Groups > 1 {
			from[1] = at[1].Div(w.Dim(0).Div(op.Groups)).Mul(w.Dim(1)).Add(tap[0])
		}
		for axis := 2; axis < x.Rank(); axis++ {
			from = append(from, op.Axes[axis-2].Input(at[axis], tap[axis-1]))
			inside = inside.And(from[axis].Within(x.Dim(axis)))
		}
		return Select(inside, x.At(from...), 0).Mul(w.At(slices.Concat(at[1:2], tap)...))
	}))
}
