package onnx

import (
	"maps"
	"slices"
)

// HasLoops reports a Loop anywhere in the model. Without one, the inputs' shapes bound a run's steps.
func (m *Model) HasLoops() bool {
	return hasLoop(m.Graph.Nodes) || slices.ContainsFunc(slices.Collect(maps.Values(m.Functions)), func(f *Function) bool { return hasLoop(f.Nodes) })
}

func hasLoop(nodes []*Node) bool {
	return slices.ContainsFunc(nodes, func(node *Node) bool {
		return node.Op == "Loop" || slices.ContainsFunc(node.Subgraphs(), func(g *Graph) bool { return hasLoop(g.Nodes) })
	})
}
