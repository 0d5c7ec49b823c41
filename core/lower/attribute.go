package lower

import (
	"math"
	"slices"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// lookUp returns an attribute or nil, following references from a function's body to its caller.
func (n *Node) lookUp(name string) *onnx.Attribute {
	a := n.source.Attribute(name)
	if a != nil && a.Ref != "" {
		if n.scope.caller == nil {
			return nil
		}
		a = n.scope.caller.lookUp(a.Ref)
	}
	if i := slices.IndexFunc(n.defaults, func(d *onnx.Attribute) bool { return d.Name == name }); a == nil && i >= 0 {
		return n.defaults[i]
	}
	return a
}

// HasAttribute reports whether an attribute is given.
func (n *Node) HasAttribute(name string) bool { return n.lookUp(name) != nil }

// attribute returns an attribute of the given kind, or nil when it is absent and has a default.
func (n *Node) attribute(name string, kind onnx.AttributeKind, hasDefault bool) *onnx.Attribute {
	a := n.lookUp(name)
	switch {
	case a == nil && !hasDefault:
		status.Throw(status.InvalidGraph, "attribute %q is missing", name)
	case a != nil && a.Kind != kind:
		status.Throw(status.InvalidGraph, "attribute %q is %v, want %v", name, a.Kind, kind)
	}
	return a
}

// Int returns an attribute, which is required unless a default is given.
func (n *Node) Int(name string, otherwise ...int) int {
	if a := n.attribute(name, onnx.KindInt, len(otherwise) > 0); a != nil {
		return int(a.Int)
	}
	return otherwise[0]
}

// Positive is Int for a count.
func (n *Node) Positive(name string, otherwise ...int) int {
	count := n.Int(name, otherwise...)
	if count <= 0 || count > math.MaxInt32 {
		invalid("attribute %q is %d, want a positive number below 2^31", name, count)
	}
	return count
}

// Flag returns an integer attribute as a bool.
func (n *Node) Flag(name string, otherwise bool) bool {
	if a := n.attribute(name, onnx.KindInt, true); a != nil {
		return a.Int != 0
	}
	return otherwise
}

// Type returns an attribute that names an element type, or the default if it is absent or 0.
func (n *Node) Type(name string, otherwise tensor.DType) tensor.DType {
	if t := tensor.DType(n.Int(name, 0)); t != tensor.Undefined {
		return t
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

// Text returns an attribute, which is required unless a default is given.
func (n *Node) Text(name string, otherwise ...string) string {
	if a := n.attribute(name, onnx.KindString, len(otherwise) > 0); a != nil {
		return a.String
	}
	return otherwise[0]
}

// Ints returns a list attribute, or the default.
func (n *Node) Ints(name string, otherwise ...int) []int {
	if a := n.attribute(name, onnx.KindInts, true); a != nil {
		return each(a.Ints, func(value int64) int { return int(value) })
	}
	return otherwise
}

// Floats returns a list attribute, or the default.
func (n *Node) Floats(name string, otherwise ...float32) []float32 {
	if a := n.attribute(name, onnx.KindFloats, true); a != nil {
		return a.Floats
	}
	return otherwise
}

// Texts returns a list attribute, or the default.
func (n *Node) Texts(name string, otherwise ...string) []string {
	if a := n.attribute(name, onnx.KindStrings, true); a != nil {
		return a.Strings
	}
	return otherwise
}

// Graph returns a required attribute.
func (n *Node) Graph(name string) *onnx.Graph { return n.attribute(name, onnx.KindGraph, false).Graph }

// Tensor returns the first of several attributes that is given, whatever its kind, as a tensor.
func (n *Node) Tensor(names ...string) *tensor.Tensor {
	first := slices.IndexFunc(names, n.HasAttribute)
	if first < 0 {
		status.Throw(status.InvalidGraph, "it needs one of the attributes %q", names)
	}
	switch a := n.lookUp(names[first]); a.Kind {
	case onnx.KindFloat:
		return tensor.Of(tensor.Float32, nil, a.Float)
	case onnx.KindFloats:
		return tensor.Of(tensor.Float32, []int{len(a.Floats)}, a.Floats...)
	case onnx.KindInt:
		return tensor.Of(tensor.Int64, nil, a.Int)
	case onnx.KindInts:
		return tensor.Of(tensor.Int64, []int{len(a.Ints)}, a.Ints...)
	case onnx.KindString:
		return textTensor(nil, a.String)
	case onnx.KindStrings:
		return textTensor([]int{len(a.Strings)}, a.Strings...)
	}
	return n.attribute(names[first], onnx.KindTensor, false).Tensor
}
