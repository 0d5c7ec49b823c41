package ortep

// #include "bridge.h"
import "C"

import (
	"bytes"
	"slices"
	"strings"
	"unsafe"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// translator turns ORT's graphs into the model type that the file reader makes. It throws at what it can't express.
type translator struct {
	model *onnx.Model
	// withWeights is off while nodes are only being judged. Initialisers then point into ORT's memory.
	withWeights bool
	// noDoubles refuses a node that has a float64 value, even in a subgraph.
	noDoubles bool
	// overrides, if set, refuses a node that reads one of them, even in a subgraph.
	overrides *overrides
	// rehearsal, if set, refuses a node that would fail its first run, even in a subgraph.
	rehearsal *rehearsal
}

func newTranslator(graph ref, withWeights bool) translator {
	model := onnx.NewModel(modelPathOf(graph))
	model.Graph = newGraph(graph)
	count := get[int](C.OrtApi_Graph_GetNumOperatorSets, graph)
	domains, versions := make([]ref, count), make([]int, count)
	call(C.OrtApi_Graph_GetOperatorSets, graph, domains, versions, count)
	for i, domain := range domains {
		model.Opsets[text(domain)] = versions[i]
	}
	return translator{model: model, withWeights: withWeights}
}

func newGraph(graph ref) *onnx.Graph {
	return &onnx.Graph{Name: getText(C.OrtApi_Graph_GetName, graph), Initializers: map[string]*tensor.Tensor{}}
}

func nodesOf(graph ref) []ref {
	return list(C.OrtApi_Graph_GetNumNodes, C.OrtApi_Graph_GetNodes, graph)
}
func inputsOf(node ref) []ref { return list(C.OrtApi_Node_GetNumInputs, C.OrtApi_Node_GetInputs, node) }

func outputsOf(node ref) []ref {
	return list(C.OrtApi_Node_GetNumOutputs, C.OrtApi_Node_GetOutputs, node)
}

// capturesOf returns the values that a node's subgraphs take from outside.
func capturesOf(node ref) []ref {
	return list(C.OrtApi_Node_GetNumImplicitInputs, C.OrtApi_Node_GetImplicitInputs, node)
}

func readsOf(node ref) []ref { return append(inputsOf(node), capturesOf(node)...) }

// namesOf gives "" for an optional value that is left out.
func namesOf(values []ref) []string {
	names := make([]string, len(values))
	for i, value := range values {
		if value != 0 {
			names[i] = getText(C.OrtApi_GetValueInfoName, value)
		}
	}
	return names
}

func isConstant(value ref) bool { return get[bool](C.OrtApi_ValueInfo_IsConstantInitializer, value) }

// fill gives g the nodes of graph, between the given inputs and outputs.
func (t translator) fill(g *onnx.Graph, graph ref, inputs, outputs []ref) {
	for _, input := range inputs {
		g.Inputs = append(g.Inputs, describe(input))
	}
	for _, node := range nodesOf(graph) {
		g.Nodes = append(g.Nodes, t.node(g, node))
	}
	for _, output := range outputs {
		g.Outputs = append(g.Outputs, t.use(g, output))
	}
	g.Sort()
}

func (t translator) node(g *onnx.Graph, node ref) *onnx.Node {
	result := &onnx.Node{
		Name:    getText(C.OrtApi_Node_GetName, node),
		Domain:  getText(C.OrtApi_Node_GetDomain, node),
		Op:      getText(C.OrtApi_Node_GetOperatorType, node),
		Inputs:  namesOf(inputsOf(node)),
		Outputs: namesOf(outputsOf(node)),
	}
	defer onnx.Locate(result.String)
	for _, value := range slices.Concat(readsOf(node), outputsOf(node)) {
		if value != 0 {
			t.use(g, value)
		}
	}
	for _, attribute := range list(C.OrtApi_Node_GetNumAttributes, C.OrtApi_Node_GetAttributes, node) {
		if kind := get[int32](C.OrtApi_OpAttr_GetType, attribute); kind != C.k_ORT_OP_ATTR_GRAPH {
			result.Attributes = append(result.Attributes, translateAttribute(attribute, kind))
		}
	}
	count := get[int](C.OrtApi_Node_GetNumSubgraphs, node)
	if t.rehearsal != nil {
		status.Check(t.rehearsal.check(t.model, g, node, result))
	}
	subgraphs, names := make([]ref, count), make([]ref, count)
	call(C.OrtApi_Node_GetSubgraphs, node, subgraphs, count, names)
	for i, graph := range subgraphs {
		inner := newGraph(graph)
		// Before IR version 4, a graph's initialisers are among its inputs.
		inputs := slices.DeleteFunc(list(C.OrtApi_Graph_GetNumInputs, C.OrtApi_Graph_GetInputs, graph), isConstant)
		t.fill(inner, graph, inputs, list(C.OrtApi_Graph_GetNumOutputs, C.OrtApi_Graph_GetOutputs, graph))
		result.Attributes = append(result.Attributes, &onnx.Attribute{Name: text(names[i]), Kind: onnx.KindGraph, Graph: inner})
	}
	return result
}

// use describes a value, and adds it to g if it is a constant that no enclosing graph of the model supplies.
func (t translator) use(g *onnx.Graph, value ref) onnx.ValueInfo {
	info := describe(value)
	if t.noDoubles && info.Type.Elem == tensor.Float64 {
		status.Throw(status.NotImplemented, "%q is float64, which the device lacks (cl_khr_fp64)", info.Name)
	}
	if t.overrides != nil && t.overrides.has(info.Name) {
		status.Throw(status.NotImplemented, "%q comes from SessionOptions.add_initializer, whose values ONNX Runtime doesn't show "+
			"to plugins; add_external_initializers keeps the node on the device", info.Name)
	}
	if g.Initializers[info.Name] == nil && isConstant(value) &&
		(g == t.model.Graph || !get[bool](C.OrtApi_ValueInfo_IsFromOuterScope, value)) {
		g.Initializers[info.Name] = t.constant(value)
	}
	return info
}

// constant must not keep weights in ORT's memory, which ORT frees once the session is made.
func (t translator) constant(value ref) *tensor.Tensor {
	source := viewOf(C.view_value(get[ref](C.OrtApi_ValueInfo_GetInitializerValue, value)))
	result := &tensor.Tensor{Type: source.Type, Shape: source.Shape}
	if !t.withWeights {
		result.Data = source.Data
		return result
	}
	if external := get[ref](C.OrtApi_ValueInfo_GetExternalInitializerInfo, value); external != 0 {
		defer invoke(C.OrtApi_ReleaseExternalInitializerInfo, external)
		result.Data = t.model.MapExternal(pathText(invoke(C.OrtApi_ExternalInitializerInfo_GetFilePath, external)),
			int(invoke(C.OrtApi_ExternalInitializerInfo_GetFileOffset, external)), source.bytes)
	} else {
		result.Data = bytes.Clone(source.Data)
	}
	return result
}

// describe takes only what ORT can keep in a provider's memory: tensors of numbers.
func describe(value ref) onnx.ValueInfo {
	name, declared := getText(C.OrtApi_GetValueInfoName, value), get[ref](C.OrtApi_GetValueInfoTypeInfo, value)
	if declared == 0 || get[int32](C.OrtApi_GetOnnxTypeFromTypeInfo, declared) != C.k_ONNX_TYPE_TENSOR {
		status.Throw(status.NotImplemented, "%q is not a tensor", name)
	}
	info := get[ref](C.OrtApi_CastTypeInfoToTensorInfo, declared)
	result := onnx.Type{
		Elem:     elementType(get[int32](C.OrtApi_GetTensorElementType, info)),
		HasShape: uint8(invoke(C.OrtApi_TensorTypeAndShape_HasShape, info)) != 0,
	}
	rank := get[int](C.OrtApi_GetDimensionsCount, info)
	sizes, names := make([]int, rank), make([]ref, rank)
	call(C.OrtApi_GetDimensions, info, sizes, rank)
	call(C.OrtApi_GetSymbolicDimensions, info, names, rank)
	for i, size := range sizes {
		result.Shape = append(result.Shape, onnx.Dim{Size: max(size, -1), Name: text(names[i])})
	}
	return onnx.ValueInfo{Name: name, Type: result}
}

// laterTypes are those that ORT numbers in another order than ONNX.
var laterTypes = map[int32]tensor.DType{
	C.k_ONNX_TENSOR_ELEMENT_DATA_TYPE_UINT2: tensor.Uint2,
	C.k_ONNX_TENSOR_ELEMENT_DATA_TYPE_INT2:  tensor.Int2,
}

func elementType(number int32) tensor.DType {
	dtype := tensor.DType(number)
	if number > C.k_ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT4E2M1 {
		dtype = laterTypes[number]
	}
	switch {
	case dtype == tensor.String:
		status.Throw(status.NotImplemented, "strings stay on the host")
	case !dtype.Valid():
		status.Throw(status.NotImplemented, "ORT's element type %d is newer than the plugin's interface", number)
	case !dtype.IsNumeric():
		status.Throw(status.NotImplemented, "%v is not supported", dtype)
	}
	return dtype
}

func translateAttribute(attribute ref, kind int32) *onnx.Attribute {
	a := &onnx.Attribute{Name: getText(C.OrtApi_OpAttr_GetName, attribute)}
	switch kind {
	case C.k_ORT_OP_ATTR_INT:
		a.Kind, a.Int = onnx.KindInt, readAttribute[int64](attribute, kind)[0]
	case C.k_ORT_OP_ATTR_INTS:
		a.Kind, a.Ints = onnx.KindInts, readAttribute[int64](attribute, kind)
	case C.k_ORT_OP_ATTR_FLOAT:
		a.Kind, a.Float = onnx.KindFloat, readAttribute[float32](attribute, kind)[0]
	case C.k_ORT_OP_ATTR_FLOATS:
		a.Kind, a.Floats = onnx.KindFloats, readAttribute[float32](attribute, kind)
	case C.k_ORT_OP_ATTR_STRING:
		a.Kind, a.String = onnx.KindString, string(readAttribute[byte](attribute, kind))
	case C.k_ORT_OP_ATTR_STRINGS: // A NUL ends each.
		texts := strings.Split(string(readAttribute[byte](attribute, kind)), "\x00")
		a.Kind, a.Strings = onnx.KindStrings, texts[:len(texts)-1]
	case C.k_ORT_OP_ATTR_TENSOR:
		value := get[ref](C.OrtApi_OpAttr_GetTensorAttributeAsOrtValue, attribute)
		defer invoke(C.OrtApi_ReleaseValue, value)
		source := viewOf(C.view_value(value))
		a.Kind, a.Tensor = onnx.KindTensor, &tensor.Tensor{Type: source.Type, Shape: source.Shape, Data: bytes.Clone(source.Data)}
	default:
		status.Throw(status.NotImplemented, "ORT can't pass on its attribute %q", a.Name)
	}
	return a
}

func readAttribute[T any](attribute ref, kind int32) []T {
	// Given no room, the call fails and says how much it needs.
	var size int
	invoke(C.OrtApi_ReleaseStatus, invoke(C.OrtApi_ReadOpAttr, attribute, kind, 0, 0, &size))
	values := make([]T, size/int(unsafe.Sizeof(*new(T))))
	if size > 0 {
		call(C.OrtApi_ReadOpAttr, attribute, kind, values, size, &size)
	}
	return values
}
