package lower

import (
	"maps"
	"math"
	"strings"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
)

// An operator is a lowering and what it understands. A node that has anything else is refused at load.
type operator struct {
	lower func(*Node) []ir.Value
	// inputs and outputs are the most that a node may have. A later version of an operator may add more.
	inputs, outputs int
	// attributes maps each attribute to the values that it may take, or to nil for any.
	attributes map[string][]string
	// lacks names the optional inputs and outputs that aren't supported.
	lacks []string
	// anyValue says that the lowering itself deals with strings, sequences and optionals.
	anyValue bool
}

// operators are keyed by name, after "domain." outside the default domain.
type operators map[string]operator

var registry = operators{}

func init() {
	for _, family := range []operators{
		activationOps, attentionOps, blockQuantisedOps, castOps, checkpointOps, compareOps, controlOps, convOps, elementwiseOps,
		expertOps,
		fillOps, gatherOps, ggufOps, groupQueryOps, lossOps, matrixOps, mlOps, multiHeadOps, normOps, orderOps, packingOps,
		poolOps, qlinearOps, quantiseOps, randomOps, recurrentOps, reduceOps, resizeOps, roiOps, rotaryOps, sampleOps,
		scatterOps, sequenceOps, shapeOps, signalOps, sliceOps, softmaxOps, statefulOps, stringOps, suppressionOps,
	} {
		maps.Copy(registry, family)
	}
}

// newestOpset is the latest version of the default domain whose meanings the lowerings follow.
const newestOpset = 29

// one registers a lowering with one output. Attributes are separated by spaces, and written "mode=a|b" when they take
// only certain values.
func one(lower func(*Node) ir.Value, attributes ...string) operator {
	return many(func(n *Node) []ir.Value { return []ir.Value{lower(n)} }, attributes...)
}

// many registers a lowering that returns a list of outputs.
func many(lower func(*Node) []ir.Value, attributes ...string) operator {
	op := operator{lower: lower, inputs: 1, outputs: 1, attributes: map[string][]string{}}
	for _, word := range strings.Fields(strings.Join(attributes, " ")) {
		name, values, _ := strings.Cut(word, "=")
		op.attributes[name] = strings.FieldsFunc(values, func(r rune) bool { return r == '|' })
	}
	return op
}

// unbounded is the count of a variadic operator's inputs or outputs.
const unbounded = math.MaxInt

// takes gives the number of inputs, optional ones included, where that isn't 1.
func (op operator) takes(inputs int) operator {
	op.inputs = inputs
	return op
}

// gives is takes for outputs.
func (op operator) gives(outputs int) operator {
	op.outputs = outputs
	return op
}

// without refuses optional inputs and outputs, each written like "input 4: g_idx".
func (op operator) without(lacks ...string) operator {
	op.lacks = lacks
	return op
}

func (op operator) onAnyValue() operator {
	op.anyValue = true
	return op
}

func qualifiedName(node *onnx.Node) string {
	if node.Domain == "" {
		return node.Op
	}
	return node.Domain + "." + node.Op
}
