package lower

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
)

// Node is what a lowering sees of an ONNX node. Its methods throw when the node is malformed.
type Node struct {
	// Opset is the model's version of the node's domain.
	Opset  int
	source *onnx.Node
	inputs []ir.Value
	scope  *scope
	// defaults are those of the function that the node calls.
	defaults []*onnx.Attribute
	// repeats is the scope's, or more while the node lowers its subgraph several times.
	repeats int
}

func invalid(format string, args ...any) { status.Throw(status.InvalidArgument, format, args...) }

func unsupported(format string, args ...any) {
	status.Throw(status.NotImplemented, format+" is not supported", args...)
}

// With returns the node with other inputs, so that one operator can be lowered as another.
func (n *Node) With(inputs ...ir.Value) *Node {
	changed := *n
	changed.inputs = inputs
	return &changed
}

// Has reports whether input i is given.
func (n *Node) Has(i int) bool { return n.Optional(i).Exists() }

// Wants reports whether anything reads output i.
func (n *Node) Wants(i int) bool {
	// The node in a function of its own has no scope of names, and makes every output that it names.
	return i < len(n.source.Outputs) && n.source.Outputs[i] != "" && (n.scope.reads == nil || n.scope.wants(n.source.Outputs[i]))
}

// Optional returns input i, which may be absent.
func (n *Node) Optional(i int) ir.Value {
	if i >= len(n.inputs) {
		return ir.Value{}
	}
	return n.inputs[i]
}

// Input returns a required input.
func (n *Node) Input(i int) ir.Value {
	if !n.Has(i) {
		status.Throw(status.InvalidGraph, "input %d is missing", i)
	}
	return n.inputs[i]
}

// Ranked returns a required input that must have the given rank.
func (n *Node) Ranked(i, rank int) ir.Value {
	if n.Input(i).Rank() != rank {
		invalid("input %d has shape %v, want rank %d", i, n.Input(i).Shape, rank)
	}
	return n.Input(i)
}

// RankedFrom returns a required input that must have at least the given rank.
func (n *Node) RankedFrom(i, rank int) ir.Value {
	if n.Input(i).Rank() < rank {
		invalid("input %d has shape %v, want rank %d or more", i, n.Input(i).Shape, rank)
	}
	return n.Input(i)
}

// Shaped returns a required input that must have a shape, which is given as to sym.ShapeOf.
func (n *Node) Shaped(i int, shape ...any) ir.Value {
	want := sym.ShapeOf(shape...)
	if !n.Input(i).Shape.Equal(want) {
		invalid("input %d has shape %v, want %v", i, n.Input(i).Shape, want)
	}
	return n.Input(i).Reshape(want)
}

// Scalar returns the one element of a required input.
func (n *Node) Scalar(i int) ir.Value {
	if !n.Input(i).Shape.Count().Equal(1) {
		invalid("input %d has shape %v, want one element", i, n.Input(i).Shape)
	}
	return n.Input(i).Reshape()
}

// Inputs returns every input of a variadic operator.
func (n *Node) Inputs() []ir.Value { return each(ir.Range(0, max(len(n.inputs), 1)), n.Input) }

// InputsFrom returns the inputs from i on, of which there may be none.
func (n *Node) InputsFrom(i int) []ir.Value { return each(ir.Range(i, len(n.inputs)), n.Input) }

// Plus adds input i to v, if it is given.
func (n *Node) Plus(v ir.Value, i int) ir.Value {
	if n.Has(i) {
		return v.Add(n.Input(i))
	}
	return v
}

// Dims returns the integers in input i.
func (n *Node) Dims(i int) sym.Shape { return n.dims(n.Input(i)) }

// Size returns the one integer in input i.
func (n *Node) Size(i int) sym.Dim { return n.size(n.Scalar(i)) }

// DimsOr returns the integers that older opsets give as an attribute and newer ones as input i.
func (n *Node) DimsOr(i int, attribute string) sym.Shape {
	if n.Has(i) {
		return n.Dims(i)
	}
	return sym.ShapeOf(n.Ints(attribute))
}

// Axes returns the axes in input i or the attribute "axes", counted from the front.
func (n *Node) Axes(i, rank int) []int { return checkAxes(n.DimsOr(i, "axes").Fix(), rank) }

// Axis returns the attribute "axis", counted from the front.
func (n *Node) Axis(rank int, otherwise ...int) int {
	return checkAxis(n.Int("axis", otherwise...), rank)
}

// Checked returns e where valid holds, and otherwise fails the run, naming this node.
func (n *Node) Checked(e, valid ir.Expr, problem string) ir.Expr {
	return ir.Select(valid, e, ir.Fault(e.Type(), describe(n.source)+": "+problem))
}

func checkAxis(axis, rank int) int {
	if axis < -rank || axis >= rank {
		invalid("axis %d is out of range for rank %d", axis, rank)
	}
	return (axis + rank) % rank
}

func checkAxes(axes []int, rank int) []int {
	checkRank(len(axes))
	return each(axes, func(axis int) int { return checkAxis(axis, rank) })
}

// orAll returns axes, or every axis if there are none.
func orAll(axes []int, rank int) []int {
	if len(axes) == 0 {
		return ir.Range(0, rank)
	}
	return axes
}

func checkDistinct(axes []int) []int {
	if len(slices.Compact(slices.Sorted(slices.Values(axes)))) < len(axes) {
		invalid("an axis is repeated in %v", axes)
	}
	return axes
}

func checkLength[T any](what string, items []T, length int) []T {
	if len(items) != length {
		invalid("%s has %d entries, want %d", what, len(items), length)
	}
	return items
}
