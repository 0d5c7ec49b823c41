// Package lower turns ONNX and contrib operators into primitives, with a file for each family.
package lower

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Graph lowers a model that passed Check, and returns the values with the given names. inputs may stand in for
// what nodes compute, too.
func Graph(model *onnx.Model, inputs map[string]ir.Value, outputs []string, t Tracer) (results []ir.Value, err error) {
	defer status.Catch(&err)
	s := &scope{model: model, opsets: model.Opsets, tracer: t}
	return s.lower(model.Graph.Nodes, model.Graph.Initializers, inputs, outputs), nil
}

// A scope is a graph or a function's body while it is being lowered.
type scope struct {
	model  *onnx.Model
	opsets map[string]int
	tracer Tracer
	// caller is the node whose attributes a function's body refers to.
	caller *Node
	// outer is the scope that this one is inlined into.
	outer *scope
	// repeats counts the other copies of this scope, which unrolled loops around it make.
	repeats int

	// constants holds the initialisers, each of which becomes a value when it is first read.
	constants map[string]*tensor.Tensor
	// values holds what has been lowered and is still to be read, and reads counts the readers to come.
	values map[string]ir.Value
	reads  map[string]int
	// asFloats holds a faster way to some values' casts to float32.
	asFloats map[ir.Value]ir.Value
	// codes holds what values were dequantised from.
	codes map[ir.Value]codes
	// spectra lists the results of Fourier transforms.
	spectra []ir.Value
}

// lower lowers the nodes that outputs depend on.
func (s *scope) lower(nodes []*onnx.Node, constants map[string]*tensor.Tensor, inputs map[string]ir.Value, outputs []string) []ir.Value {
	nodes = s.countReads(nodes, inputs, outputs)
	s.constants, s.values, s.asFloats, s.codes = constants, map[string]ir.Value{}, map[ir.Value]ir.Value{}, map[ir.Value]codes{}
	for name, input := range inputs {
		s.define(name, input)
	}
	for _, source := range nodes {
		s.tracer.Proceed()
		n := s.node(source)
		n.inputs = each(source.Inputs, s.value)
		results, err := n.lower()
		if err != nil {
			status.Throw(status.CodeOf(err), "%s: %w", describe(source), err)
		}
		if s.tracer.Profiling() {
			ir.SetOrigin(results, originOf(source))
		}
		for i, v := range results[:min(len(results), len(source.Outputs))] {
			s.define(source.Outputs[i], v)
		}
		for _, name := range source.Reads() {
			s.reads[name]--
			if s.reads[name] == 0 {
				delete(s.values, name)
			}
		}
	}
	return each(outputs, s.value)
}

// countReads returns the nodes that are needed.
func (s *scope) countReads(nodes []*onnx.Node, given map[string]ir.Value, outputs []string) []*onnx.Node {
	s.reads = map[string]int{}
	for _, name := range outputs {
		s.reads[name]++
	}
	var needed []*onnx.Node
	for _, node := range slices.Backward(nodes) {
		if slices.ContainsFunc(node.Outputs, func(name string) bool { return s.wants(name) && !given[name].Exists() }) {
			needed = append(needed, node)
			for _, name := range node.Reads() {
				s.reads[name]++
			}
		}
	}
	slices.Reverse(needed)
	return needed
}

func (s *scope) wants(name string) bool { return name != "" && s.reads[name] > 0 }

func (s *scope) define(name string, v ir.Value) {
	if s.wants(name) {
		s.values[name] = v
	}
}

func (s *scope) value(name string) ir.Value {
	if _, defined := s.values[name]; !defined && s.constants[name] != nil {
		s.values[name] = ir.Constant(s.constants[name])
	}
	return s.values[name]
}

// live adds the values that are still to be read, in an order that is the same in every trace.
func (s *scope) live(values []ir.Value) []ir.Value {
	values = slices.Clone(values)
	for ; s != nil; s = s.outer {
		values = append(values, each(slices.Sorted(maps.Keys(s.values)), s.value)...)
	}
	return slices.DeleteFunc(values, func(v ir.Value) bool { return !v.Exists() })
}

