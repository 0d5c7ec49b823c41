package generate

import (
	"cmp"
	"slices"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A lengthSwitch is a condition in the graph that changes once a sequence is longer than some length, as LongRoPE's
// choice of frequencies does. The whole sequence decides it, so every key that was cached before the change is stale.
type lengthSwitch struct {
	name   string
	length int
	// beyond is the condition's value for longer sequences.
	beyond bool
}

// findSwitches returns the comparisons of the sequence's length with a constant, shortest first.
func findSwitches(graph *onnx.Graph) (switches []lengthSwitch) {
	// constants holds single integers, and excess how far a value is above the sequence's length.
	constants, excess, producers := map[string]int{}, map[string]int{}, map[string]*onnx.Node{}
	note := func(name string, t *tensor.Tensor) {
		if t != nil && t.Type.IsInteger() && t.Len() == 1 {
			constants[name] = int(t.Int(0))
		}
	}
	for _, node := range graph.Nodes {
		if len(node.Outputs) == 0 {
			continue
		}
		made, inputs := node.Outputs[0], append(slices.Clone(node.Inputs), "", "")
		producers[made] = node
		note(inputs[1], graph.Initializers[inputs[1]])
		more, isLength := excess[inputs[0]]
		constant, isConstant := constants[inputs[1]]
		switch source := producers[inputs[0]]; node.Op {
		case "Constant":
			if value := node.Attribute("value"); value != nil {
				note(made, value.Tensor)
			} else if value := node.Attribute("value_int"); value != nil {
				constants[made] = int(value.Int)
			}
		case "Gather":
			if source != nil && source.Op == "Shape" && source.Inputs[0] == "attention_mask" && (constant == 1 || constant == -1) {
				excess[made] = 0
			}
		case "ReduceMax":
			if inputs[0] == "position_ids" {
				excess[made] = -1
			}
		case "Cast", "Identity", "Reshape", "Squeeze", "Unsqueeze":
			if isLength {
				excess[made] = more
			}
		case "Add":
			if isLength && isConstant {
				excess[made] = more + constant
			}
		case "Greater", "GreaterOrEqual", "Less", "LessOrEqual":
			s := lengthSwitch{made, constant - more, node.Op == "Greater" || node.Op == "GreaterOrEqual"}
			if node.Op == "GreaterOrEqual" || node.Op == "Less" {
				s.length--
			}
			if isLength && isConstant && s.length > 1 {
				switches = append(switches, s)
			}
		}
	}
	slices.SortFunc(switches, func(a, b lengthSwitch) int { return cmp.Compare(a.length, b.length) })
	return switches
}
