// Package lower turns ONNX and contrib operators into primitives, with a file for each family.
package lower

import (
	"fmt"
	"maps"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Data answers questions about what tensors hold in the run being compiled.
type Data interface {
	// Contents returns v's elements. Other contents will compile again.
	Contents(v ir.Value) *tensor.Tensor
	// Size returns the one integer in v as a dimension, which may differ from run to run.
	Size(v ir.Value) sym.Dim
}

// Graph lowers a model that passed Check, and returns the values with the given names.
func Graph(model *onnx.Model, inputs map[string]ir.Value, outputs []string, data Data) ([]ir.Value, error) {
	values := map[string]ir.Value{}
	for name, initializer := range model.Graph.Initializers {
		values[name] = ir.Constant(initializer)
	}
	maps.Copy(values, inputs)
	for _, node := range model.Graph.Nodes {
		n := &Node{source: node, Opset: model.Opsets[node.Domain], data: data}
		for _, name := range node.Inputs {
			n.inputs = append(n.inputs, values[name])
		}
		if err := n.lowerInto(values); err != nil {
			return nil, fmt.Errorf("%s: %w", describe(node), err)
		}
	}
	results := make([]ir.Value, len(outputs))
	for i, name := range outputs {
		results[i] = values[name]
	}
	return results, nil
}

func (n *Node) lowerInto(values map[string]ir.Value) (err error) {
	defer status.Catch(&err)
	results := registry[qualifiedName(n.source)].lower(n)
	for i, name := range n.source.Outputs {
		if name == "" {
			continue
		}
		if i >= len(results) || !results[i].Exists() {
			unsupported("output %d", i)
		}
		values[name] = results[i]
	}
	return nil
}

func describe(node *onnx.Node) string {
	name := node.Name
	if name == "" && len(node.Outputs) > 0 {
		name = node.Outputs[0]
	}
	return fmt.Sprintf("node %q (%q)", name, qualifiedName(node))
}
