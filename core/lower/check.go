package lower

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
)

// Check refuses a model that has unsupported operators or attributes, and names every such node.
func Check(model *onnx.Model) error {
	var all []string
	for _, node := range model.Graph.Nodes {
		all = append(all, problems(node)...)
	}
	if len(all) > 0 {
		return status.Errorf(status.NotImplemented, "can't run this model:\n  %s", strings.Join(all, "\n  "))
	}
	return nil
}

// Supports returns nil if a node of the model can run, with its subgraphs, and otherwise says why not.
func Supports(model *onnx.Model, node *onnx.Node) error {
	if all := problems(node); len(all) > 0 {
		return status.Errorf(status.NotImplemented, "%s", strings.Join(all, "; "))
	}
	return nil
}

func problems(node *onnx.Node) (all []string) {
	op, known := registry[qualifiedName(node)]
	if !known {
		return []string{describe(node) + ": the operator is not supported"}
	}
	for _, attribute := range node.Attributes {
		if !slices.Contains(op.attributes, attribute.Name) {
			all = append(all, fmt.Sprintf("%s: attribute %q is not supported", describe(node), attribute.Name))
		}
	}
	return all
}
