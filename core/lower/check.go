package lower

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Check refuses a model that has unsupported operators, attributes or types, and names every such node.
func Check(model *onnx.Model) error {
	var c checker
	c.graph(&scope{model: model, opsets: model.Opsets}, model.Graph)
	if len(c.problems) > 0 {
		return status.Errorf(status.NotImplemented, "can't run this model:\n  %s", strings.Join(c.problems, "\n  "))
	}
	return nil
}

// Supports returns nil if a node of the model can run, with its subgraphs, and otherwise says why not.
func Supports(model *onnx.Model, node *onnx.Node) error {
	var c checker
	c.node(&scope{model: model, opsets: model.Opsets}, node)
	if len(c.problems) > 0 {
		return status.Errorf(status.NotImplemented, "%s", strings.Join(c.problems, "; "))
	}
	return nil
}

type checker struct {
	problems []string
	reported map[string]bool
	// calls holds the functions being inlined, and nodes counts what inlining gives.
	calls        []*onnx.Function
	nodes, depth int
}

// mostProblems keeps the message for a huge model readable.
const mostProblems = 1000

// enter checks the nodes of a function or a subgraph. A subgraph that a function takes as an attribute can hold itself.
func (c *checker) enter(s *scope, nodes []*onnx.Node) {
	c.depth++
	for _, node := range nodes {
		if c.depth > onnx.MaxNesting {
			c.nodes = onnx.MaxNodes
		}
		if c.nodes >= onnx.MaxNodes {
			c.report("the model", "its functions and subgraphs nest more than %d deep, or expand to more than %d nodes", onnx.MaxNesting, onnx.MaxNodes)
			break
		}
		c.node(s, node)
	}
	c.depth--
}

func (c *checker) report(where, format string, args ...any) {
	problem := where + ": " + fmt.Sprintf(format, args...)
	if c.reported == nil {
		c.reported = map[string]bool{}
	}
	if len(c.problems) >= mostProblems {
		problem = "and more"
	}
	if !c.reported[problem] {
		c.problems, c.reported[problem] = append(c.problems, problem), true
	}
}

func (c *checker) graph(s *scope, g *onnx.Graph) {
	for _, value := range slices.Concat(g.Inputs, g.Outputs) {
		for t := &value.Type; t != nil; t = t.Inner {
			if t.Kind == onnx.MapType || !supportedType(t.Elem) {
				c.report(fmt.Sprintf("value %q", value.Name), "its type, %v, is not supported", value.Type)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(g.Initializers)) {
		if t := g.Initializers[name].Type; !supportedType(t) {
			c.report(fmt.Sprintf("initialiser %q", name), "its type, %v, is not supported", t)
		}
	}
	c.enter(s, g.Nodes)
}

func supportedType(t tensor.DType) bool {
	return t.IsNumeric() || t == tensor.String || t == tensor.Undefined
}

func (c *checker) node(s *scope, node *onnx.Node) {
	n, where := s.node(node), describe(node)
	op, known := registry[qualifiedName(node)]
	c.nodes++
	switch f := findFunction(s.model, node); {
	case f != nil:
		c.function(n, f)
	case !known:
		c.report(where, "the operator is not supported")
	case node.Domain == "" && n.Opset > newestOpset:
		c.report("the model", "opset %d is newer than %d, the latest that is supported", n.Opset, newestOpset)
	default:
		for _, attribute := range node.Attributes {
			c.attribute(n, op, attribute.Name)
		}
		c.operands(node, op, "input", node.Inputs, op.inputs)
		c.operands(node, op, "output", node.Outputs, op.outputs)
	}
}

func (c *checker) function(n *Node, f *onnx.Function) {
	if slices.Contains(c.calls, f) {
		c.report(describe(n.source), "the function calls itself")
		return
	}
	c.calls = append(c.calls, f)
	c.enter(n.enter(f), f.Nodes)
	c.calls = c.calls[:len(c.calls)-1]
}

// typeAttributes are the attributes that name an element type.
var typeAttributes = []string{"to", "dtype", "output_dtype", "output_datatype", "precision", "softmax_precision"}

func (c *checker) attribute(n *Node, op operator, name string) {
	a, where := n.lookUp(name), describe(n.source)
	if a == nil {
		return
	}
	value := a.String
	switch a.Kind {
	case onnx.KindInt:
		value = fmt.Sprint(a.Int)
	case onnx.KindFloat:
		value = fmt.Sprint(a.Float)
	}
	switch allowed, known := op.attributes[name]; {
	case !known:
		c.report(where, "attribute %q is not supported", name)
	case len(allowed) > 0 && !slices.Contains(allowed, value):
		c.report(where, "attribute %q is %q, but only these are supported: %s", name, value, strings.Join(allowed, ", "))
	case slices.Contains(typeAttributes, name) && !supportedType(tensor.DType(a.Int)):
		c.report(where, "attribute %q is %v, which is not supported", name, tensor.DType(a.Int))
	case a.Tensor != nil && !supportedType(a.Tensor.Type):
		c.report(where, "attribute %q holds %v, which is not supported", name, a.Tensor.Type)
	case a.Graph != nil:
		c.graph(n.scope, a.Graph)
	}
}

// operands checks the inputs or the outputs that a node names.
func (c *checker) operands(node *onnx.Node, op operator, side string, names []string, most int) {
	for i, name := range names {
		if name == "" {
			continue
		}
		if i >= most {
			c.report(describe(node), "%s %d is not supported; the operator is known with at most %d", side, i, most)
			return
		}
		for _, lack := range op.lacks {
			if strings.HasPrefix(lack, fmt.Sprintf("%s %d:", side, i)) {
				c.report(describe(node), "%s is not supported", lack)
			}
		}
	}
}
