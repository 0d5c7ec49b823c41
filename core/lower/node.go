package lower

import (
	"fmt"

	"github.com/ort-cl/ort_cl/core/interp"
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
	data   Data
}

func invalid(format string, args ...any) { status.Throw(status.InvalidArgument, format, args...) }

func unsupported(format string, args ...any) {
	status.Throw(status.NotImplemented, format+" is not supported", args...)
}

// Has reports whether input i is given.
func (n *Node) Has(i int) bool { return n.Optional(i).Exists() }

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

// Inputs returns every input of a variadic operator.
func (n *Node) Inputs() []ir.Value {
	all := make([]ir.Value, max(len(n.inputs), 1))
	for i := range all {
		all[i] = n.Input(i)
	}
	return all
}

// Dims returns the integers in input i. Those that come from shapes stay symbolic.
func (n *Node) Dims(i int) sym.Shape {
	dims, ok := interp.Dims(n.Input(i))
	if !ok {
		dims, ok = interp.Dims(ir.Constant(n.data.Contents(n.Input(i))))
	}
	if !ok {
		invalid("input %d is %v, want integers", i, n.Input(i).Type)
	}
	return dims
}

// Size returns the one integer in input i, for a length that changes from run to run.
func (n *Node) Size(i int) sym.Dim {
	scalar := n.Input(i).Reshape()
	if dims, ok := interp.Dims(scalar); ok {
		return dims[0]
	}
	return n.data.Size(scalar)
}

// Fault returns an expression that fails the run, naming this node.
func (n *Node) Fault(like ir.Expr, problem string) ir.Expr {
	return ir.Fault(like.Type(), fmt.Sprintf("%s: %s", describe(n.source), problem))
}

// HasAttribute reports whether an attribute is given.
func (n *Node) HasAttribute(name string) bool { return n.source.Attribute(name) != nil }

// attribute returns an attribute of the given kind, or nil when it is absent and has a default.
func (n *Node) attribute(name string, kind onnx.AttributeKind, hasDefault bool) *onnx.Attribute {
	switch a := n.source.Attribute(name); {
	case a == nil && !hasDefault:
		status.Throw(status.InvalidGraph, "attribute %q is missing", name)
	case a != nil && a.Kind != kind:
		status.Throw(status.InvalidGraph, "attribute %q is %v, want %v", name, a.Kind, kind)
	}
	return n.source.Attribute(name)
}

// Int returns an attribute, which is required unless a default is given.
func (n *Node) Int(name string, otherwise ...int) int {
	if a := n.attribute(name, onnx.KindInt, len(otherwise) > 0); a != nil {
		return int(a.Int)
	}
	return otherwise[0]
}

// Flag returns an integer attribute as a bool.
func (n *Node) Flag(name string, otherwise bool) bool {
	if a := n.attribute(name, onnx.KindInt, true); a != nil {
		return a.Int != 0
	}
	return otherwise
}

// Float returns an attribute, which is required unless a default is given.
func (n *Node) Float(name string, otherwise ...float32) float32 {
	if a := n.attribute(name, onnx.KindFloat, len(otherwise) > 0); a != nil {
		return a.Float
	}
	return otherwise[0]
}

// Ints returns a list attribute, or the default.
func (n *Node) Ints(name string, otherwise ...int) []int {
	a := n.attribute(name, onnx.KindInts, true)
	if a == nil {
		return otherwise
	}
	ints := make([]int, len(a.Ints))
	for i, value := range a.Ints {
		ints[i] = int(value)
	}
	return ints
}

// Axes returns the axes that older opsets give as an attribute and newer ones as input i.
func (n *Node) Axes(i, rank int) []int {
	axes := n.Ints("axes")
	if n.Has(i) {
		axes = n.Dims(i).Fix()
	}
	for j, axis := range axes {
		axes[j] = checkAxis(axis, rank)
	}
	return axes
}

// Axis returns the attribute "axis", counted from the front.
func (n *Node) Axis(rank int, otherwise ...int) int {
	return checkAxis(n.Int("axis", otherwise...), rank)
}

func checkAxis(axis, rank int) int {
	if axis < -rank || axis >= rank {
		invalid("axis %d is out of range for rank %d", axis, rank)
	}
	return (axis + rank) % rank
}