func (s *scope) node(source *onnx.Node) *Node {
	return &Node{Opset: s.opsets[source.Domain], source: source, scope: s, repeats: s.repeats}
}

func (n *Node) lower() (results []ir.Value, err error) {
	defer status.Catch(&err)
	op, known := registry[qualifiedName(n.source)]
	switch function := findFunction(n.scope.model, n.source); {
	case function != nil:
		results = n.inline(function)
	case !known:
		unsupported("the operator")
	default:
		results = n.apply(op)
	}
	for i := range n.source.Outputs {
		if n.Wants(i) && (i >= len(results) || !results[i].Exists()) {
			unsupported("output %d", i)
		}
		if n.Wants(i) {
			checkResult(results[i].Shape)
		}
	}
	return results, nil
}

func (n *Node) apply(op operator) []ir.Value {
	if op.anyValue || !slices.ContainsFunc(n.inputs, isOpaque) {
		return op.lower(n)
	}
	return n.withNumberedStrings(op.lower)
}

// isOpaque reports a value that primitives can't read: strings, a sequence or an empty optional.
func isOpaque(v ir.Value) bool { return v.Exists() && !v.Type.IsNumeric() }

func findFunction(model *onnx.Model, node *onnx.Node) *onnx.Function {
	return model.Functions[onnx.Operator{Domain: node.Domain, Name: node.Op, Overload: node.Overload}]
}

// functionOpsets returns the versions that a function imports, and the model's for the other domains.
func functionOpsets(model *onnx.Model, f *onnx.Function) map[string]int {
	opsets := map[string]int{}
	maps.Copy(opsets, model.Opsets)
	maps.Copy(opsets, f.Opsets)
	return opsets
}

func (n *Node) inline(f *onnx.Function) []ir.Value {
	if len(n.inputs) > len(f.Inputs) {
		status.Throw(status.InvalidGraph, "it has %d inputs, but the function takes %d", len(n.inputs), len(f.Inputs))
	}
	inputs := map[string]ir.Value{}
	for i, v := range n.inputs {
		inputs[f.Inputs[i]] = v
	}
	outputs := slices.Clone(f.Outputs)
	for i := range outputs {
		if !n.Wants(i) {
			outputs[i] = ""
		}
	}
	return n.enter(f).lower(f.Nodes, nil, inputs, outputs)
}

// enter returns the scope for the body of the function that n calls.
func (n *Node) enter(f *onnx.Function) *scope {
	n.defaults = f.Defaults
	model := n.scope.model
	return &scope{model: model, opsets: functionOpsets(model, f), tracer: n.scope.tracer, caller: n, outer: n.scope, repeats: n.repeats}
}

// captures returns the values that a subgraph reads from the graphs around it.
func (n *Node) captures(g *onnx.Graph) []ir.Value { return each(g.Captures, n.scope.value) }

// subgraph lowers a graph in place.
func (n *Node) subgraph(g *onnx.Graph, captures []ir.Value, args ...ir.Value) []ir.Value {
	if len(args) != len(g.Inputs) {
		status.Throw(status.InvalidGraph, "its subgraph takes %d inputs, want %d", len(g.Inputs), len(args))
	}
	inputs := map[string]ir.Value{}
	for i, name := range g.Captures {
		inputs[name] = captures[i]
	}
	for i, input := range g.Inputs {
		inputs[input.Name] = args[i]
	}
	s := &scope{model: n.scope.model, opsets: n.scope.opsets, tracer: n.scope.tracer, caller: n.scope.caller, outer: n.scope, repeats: n.repeats}
	return s.lower(g.Nodes, g.Initializers, inputs, each(g.Outputs, func(output onnx.ValueInfo) string { return output.Name }))
}

func describe(node *onnx.Node) string {
	return fmt.Sprintf("node %q (%q)", originOf(node).Name, qualifiedName(node))
}

func originOf(node *onnx.Node) ir.Origin {
	name := node.Name
	if name == "" && len(node.Outputs) > 0 {
		name = node.Outputs[0]
	}
	return ir.Origin{Name: name, Op: node.Op}
}
