package model

import (
	"fmt"
	"slices"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/tensor"
)

const (
	contribDomain = "com.microsoft"
	// ownDomain has the operators that read a checkpoint in place. No file is ever written with them.
	ownDomain = "ort_cl"
)

var domains = map[string]string{
	"FastGelu": contribDomain, "GatherBlockQuantized": contribDomain, "GroupQueryAttention": contribDomain,
	"MatMulNBits": contribDomain, "SkipSimplifiedLayerNormalization": contribDomain,
	"CausalConvWithState": contribDomain, "GatedDeltaNet": contribDomain, "GatedRMSNorm": contribDomain, "MoE": contribDomain, "QMoE": contribDomain,
	"DequantizeMXFP4": ownDomain, "DequantizeWords": ownDomain, "MergeAdapter": ownDomain, "ReorderColumns": ownDomain,
}

// nodes writes a graph. Each node is named for its operator and the module that it belongs to.
type nodes struct{ *onnx.Graph }

// node appends a node and returns its output. arguments are the names of its inputs, and its attributes.
func (g nodes) node(op, scope string, arguments ...any) string {
	n := &onnx.Node{Name: scope + "/" + op, Op: op, Domain: domains[op], Outputs: []string{scope + "/" + op + "/output"}}
	for _, argument := range arguments {
		switch argument := argument.(type) {
		case string:
			n.Inputs = append(n.Inputs, argument)
		case []string:
			n.Inputs = append(n.Inputs, argument...)
		default:
			n.Attributes = append(n.Attributes, argument.(*onnx.Attribute))
		}
	}
	g.Nodes = append(g.Nodes, n)
	return n.Outputs[0]
}

// name replaces the outputs of the last node.
func (g nodes) name(outputs ...string) { g.Nodes[len(g.Nodes)-1].Outputs = outputs }

func (g nodes) constant(scope string, value *tensor.Tensor) string {
	return g.node("Constant", scope, &onnx.Attribute{Name: "value", Kind: onnx.KindTensor, Tensor: value})
}

func (g nodes) integers(scope string, values ...int) string {
	return g.constant(scope, tensor.Of(tensor.Int64, []int{len(values)}, values...))
}

func (g nodes) reshape(scope, x string, shape ...int) string {
	return g.node("Reshape", scope, x, g.integers(scope+"/shape", shape...))
}

func (g nodes) cast(scope, x string, t tensor.DType) string {
	return g.node("Cast", scope+"/"+t.String(), x, integer("to", int(t)))
}

// converting is cast for a value whose type may be right already.
func (g nodes) converting(scope, x string, from, to tensor.DType) string {
	if from == to {
		return x
	}
	return g.cast(scope, x, to)
}

// split cuts the last axis.
func (g nodes) split(scope, x string, lengths ...int) []string {
	first, parts := g.node("Split", scope, x, g.integers(scope+"/lengths", lengths...), integer("axis", -1)), make([]string, len(lengths))
	for i := range parts {
		parts[i] = fmt.Sprint(first, i)
	}
	g.name(slices.Clone(parts)...)
	return parts
}

func (g nodes) transpose(scope, x string, order ...int) string {
	return g.node("Transpose", scope, x, integers("perm", order...))
}

func integer(name string, value int) *onnx.Attribute {
	return &onnx.Attribute{Name: name, Kind: onnx.KindInt, Int: int64(value)}
}

func flag(name string, on bool) *onnx.Attribute {
	if on {
		return integer(name, 1)
	}
	return integer(name, 0)
}

func number(name string, value float64) *onnx.Attribute {
	return &onnx.Attribute{Name: name, Kind: onnx.KindFloat, Float: float32(value)}
}

func word(name, value string) *onnx.Attribute {
	return &onnx.Attribute{Name: name, Kind: onnx.KindString, String: value}
}

func integers(name string, values ...int) *onnx.Attribute {
	a := &onnx.Attribute{Name: name, Kind: onnx.KindInts}
	for _, value := range values {
		a.Ints = append(a.Ints, int64(value))
	}
	return a
}

// declared describes an input or output. Each dimension is a size or a name.
func declared(name string, t tensor.DType, dims ...any) onnx.ValueInfo {
	shape := slices.Repeat([]onnx.Dim{{Size: -1}}, len(dims))
	for i, dim := range dims {
		if size, fixed := dim.(int); fixed {
			shape[i].Size = size
		} else {
			shape[i].Name = dim.(string)
		}
	}
	return onnx.ValueInfo{Name: name, Type: onnx.Type{Elem: t, Shape: shape, HasShape: true}}
}
