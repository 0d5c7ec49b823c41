package lower

import (
	"maps"
	"strings"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
)

// An operator is a lowering and the attributes that it understands. A node with any other is refused at load.
type operator struct {
	lower      func(*Node) []ir.Value
	attributes []string
}

// operators are keyed by name, after "domain." outside the default domain.
type operators map[string]operator

var registry = operators{}

func init() {
	for _, family := range []operators{
		elementwiseOps, shapeOps, gatherOps, reduceOps, matrixOps, normOps, attentionOps, blockQuantisedOps,
	} {
		maps.Copy(registry, family)
	}
}

// one registers a lowering with one output. Attribute names are separated by spaces.
func one(lower func(*Node) ir.Value, attributes ...string) operator {
	return many(func(n *Node) []ir.Value { return []ir.Value{lower(n)} }, attributes...)
}

// many registers a lowering with several outputs.
func many(lower func(*Node) []ir.Value, attributes ...string) operator {
	return operator{lower, strings.Fields(strings.Join(attributes, " "))}
}

func qualifiedName(node *onnx.Node) string {
	if node.Domain == "" {
		return node.Op
	}
	return node.Domain + "." + node.Op
}
