package onnx

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// reader decodes one model, and counts what it has decoded against the limits. Its methods throw.
type reader struct {
	files                             *files
	depth, nodes, entries, denseBytes int
}

func newReader(dir string) *reader { return &reader{files: newFiles(dir)} }

// nest enters a level of nesting, and returns the function that leaves it.
func (r *reader) nest() func() {
	r.countEntry()
	r.depth++
	if r.depth > MaxNesting {
		status.Throw(status.InvalidGraph, "graphs or types are nested deeper than the limit of %d", MaxNesting)
	}
	return func() { r.depth-- }
}

func (r *reader) countEntry() {
	r.entries++
	if r.entries > MaxEntries {
		status.Throw(status.InvalidGraph, "the model has more than the limit of %d attributes, tensors and types", MaxEntries)
	}
}

func (r *reader) model(message []byte) *Model {
	model := newModel(r.files)
	for f := range fields(message) {
		switch f.number {
		case 2:
			model.Producer = f.text()
		case 4:
			model.Domain = f.text()
		case 5:
			model.Version = f.integer()
		case 6:
			model.Description = f.text()
		case 7:
			model.Graph = r.graph(f.bytes())
		case 8:
			addOpset(model.Opsets, f.bytes())
		case 14:
			key, value := f.pair()
			model.Metadata[key] = value
		case 25:
			function := r.function(f.bytes())
			model.Functions[function.Operator] = cmp.Or(model.Functions[function.Operator], function)
		}
	}
	switch {
	case model.Graph == nil:
		status.Throw(status.InvalidProtobuf, "the model has no graph: it is truncated, or isn't an ONNX model")
	case len(model.Opsets) == 0:
		status.Throw(status.InvalidProtobuf, "the model imports no operator set: it is truncated, or was exported wrongly")
	}
	model.Graph.rejectCaptures()
	return model
}

func addOpset(opsets map[string]int, message []byte) {
	var name string
	var version int
	for f := range fields(message) {
		switch f.number {
		case 1:
			name = domain(f.text())
		case 2:
			version = int(f.integer())
		}
	}
	opsets[name] = max(opsets[name], version)
}

// domain gives the default domain one spelling.
func domain(name string) string {
	if name == "ai.onnx" {
		return ""
	}
	return name
}

func (r *reader) graph(message []byte) *Graph {
	defer r.nest()()
	graph := &Graph{Initializers: map[string]*tensor.Tensor{}}
	var inputs []ValueInfo
	for f := range fields(message) {
		switch f.number {
		case 1:
			graph.Nodes = append(graph.Nodes, r.node(f.bytes()))
		case 2:
			graph.Name = f.text()
		case 5:
			graph.addInitializer(r.tensor(f.bytes()))
		case 11:
			inputs = append(inputs, r.valueInfo(f.bytes()))
		case 12:
			graph.Outputs = append(graph.Outputs, r.valueInfo(f.bytes()))
		case 15:
			graph.addInitializer(r.sparseTensor(f.bytes()))
		}
	}
	for _, input := range inputs {
		if graph.Initializers[input.Name] != nil {
			graph.Overridable = append(graph.Overridable, input)
		} else {
			graph.Inputs = append(graph.Inputs, input)
		}
	}
	graph.Sort()
	return graph
}

func (g *Graph) addInitializer(name string, value *tensor.Tensor) {
	if name == "" {
		status.Throw(status.InvalidGraph, "an initialiser has no name")
	}
	if g.Initializers[name] != nil {
		status.Throw(status.InvalidGraph, "two initialisers are named %q", name)
	}
	g.Initializers[name] = value
}

func (r *reader) function(message []byte) *Function {
	r.countEntry()
	function := &Function{Opsets: map[string]int{}}
	defer Locate(func() string { return fmt.Sprintf("function %q", function.Name) })
	var body Graph
	for f := range fields(message) {
		switch f.number {
		case 1:
			function.Name = f.text()
		case 4:
			r.countEntry()
			function.Inputs = append(function.Inputs, f.text())
			body.Inputs = append(body.Inputs, ValueInfo{Name: f.text()})
		case 5:
			r.countEntry()
			function.Outputs = append(function.Outputs, f.text())
			body.Outputs = append(body.Outputs, ValueInfo{Name: f.text()})
		case 6:
			function.Attributes = append(function.Attributes, f.text())
		case 7:
			body.Nodes = append(body.Nodes, r.node(f.bytes()))
		case 9:
			addOpset(function.Opsets, f.bytes())
		case 10:
			function.Domain = domain(f.text())
		case 11:
			function.Defaults = append(function.Defaults, r.attribute(f.bytes()))
		case 13:
			function.Overload = f.text()
		}
	}
	body.Sort()
	body.rejectCaptures()
	function.Nodes = body.Nodes
	return function
}

