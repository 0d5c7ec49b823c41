package onnx

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/status"
)

// Subgraphs returns the graphs in the node's attributes.
func (n *Node) Subgraphs() (graphs []*Graph) {
	for _, attribute := range n.Attributes {
		if attribute.Graph != nil {
			graphs = append(graphs, attribute.Graph)
		}
		graphs = append(graphs, attribute.Graphs...)
	}
	return graphs
}

// Reads returns the node's inputs, then the values that its subgraphs capture.
func (n *Node) Reads() []string {
	names := slices.Clip(n.Inputs)
	for _, graph := range n.Subgraphs() {
		names = append(names, graph.Captures...)
	}
	return names
}

// producers maps each name that the graph defines to its node, which is nil for inputs and initialisers.
func (g *Graph) producers() map[string]*Node {
	producers := make(map[string]*Node, len(g.Nodes)+len(g.Initializers))
	for name := range g.Initializers {
		producers[name] = nil
	}
	for _, input := range g.Inputs {
		if _, taken := producers[input.Name]; taken {
			status.Throw(status.InvalidGraph, "two inputs are named %q", input.Name)
		}
		producers[input.Name] = nil
	}
	for _, node := range g.Nodes {
		for _, name := range node.Outputs {
			if _, taken := producers[name]; taken && name != "" {
				status.Throw(status.InvalidGraph, "%v: its output %q is already defined; each name may be set once", node, name)
			}
			producers[name] = node
		}
	}
	// The empty name stands for an optional value that is left out.
	producers[""] = nil
	return producers
}

// Sort puts each node after those it reads from, and fills in Captures. A graph that is in order stays as it is. It
// throws at a cycle, or a name that is set twice.
func (g *Graph) Sort() {
	producers := g.producers()
	producer := func(name string) *Node {
		node, known := producers[name]
		if !known {
			g.Captures = append(g.Captures, name)
			producers[name] = nil
		}
		return node
	}
	// The stack is explicit because a chain may be as long as the graph.
	type visit struct {
		node    *Node
		pending []string
	}
	var stack []visit
	placed := make(map[*Node]bool, len(g.Nodes)) // False while on the stack.
	enter := func(node *Node) {
		if done, seen := placed[node]; seen && !done {
			status.Throw(status.InvalidGraph, "the graph has a cycle: %v depends on its own output", node)
		} else if !seen && node != nil {
			placed[node] = false
			stack = append(stack, visit{node, node.Reads()})
		}
	}
	sorted := make([]*Node, 0, len(g.Nodes))
	for _, root := range g.Nodes {
		for enter(root); len(stack) > 0; {
			top := &stack[len(stack)-1]
			if len(top.pending) == 0 {
				placed[top.node], sorted, stack = true, append(sorted, top.node), stack[:len(stack)-1]
				continue
			}
			name := top.pending[0]
			top.pending = top.pending[1:]
			enter(producer(name))
		}
	}
	g.Nodes = sorted
	for _, output := range g.Outputs {
		if output.Name == "" {
			status.Throw(status.InvalidGraph, "an output has no name")
		}
		producer(output.Name)
	}
}

// rejectCaptures throws if a graph that nothing encloses reads a name that it doesn't define.
func (g *Graph) rejectCaptures() {
	if len(g.Captures) > 0 {
		status.Throw(status.InvalidGraph, "%s %q, which is not an input, an initialiser or any node's output",
			g.readerOf(g.Captures[0]), g.Captures[0])
	}
}

func (g *Graph) readerOf(name string) string {
	for _, node := range g.Nodes {
		if slices.Contains(node.Inputs, name) {
			return node.String() + " reads"
		}
		for _, graph := range node.Subgraphs() {
			if slices.Contains(graph.Captures, name) {
				return "inside " + node.String() + ", " + graph.readerOf(name)
			}
		}
	}
	return "the graph returns"
}
