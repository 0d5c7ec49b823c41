package ir

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// MapOp computes each element from its coordinates.
type MapOp struct {
	// Inline lets a kernel that reads the value compute it on the spot.
	Inline bool
	// Stored forbids that.
	Stored bool
}

// ViewOp is its operand's memory under another shape.
type ViewOp struct{}

// Name implements Primitive.
func (MapOp) Name() string { return "Map" }

// Name implements Primitive.
func (ViewOp) Name() string { return "View" }

// Map returns the value whose elements are element(coordinates).
func Map(t tensor.DType, shape sym.Shape, element func(at []Expr) Expr) Value {
	return New(Node{Type: t, Shape: shape, Op: MapOp{}, Body: element(Axes(shape))})
}

// Full returns a value whose elements are all x.
func Full(t tensor.DType, shape sym.Shape, x any) Value {
	return Map(t, shape, func([]Expr) Expr { return Literal(t, x) })
}

// Axes returns the coordinates of a shape's elements. Along an axis of size 1 that is the constant 0.
func Axes(shape sym.Shape) []Expr {
	at := make([]Expr, len(shape))
	for i, size := range shape {
		at[i] = Axis(i)
		if size.Is(1) {
			at[i] = Coord(0)
		}
	}
	return at
}

// With returns a copy of at with one coordinate changed.
func With(at []Expr, axis int, coordinate Expr) []Expr {
	changed := slices.Clone(at)
	changed[axis] = coordinate
	return changed
}

// IsMap reports whether v is a Map.
func (v Value) IsMap() bool {
	_, ok := v.Op.(MapOp)
	return ok
}

// freeCost is the most that a Map of no inputs may cost for its readers to always compute it themselves.
const freeCost = 16

// At loads an element. The coordinates must be in range whenever the load is evaluated.
func (v Value) At(at ...Expr) Expr {
	if len(at) != v.Rank() {
		invalid("got a tensor of shape %v, want one of rank %d", v.Shape, len(at))
	}
	if slices.Contains(v.Shape, sym.Const(0)) {
		return Literal(v.Type, 0)
	}
	base := v.Base()
	if base.IsMap() && len(base.inputs) == 0 && base.Body.Cost() <= freeCost {
		return v.Compute(at...)
	}
	if constant, ok := base.Op.(ConstantOp); ok {
		if i, known := Flatten(at, v.Shape).Constant(); known && i.Int >= 0 && int(i.Int) < constant.Tensor.Len() && !v.InFile() {
			return Literal(v.Type, ScalarAt(constant.Tensor, int(i.Int)))
		}
	}
	return v.Element(at...)
}

// Element is At without its short cuts: it always names a place in v's memory.
func (v Value) Element(at ...Expr) Expr {
	var list Expr
	for i, coordinate := range slices.Backward(at) {
		if v.Shape[i].Is(1) {
			coordinate = Coord(0)
		}
		list = intern(exprData{kind: kindList, a: coordinate, b: list})
	}
	return intern(exprData{kind: KindLoad, dtype: v.Type.Compute(), source: v, a: list})
}

// Compute returns the expression for an element of a Map, or of a view of one.
func (v Value) Compute(at ...Expr) Expr {
	return v.Base().Body.At(Reindex(at, v.Shape, v.Base().Shape)...)
}

// Load is Compute for a Map that may be inlined, and At for any other value.
func (v Value) Load(at ...Expr) Expr {
	if v.Base().Op == (MapOp{Inline: true}) {
		return v.Compute(at...)
	}
	return v.At(at...)
}

// Base returns the value whose memory v is.
func (v Value) Base() Value {
	if v.Op == (ViewOp{}) {
		return v.Operands[0]
	}
	return v
}

// Reshape returns a view of v. The shape is given as to sym.ShapeOf.
func (v Value) Reshape(shape ...any) Value {
	to := sym.ShapeOf(shape...)
	if !to.Count().Equal(v.Shape.Count()) {
		invalid("can't reshape %v to %v", v.Shape, to)
	}
	for _, same := range []Value{v, v.Base()} {
		if slices.Equal(to, same.Shape) {
			return same
		}
	}
	return New(Node{Type: v.Type, Shape: to, Op: ViewOp{}, Operands: []Value{v.Base()}})
}

// Flatten returns the row-major index of coordinates.
func Flatten(at []Expr, shape sym.Shape) Expr {
	index := Coord(0)
	for i, size := range shape {
		if !size.Is(1) {
			index = index.Mul(size).Add(at[i])
		}
	}
	return index
}

// Unflatten undoes Flatten.
func Unflatten(index Expr, shape sym.Shape) []Expr {
	at := make([]Expr, len(shape))
	outermost := slices.IndexFunc(shape, func(size sym.Dim) bool { return !size.Is(1) })
	for i, size := range slices.Backward(shape) {
		if i == outermost {
			at[i] = index
		} else {
			at[i], index = index.Rem(size), index.Div(size)
		}
	}
	return at
}

// Reindex converts coordinates between two shapes of the same elements. Only axes that are split or merged pay for
// divisions.
func Reindex(at []Expr, from, to sym.Shape) []Expr {
	var result []Expr
	for len(to) > 0 {
		i, j := leadingMatch(from, to)
		result = append(result, Unflatten(Flatten(at[:i], from[:i]), to[:j])...)
		at, from, to = at[i:], from[i:], to[j:]
	}
	return result
}

// leadingMatch returns the shortest runs of leading axes that hold the same number of elements.
func leadingMatch(from, to sym.Shape) (int, int) {
	for j := 1; j < len(to); j++ {
		want, have := to[:j].Count(), sym.Const(1)
		for i := 0; ; i++ {
			if have == want {
				return i, j
			}
			if i == len(from) {
				break
			}
			have = have.Mul(from[i])
		}
	}
	return len(from), len(to)
}