func (r *reader) node(message []byte) *Node {
	r.nodes++
	if r.nodes > MaxNodes {
		status.Throw(status.InvalidGraph, "the model has more than the limit of %d nodes", MaxNodes)
	}
	node := &Node{}
	defer Locate(node.String)
	for f := range fields(message) {
		switch f.number {
		case 1:
			node.Inputs = append(node.Inputs, f.text())
		case 2:
			node.Outputs = append(node.Outputs, f.text())
		case 3:
			node.Name = f.text()
		case 4:
			node.Op = f.text()
		case 5:
			node.Attributes = append(node.Attributes, r.attribute(f.bytes()))
		case 7:
			node.Domain = domain(f.text())
		case 8:
			node.Overload = f.text()
		}
	}
	if node.Op == "" {
		status.Throw(status.InvalidGraph, "it names no operator")
	}
	seen := map[string]bool{}
	for _, attribute := range node.Attributes {
		if seen[attribute.Name] {
			status.Throw(status.InvalidGraph, "it has two attributes named %q", attribute.Name)
		}
		seen[attribute.Name] = true
	}
	return node
}

func (r *reader) attribute(message []byte) *Attribute {
	r.countEntry()
	a := &Attribute{}
	defer Locate(func() string { return fmt.Sprintf("attribute %q", a.Name) })
	var held []AttributeKind
	for f := range fields(message) {
		switch f.number {
		case 1:
			a.Name = f.text()
		case 20:
			a.Kind = AttributeKind(f.integer())
		case 21:
			a.Ref = f.text()
		default:
			if kind := r.attributeValue(a, f); kind != KindUndefined && !slices.Contains(held, kind) {
				held = append(held, kind)
			}
		}
	}
	a.settleKind(held)
	if a.Tensor != nil && a.Tensor.InFile() && a.Name != "value" { // Only a Constant's is a weight. The host reads the others.
		a.Tensor.Data = bytes.Clone(a.Tensor.Data)
	}
	return a
}

// attributeValue stores a field that holds a value, and returns the value's kind.
func (r *reader) attributeValue(a *Attribute, f field) AttributeKind {
	switch f.number {
	case 2:
		a.Float = math.Float32frombits(binary.LittleEndian.Uint32(f.expect(protowire.Fixed32Type).data))
		return KindFloat
	case 3:
		a.Int = f.integer()
		return KindInt
	case 4:
		a.String = f.text()
		return KindString
	case 5, 22:
		a.Tensor = r.anyTensor(f, f.number == 22)
		return KindTensor
	case 6:
		a.Graph = r.graph(f.bytes())
		return KindGraph
	case 7:
		for word := range slices.Chunk(f.fixed(4), 4) {
			a.Floats = append(a.Floats, math.Float32frombits(binary.LittleEndian.Uint32(word)))
		}
		return KindFloats
	case 8:
		a.Ints = slices.AppendSeq(a.Ints, f.integers())
		return KindInts
	case 9:
		a.Strings = append(a.Strings, f.text())
		return KindStrings
	case 10, 23:
		a.Tensors = append(a.Tensors, r.anyTensor(f, f.number == 23))
		return KindTensors
	case 11:
		a.Graphs = append(a.Graphs, r.graph(f.bytes()))
		return KindGraphs
	case 14:
		a.Type = r.valueType(f.bytes())
		return KindType
	case 15:
		a.Types = append(a.Types, r.valueType(f.bytes()))
		return KindTypes
	}
	return KindUndefined
}

// settleKind checks the declared kind against the kinds of value found. The oldest models declare none.
func (a *Attribute) settleKind(held []AttributeKind) {
	switch {
	case a.Kind == kindSparse:
		a.Kind = KindTensor
	case a.Kind == kindSparses:
		a.Kind = KindTensors
	case a.Kind == KindUndefined && len(held) == 1:
		a.Kind = held[0]
	}
	switch {
	case a.Ref != "":
	case a.Kind <= KindUndefined || a.Kind > KindTypes:
		status.Throw(status.InvalidGraph, "its type is unknown (%v)", a.Kind)
	case slices.Contains(held, a.Kind):
	case len(held) > 0:
		status.Throw(status.InvalidGraph, "it is declared as %v, but holds %v", a.Kind, held[0])
	case a.Kind == KindTensor, a.Kind == KindGraph, a.Kind == KindType:
		// Writers may leave out zeros and empty lists, but these have no such default.
		status.Throw(status.InvalidGraph, "it is declared as %v, but holds nothing", a.Kind)
	}
}
