package generate

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A decoder is what a language model's graph declares.
type decoder struct {
	model *onnx.Model
	// controls are the model's inputs apart from the caches, and outputs its logits and then its presents.
	controls []onnx.ValueInfo
	outputs  []string
	caches   []cacheInfo
	switches []lengthSwitch
	// These are math.MaxInt32 where nothing says.
	vocabulary, context int
}

type cacheInfo struct {
	name string
	// dtype is what the cache is kept as, and declared is what the model takes.
	dtype, declared tensor.DType
	heads, size     int
}

var controlNames = []string{"input_ids", "attention_mask", "position_ids", "use_cache_branch", "num_logits_to_keep", "cache_position"}

func notDecoder(format string, args ...any) error {
	return status.Errorf(status.InvalidArgument, "can't generate with this model: "+format, args...)
}

func inspect(model *onnx.Model, config Config) (*decoder, error) {
	graph, d := model.Graph, &decoder{model: model, outputs: []string{"logits"}, vocabulary: math.MaxInt32}
	for _, input := range graph.Inputs {
		layer, isCache := strings.CutPrefix(input.Name, "past_key_values")
		if slices.Contains(controlNames, input.Name) {
			d.controls = append(d.controls, input)
			continue
		}
		shape := input.Type.Shape
		if !isCache || len(shape) != 4 || shape[1].Size <= 0 {
			return nil, notDecoder("input %q (%v) is neither a cache nor one of %s", input.Name, input.Type, strings.Join(controlNames, ", "))
		}
		info := cacheInfo{input.Name, storedType(graph, input), input.Type.Elem, shape[1].Size, cmp.Or(max(shape[3].Size, 0), config.HeadSize)}
		if d.inBFloat16() {
			info.dtype = tensor.BFloat16
		}
		if info.size == 0 {
			return nil, notDecoder("it doesn't give its head size; put its config.json beside it, or pass the size")
		}
		d.caches, d.outputs = append(d.caches, info), append(d.outputs, "present"+layer)
	}
	if len(d.caches) == 0 {
		return nil, notDecoder("it has no past_key_values inputs; export it with its KV cache")
	}
	for _, name := range d.outputs {
		at := slices.IndexFunc(graph.Outputs, func(output onnx.ValueInfo) bool { return output.Name == name })
		if at < 0 {
			return nil, notDecoder("it has no output %q", name)
		}
		if shape := graph.Outputs[at].Type.Shape; name == "logits" && len(shape) == 3 && shape[2].Size > 0 {
			d.vocabulary = shape[2].Size
		}
	}
	d.context = min(cmp.Or(config.ContextLength, math.MaxInt32), cmp.Or(tabledPositions(graph), math.MaxInt32))
	d.switches = findSwitches(graph)
	return d, nil
}

// inBFloat16 reports a model of the precision bf16. Its graph is float32, since ONNX Runtime's CPU provider has no
// bfloat16 kernels, but its cache and its products' operands may be rounded.
func (d *decoder) inBFloat16() bool { return d.model.Metadata["ort_cl.precision"] == "bf16" }

// storedType returns float16 for a past that the graph rounds to that before it does anything else, as converted
// models with float32 inputs do.
func storedType(graph *onnx.Graph, past onnx.ValueInfo) tensor.DType {
	toHalf := func(a *onnx.Attribute) bool { return a.Name == "to" && tensor.DType(a.Int) == tensor.Float16 }
	stored := past.Type.Elem
	for _, node := range graph.Nodes {
		switch {
		case node.Op == "Shape" || !slices.Contains(node.Inputs, past.Name):
		case node.Op == "Cast" && slices.ContainsFunc(node.Attributes, toHalf):
			stored = tensor.Float16
		default:
			return past.Type.Elem
		}
	}
	return stored
}

// tabledPositions returns how many positions the graph's rotary tables have, or 0.
func tabledPositions(graph *onnx.Graph) (positions int) {
	cosineInputs := map[string]int{"GroupQueryAttention": 7, "RotaryEmbedding": 2}
	for _, node := range graph.Nodes {
		if i, rotates := cosineInputs[node.Op]; rotates && i < len(node.Inputs) {
			if table := graph.Initializers[node.Inputs[i]]; table != nil && len(table.Shape) == 2 {
				positions = table.Shape[0]
			}
		}
	}
	return positions
}
