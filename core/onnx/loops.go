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
	for _, node := range nodes {
		if node.Op == "Loop" {
			return true
		}
		for _, attribute := range node.Attributes {
			if attribute.Graph != nil && hasLoop(attribute.Graph.Nodes) {
				return true
			}
		}
	}
	return false
}
