package generate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/passes"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A decoder is a model as the token loop runs it: from tokens and caches to the last position's logits.
type decoder struct {
	*session.Program
	// controls are the model's inputs apart from the caches, and outputs its logits and then its presents.
	controls []onnx.ValueInfo
	outputs  []string
	caches   []cacheInfo
	// sharesCache says that the model takes a past with spare capacity, and finds each row's length from the mask.
	sharesCache bool
	// These are 0 where the graph doesn't say.
	vocabulary, positions int
}

type cacheInfo struct {
	name string
	// dtype is what the cache is kept as, and declared is what the model takes.
	dtype, declared tensor.DType
	heads, size     int
}

// The inputs of a decoder's program. The caches follow them.
const (
	inTokens  = iota // int32 [batch, length]
	inTotal          // the longest row's length, with these tokens
	inLongest        // the longest prompt's length
	inLengths        // int32 [batch]: each prompt's length
	inCaches
)

var controlNames = []string{"input_ids", "attention_mask", "position_ids", "use_cache_branch", "num_logits_to_keep", "cache_position"}

func notDecoder(format string, args ...any) error {
	return status.Errorf(status.InvalidArgument, "can't generate with this model: "+format, args...)
}

func inspect(model *onnx.Model, config Config) (*decoder, error) {
	graph, d := model.Graph, &decoder{outputs: []string{"logits"}}
	declared := []onnx.ValueInfo{inCaches - 1: {}}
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
		if info.size == 0 {
			return nil, notDecoder("it doesn't give its head size; put its config.json beside it, or pass the size")
		}
		d.caches, d.outputs = append(d.caches, info), append(d.outputs, "present"+layer)
		dims := []onnx.Dim{{Size: -1, Name: "batch"}, {Size: info.heads}, {Size: -1, Name: "capacity"}, {Size: info.size}}
		declared = append(declared, onnx.ValueInfo{Type: onnx.Type{Shape: dims}})
	}
	if len(d.caches) == 0 {
		return nil, notDecoder("it has no past_key_values inputs; export it with its KV cache")
	}
	for _, name := range d.outputs {
		at := slices.IndexFunc(graph.Outputs, func(output onnx.ValueInfo) bool { return output.Name == name })
		if at < 0 {
			return nil, notDecoder("it has no output %q", name)
		}
		if shape := graph.Outputs[at].Type.Shape; name == "logits" && len(shape) == 3 {
			d.vocabulary = max(shape[2].Size, 0)
		}
	}
	d.inspectAttention(graph)
	batch := onnx.Type{Shape: []onnx.Dim{{Size: -1, Name: "batch"}}}
	declared[inTokens].Type, declared[inLengths].Type = batch, batch
	d.Program = session.NewProgram(declared, d.trace)
	return d, nil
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

func (d *decoder) inspectAttention(graph *onnx.Graph) {
	cosineInputs := map[string]int{"GroupQueryAttention": 7, "RotaryEmbedding": 2}
	for _, node := range graph.Nodes {
		d.sharesCache = d.sharesCache || node.Op == "GroupQueryAttention" && slices.Contains(node.Inputs, d.caches[0].name)
		if i, rotates := cosineInputs[node.Op]; rotates && i < len(node.Inputs) {
			if table := graph.Initializers[node.Inputs[i]]; table != nil && len(table.Shape) == 2 {
				d.positions = table.Shape[0]
			}
		}
	}
}

func (d *decoder) trace(t *session.Trace, in []ir.Value) ([]ir.Value, error) {
	rows := layout{d.sharesCache, in[inTokens], in[inLengths], t.Size(in[inTotal]), t.Size(in[inLongest])}
	inputs := map[string]ir.Value{}
	for _, control := range d.controls {
		inputs[control.Name] = rows.control(control.Name, control.Type)
	}
	for i, info := range d.caches {
		if inputs[info.name] = in[inCaches+i]; !d.sharesCache {
			inputs[info.name] = in[inCaches+i].Slice(2, 0, rows.past()).Cast(info.declared)
		}
	}
	outputs, err := t.Model(inputs, d.outputs)
	if err != nil {
		return nil, err
	}
	if outputs[0].Rank() != 3 {
		return nil, notDecoder("its logits are %v, want [batch,length,vocabulary]", outputs[0].Shape)
	}
	last := passes.LastPosition(outputs[0])
	outputs[0] = last.Cast(tensor.Float32).Reshape(last.Dim(0), last.Dim(2))
	if d.sharesCache {
		return outputs, nil
	}
	var caches []passes.Cache
	for i, whole := range in[inCaches:] {
		if present := outputs[1+i]; !present.Shape.Equal(whole.Shape.With(2, rows.total)) {
			return nil, notDecoder("its output %q is %v, which isn't its past and the new tokens", d.outputs[1+i], present.Shape)
		}
		caches = append(caches, passes.Cache{Storage: whole, Past: rows.past(), Present: 1 + i, Capacity: whole.Dim(2)})
	}
	return passes.AppendToCaches(outputs, caches), nil
}

// A layout says where each row's tokens are in the cache. Prompts start at 0. In a cache that the model shares, each
// row goes on from the end of its prompt. Otherwise all go on from the end of the longest, and the mask hides the gaps.
type layout struct {
	compact         bool
	tokens, lengths ir.Value
	total, longest  sym.Dim
}

func (l layout) past() sym.Dim { return l.total.Sub(l.tokens.Dim(1)) }

// shortfall returns how much shorter a row's prompt is than the longest.
func (l layout) shortfall(row ir.Expr) ir.Expr {
	if l.tokens.Dim(0).Is(1) {
		return ir.Coord(0)
	}
	return ir.Coord(l.longest).Sub(l.lengths.At(row))
}

func (l layout) control(name string, declared onnx.Type) ir.Value {
	t, shape := declared.Elem, sym.ShapeOf(slices.Repeat([]int{1}, len(declared.Shape)))
	switch name {
	case "attention_mask":
		return ir.Map(t, l.tokens.Shape.With(1, l.total), func(at []ir.Expr) ir.Expr {
			switch gap := l.shortfall(at[0]); {
			case gap.Is(0):
				return ir.Literal(t, 1)
			case l.compact:
				return at[1].Add(gap).Less(l.total).Cast(t)
			default:
				return at[1].Add(gap).Less(l.longest).Apply(ir.Or, at[1].AtLeast(l.longest)).Cast(t)
			}
		})
	case "position_ids":
		return ir.Map(t, l.tokens.Shape, func(at []ir.Expr) ir.Expr { return at[1].Add(l.past()).Sub(l.shortfall(at[0])).Cast(t) })
	case "cache_position":
		return ir.Map(t, l.tokens.Shape[1:], func(at []ir.Expr) ir.Expr { return at[0].Add(l.past()).Cast(t) })
	case "use_cache_branch":
		return ir.Full(t, shape, l.past().AtLeast(1))
	case "num_logits_to_keep":
		return ir.Full(t, shape, 1)
	}
	return l.tokens.Cast(t)
}
