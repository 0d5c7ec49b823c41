package ir

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/sym"
)

// Transpose returns v with axis i taken from its axis order[i].
func (v Value) Transpose(order ...int) Value {
	sorted := slices.Sorted(slices.Values(order))
	if len(order) != v.Rank() || !slices.Equal(sorted, Range(0, v.Rank())) {
		invalid("%v is not an order of the axes of %v", order, v.Shape)
	}
	shape := make(sym.Shape, len(order))
	for i, axis := range order {
		shape[i] = v.Shape[axis]
	}
	if slices.IsSorted(slices.DeleteFunc(slices.Clone(order), func(axis int) bool { return v.Shape[axis].Is(1) })) {
		return v.Reshape(shape)
	}
	return Map(v.Type, shape, func(at []Expr) Expr {
		from := make([]Expr, len(at))
		for i, axis := range order {
			from[axis] = at[i]
		}
		return v.At(from...)
	})
}

// Swap exchanges two axes.
func (v Value) Swap(a, b int) Value {
	order := Range(0, v.Rank())
	order[a], order[b] = b, a
	return v.Transpose(order...)
}

// Range returns the axes from start up to end.
func Range(start, end int) []int {
	var axes []int
	for axis := start; axis < end; axis++ {
		axes = append(axes, axis)
	}
	return axes
}

// Slice returns length elements along an axis. start and length are ints or Dims.
func (v Value) Slice(axis int, start, length any) Value {
	if sym.Of(start).Is(0) && sym.Of(length) == v.Shape[axis] {
		return v
	}
	return Map(v.Type, v.Shape.With(axis, length), func(at []Expr) Expr {
		return v.At(With(at, axis, at[axis].Add(start))...)
	})
}

// Pick returns the slice at one index of an axis, without that axis.
func (v Value) Pick(axis int, index any) Value {
	return v.Slice(axis, index, 1).Reshape(v.Shape[:axis], v.Shape[axis+1:])
}

// Unsqueeze inserts an axis of size 1.
func (v Value) Unsqueeze(axis int) Value { return v.Reshape(v.Shape[:axis], 1, v.Shape[axis:]) }

// Flat returns v's elements as a vector.
func (v Value) Flat() Value { return v.Reshape(v.Shape.Count()) }

// Move takes an axis to another place, and keeps the order of the rest.
func (v Value) Move(from, to int) Value {
	return v.Transpose(slices.Insert(slices.Delete(Range(0, v.Rank()), from, from+1), to, from)...)
}

// Flip reverses an axis.
func (v Value) Flip(axis int) Value {
	return Map(v.Type, v.Shape, func(at []Expr) Expr {
		return v.At(With(at, axis, Coord(v.Shape[axis].Sub(1)).Sub(at[axis]))...)
	})
}

// Take returns v's elements at other positions along an axis. positions holds coordinates that are in range.
func (v Value) Take(axis int, positions Value) Value {
	return Map(v.Type, positions.Shape, func(at []Expr) Expr { return v.At(With(at, axis, positions.At(at...))...) })
}

// TakeSlices returns the slices of an axis at a vector of coordinates that are in range.
func (v Value) TakeSlices(axis int, positions Value) Value {
	return Map(v.Type, v.Shape.With(axis, positions.Dim(0)), func(at []Expr) Expr {
		return v.At(With(at, axis, positions.At(at[axis]))...)
	})
}

// Iota returns each element's coordinate along an axis.
func Iota(shape sym.Shape, axis int) Value {
	return Map(Coordinate, shape, func(at []Expr) Expr { return at[axis] })
}

// widestConcat keeps a kernel's arguments within the 1024 bytes that OpenCL promises.
const widestConcat = 16

// Concat joins values along an axis.
func Concat(axis int, parts ...Value) Value {
	if len(parts) > widestConcat {
		var groups []Value
		for group := range slices.Chunk(parts, widestConcat) {
			groups = append(groups, Concat(axis, group...))
		}
		return Concat(axis, groups...)
	}
	first := parts[0]
	starts := make([]sym.Dim, len(parts)+1)
	for i, part := range parts {
		if part.Type != first.Type || part.Rank() != first.Rank() || !part.Shape.With(axis, 0).Equal(first.Shape.With(axis, 0)) {
			invalid("can't join %v %v and %v %v along axis %d", first.Type, first.Shape, part.Type, part.Shape, axis)
		}
		starts[i+1] = starts[i].Add(part.Shape[axis])
	}
	return Map(first.Type, first.Shape.With(axis, starts[len(parts)]), func(at []Expr) Expr {
		element := Literal(first.Type, 0)
		last := true
		for i, part := range slices.Backward(parts) {
			if part.Shape[axis].Is(0) {
				continue
			}
			load := part.At(With(at, axis, at[axis].Sub(starts[i]))...)
			element, last = Select(Literal(Truth, last).Apply(Or, at[axis].Less(starts[i+1])), load, element), false
		}
		return element
	})
}

// Broadcast returns the shape that NumPy's rules give for shapes.
func Broadcast(shapes ...sym.Shape) sym.Shape {
	result := sym.Shape{}
	for _, shape := range shapes {
		for len(result) < len(shape) {
			result = slices.Insert(result, 0, sym.Const(1))
		}
		for i, size := range shape {
			merged := &result[len(result)-len(shape)+i]
			_, static := size.Static()
			switch {
			case size.Broadcasts():
			case merged.Is(1), merged.Equal(size) && static:
				*merged = size
			case !merged.Equal(size):
				invalid("shapes %v don't broadcast", shapes)
			}
		}
	}
	return result
}

// AtBroadcast loads the element that broadcasting puts at coordinates of a shape that Broadcast returned.
func (v Value) AtBroadcast(at []Expr) Expr {
	from := slices.Clone(at[len(at)-v.Rank():])
	for i, size := range v.Shape {
		if size.Broadcasts() {
			from[i] = Coord(0)
		}
	}
	return v.At(from...)
}

// Expand broadcasts v to exactly shape.
func (v Value) Expand(shape sym.Shape) Value {
	if !Broadcast(shape, v.Shape).Equal(shape) {
		invalid("can't broadcast %v to %v", v.Shape, shape)
	}
	if v.Shape.Count().Equal(shape.Count()) {
		return v.Reshape(shape)
	}
	return Map(v.Type, shape, v.AtBroadcast)
}
