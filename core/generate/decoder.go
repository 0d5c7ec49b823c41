package generate

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/state"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A decoder is what a language model's graph declares.
type decoder struct {
	model *onnx.Model
	// controls are the model's inputs apart from the caches and the recurrent states, and outputs its logits and then
	// the presents of those, in that order.
	controls       []onnx.ValueInfo
	outputs        []string
	caches, states []cacheInfo
	switches       []lengthSwitch
	// These are math.MaxInt32 where nothing says.
	vocabulary, context int
}

type cacheInfo struct {
	name string
	// dtype is what the cache is kept as, and declared is what the model takes.
	dtype, declared     tensor.DType
	heads, tokens, size int
	// shape is that of a recurrent state, for one sequence.
	shape []int
}

var controlNames = []string{"input_ids", "attention_mask", "position_ids", "use_cache_branch", "num_logits_to_keep", "logits_to_keep", "cache_position"}

func notDecoder(format string, args ...any) error {
	return status.Errorf(status.InvalidArgument, "can't generate with this model: "+format, args...)
}

func inspect(model *onnx.Model, config Config) (*decoder, error) {
	graph, d := model.Graph, &decoder{model: withWholeCaches(model), outputs: []string{"logits"}, vocabulary: math.MaxInt32}
	var finals []string
	for _, input := range graph.Inputs {
		isCache := strings.HasPrefix(input.Name, "past_key_values")
		if slices.Contains(controlNames, input.Name) {
			d.controls = append(d.controls, input)
			continue
		}
		if info, isState := stateOf(input); isState {
			d.states, finals = append(d.states, info), append(finals, presentOf(input.Name))
			continue
		}
		shape := input.Type.Shape
		if !isCache || len(shape) != 4 || shape[1].Size <= 0 {
			return nil, notDecoder("input %q (%v) is neither a cache nor one of %s", input.Name, input.Type, strings.Join(controlNames, ", "))
		}
		info := cacheInfo{input.Name, storedType(graph, input), input.Type.Elem, shape[1].Size, state.PageTokens, cmp.Or(max(shape[3].Size, 0), config.HeadSize), nil}
		if d.inBFloat16() {
			info.dtype = tensor.BFloat16
		}
		if info.size == 0 {
			return nil, notDecoder("it doesn't give its head size; put its config.json beside it, or pass the size")
		}
		d.caches, d.outputs = append(d.caches, info), append(d.outputs, presentOf(input.Name))
	}
	if len(d.caches) == 0 {
		return nil, notDecoder("it has no past_key_values inputs; export it with its KV cache")
	}
	d.outputs = append(d.outputs, finals...)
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

// presentOf names the output that follows from an input such as past_key_values.0.key, past.0.conv or past_conv.0.
func presentOf(past string) string {
	return "present" + strings.TrimPrefix(strings.TrimPrefix(past, "past_key_values"), "past")
}

// stateOf describes a past of one size that isn't keys or values. Between steps it is never rounded.
func stateOf(input onnx.ValueInfo) (info cacheInfo, isState bool) {
	named := func(kind string) bool { return strings.Contains(input.Name, kind) }
	if !strings.HasPrefix(input.Name, "past") || !slices.ContainsFunc([]string{"conv", "recurrent", "ssm"}, named) || !input.Type.Elem.IsFloat() || len(input.Type.Shape) < 2 {
		return info, false
	}
	info = cacheInfo{name: input.Name, dtype: tensor.Float32, declared: input.Type.Elem, heads: 1, tokens: 1, size: 1, shape: []int{1}}
	for _, dim := range input.Type.Shape[1:] {
		if dim.Size <= 0 || dim.Size > math.MaxInt32/2/info.size {
			return info, false
		}
		info.shape, info.size = append(info.shape, dim.Size), info.size*dim.Size
	}
	return info, true
}

// withWholeCaches returns the model without the attribute that has a window's cache drop its own oldest rows. Pages
// do that here.
func withWholeCaches(model *onnx.Model) *onnx.Model {
	changed, graph := *model, *model.Graph
	changed.Graph, graph.Nodes = &graph, slices.Clone(graph.Nodes)
	for i, node := range graph.Nodes {
		if slides := node.Attribute("sliding_window_cache"); slides != nil {
			whole := *node
			whole.Attributes = slices.DeleteFunc(slices.Clone(node.Attributes), func(a *onnx.Attribute) bool { return a == slides })
			graph.Nodes[i] = &whole
		}
	}
	return &changed
}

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
	cosineInputs := map[string]int{"GroupQueryAttention": 7, "RotaryEmbedding": 2, "MRotaryEmbedding": 2}
	for _, node := range graph.Nodes {
		if i, rotates := cosineInputs[node.Op]; rotates && i < len(node.Inputs) {
			if table := graph.Initializers[node.Inputs[i]]; table != nil && len(table.Shape) == 2 {
				positions = table.Shape[0]
			}
		}
	}
	return positions
}
