package sym

import (
	"slices"
	"strconv"
	"strings"
)

// Shape is a tensor's dimensions, outermost first.
type Shape []Dim

// ShapeOf builds a shape from ints, Dims and lists of them.
func ShapeOf(parts ...any) Shape {
	shape := Shape{}
	for _, part := range parts {
		switch part := part.(type) {
		case Shape:
			shape = append(shape, part...)
		case []Dim:
			shape = append(shape, part...)
		case []int:
			for _, size := range part {
				shape = append(shape, Const(size))
			}
		default:
			shape = append(shape, Of(part))
		}
	}
	return shape
}

// Count returns the number of elements.
func (s Shape) Count() Dim {
	count := Const(1)
	for _, d := range s {
		count = count.Mul(d)
	}
	return count
}

// Equal reports whether two shapes have the same sizes, and guards the answer.
func (s Shape) Equal(other Shape) bool {
	return slices.EqualFunc(s, other, func(a, b Dim) bool { return a.Equal(b) })
}

// With returns a copy of s with one dimension changed.
func (s Shape) With(axis int, size any) Shape {
	changed := slices.Clone(s)
	changed[axis] = Of(size)
	return changed
}

// Static reports whether every dimension is a constant.
func (s Shape) Static() bool {
	return !slices.ContainsFunc(s, func(d Dim) bool { return d.poly != nil })
}

// Fix fixes every dimension.
func (s Shape) Fix() []int {
	sizes := make([]int, len(s))
	for i, d := range s {
		sizes[i] = d.Fix()
	}
	return sizes
}

// Eval appends the sizes in a run to sizes.
func (s Shape) Eval(sizes []int, env Env) []int {
	for _, d := range s {
		sizes = append(sizes, d.Eval(env))
	}
	return sizes
}

// String shows the sizes in the run being compiled, which are the ones that a user knows.
func (s Shape) String() string {
	return s.join(func(d Dim) string { return strconv.Itoa(d.Example()) })
}

// Key spells the shape out in symbols. Within a scope, only the same shape has the same key.
func (s Shape) Key() string { return s.join(Dim.String) }

func (s Shape) join(show func(Dim) string) string {
	words := make([]string, len(s))
	for i, d := range s {
		words[i] = show(d)
	}
	return "[" + strings.Join(words, ",") + "]"
}
