// Package onnx holds the model type, and reads it from a mapped file without copying the weights.
package onnx

import (
	"fmt"

	"github.com/ort-cl/ort_cl/core/tensor"
)

// The reader's limits. They are far above real models, and bound what a small hostile file can cost.
const (
	// MaxNesting bounds graphs within graphs, and types within types.
	MaxNesting = 64
	// MaxRank bounds the dimensions of a tensor.
	MaxRank = 32
	// MaxNodes bounds the nodes of a model, counting subgraphs and functions.
	MaxNodes = 1 << 20
	// MaxEntries bounds the attributes, tensors, graphs and value descriptions of a model, all together.
	MaxEntries = 4 * MaxNodes
	// MaxElements bounds the product of a tensor's non-zero dimensions, so that sizes in bits can't overflow.
	MaxElements = 1 << 48
	// MaxDenseBytes bounds the memory that a model's sparse tensors take once they are made dense.
	MaxDenseBytes = 1 << 30
)

// Model is an ONNX model. Its tensors point into the files or bytes it was read from, and are read-only.
type Model struct {
	Graph *Graph
	// Opsets maps a domain to its version. The default domain is "".
	Opsets    map[string]int
	Functions map[Operator]*Function
	Metadata  map[string]string

	Producer, Domain, Description string
	Version                       int64

	files *files
}

// Graph is a list of nodes in which each comes after those it reads from.
type Graph struct {
	Name  string
	Nodes []*Node
	// Inputs leaves out initialisers. Those that the file also lists as inputs are in Overridable.
	Inputs, Overridable, Outputs []ValueInfo
	Initializers                 map[string]*tensor.Tensor
	// Captures lists the values of enclosing graphs that this one or its subgraphs read, in order of first use.
	Captures []string
}

// Operator names a function.
type Operator struct{ Domain, Name, Overload string }

// Function is an operator that the model defines by a list of nodes, sorted like a graph's.
type Function struct {
	Operator
	Inputs, Outputs []string
	// Attributes names the attributes without a default. Defaults holds the others.
	Attributes []string
	Defaults   []*Attribute
	Nodes      []*Node
	Opsets     map[string]int
}

// Node is one use of an operator. An empty name among its inputs or outputs is an optional one left out.
type Node struct {
	Name, Domain, Op, Overload string
	Inputs, Outputs            []string
	Attributes                 []*Attribute
}

// Attribute returns the attribute of that name, or nil.
func (n *Node) Attribute(name string) *Attribute {
	for _, attribute := range n.Attributes {
		if attribute.Name == name {
			return attribute
		}
	}
	return nil
}

// String names the node for an error message. Many exporters leave nodes unnamed, so the output may stand in.
func (n *Node) String() string {
	if n.Name == "" && len(n.Outputs) > 0 {
		return fmt.Sprintf("%s node that makes %q", n.Op, n.Outputs[0])
	}
	return fmt.Sprintf("%s node %q", n.Op, n.Name)
}

// Attribute is a node's named constant. Kind says which field holds it.
type Attribute struct {
	Name string
	// Ref, inside a function, names the caller's attribute that supplies the value.
	Ref  string
	Kind AttributeKind

	Float  float32
	Int    int64
	String string
	Tensor *tensor.Tensor
	Graph  *Graph
	Type   *Type

	Floats  []float32
	Ints    []int64
	Strings []string
	Tensors []*tensor.Tensor
	Graphs  []*Graph
	Types   []*Type
}

// AttributeKind is the type of an attribute. The numbers are ONNX's.
type AttributeKind int

// The attribute kinds. Sparse tensors are made dense, and have KindTensor or KindTensors.
const (
	KindUndefined AttributeKind = iota
	KindFloat
	KindInt
	KindString
	KindTensor
	KindGraph
	KindFloats
	KindInts
	KindStrings
	KindTensors
	KindGraphs
	kindSparse
	kindSparses
	KindType
	KindTypes
)

var kindNames = [...]string{
	"undefined", "float", "int", "string", "tensor", "graph", "floats", "ints", "strings", "tensors", "graphs",
	"sparse tensor", "sparse tensors", "type", "types",
}

func (k AttributeKind) String() string {
	if k < 0 || int(k) >= len(kindNames) {
		return fmt.Sprintf("kind %d", int(k))
	}
	return kindNames[k]
}
