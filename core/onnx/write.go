package onnx

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// irVersion is the oldest that has opset 21. A runtime refuses any that is newer than itself.
const irVersion = 10

// Place is where a tensor's external data begins.
type Place struct {
	File   string
	Offset int
}

// A message is part of an ONNX file, in pieces so that weights aren't copied. The numbers are those of onnx.proto.
type message [][]byte

func (m *message) number(field protowire.Number, value int64) {
	*m = append(*m, protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), uint64(value)))
}

func (m *message) float(field protowire.Number, value float32) {
	*m = append(*m, binary.LittleEndian.AppendUint32(protowire.AppendTag(nil, field, protowire.Fixed32Type), math.Float32bits(value)))
}

func (m *message) nest(field protowire.Number, inner message) {
	*m = append(*m, protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.BytesType), uint64(inner.size())))
	*m = append(*m, inner...)
}

func (m *message) texts(field protowire.Number, values ...string) {
	for _, value := range values {
		m.nest(field, message{[]byte(value)})
	}
}

func (m *message) size() (total int) {
	for _, piece := range *m {
		total += len(piece)
	}
	return total
}

func (m *message) pair(field protowire.Number, key, value string) {
	var entry message
	entry.texts(1, key)
	entry.texts(2, value)
	m.nest(field, entry)
}

// Encode returns the file of a model that has only tensors of numbers, and no functions. Those of its initialisers that
// are in places are external. It throws.
func (m *Model) Encode(places map[*tensor.Tensor]Place) []byte {
	return bytes.Join(m.EncodeInPieces(places), nil)
}

// EncodeInPieces is Encode without a copy of the weights.
func (m *Model) EncodeInPieces(places map[*tensor.Tensor]Place) [][]byte {
	return encodeModel(m, places)
}

func encodeModel(model *Model, places map[*tensor.Tensor]Place) (m message) {
	m.number(1, irVersion)
	m.texts(2, model.Producer)
	m.nest(7, encodeGraph(model.Graph, places))
	for _, domain := range slices.Sorted(maps.Keys(model.Opsets)) {
		var opset message
		opset.texts(1, domain)
		opset.number(2, int64(model.Opsets[domain]))
		m.nest(8, opset)
	}
	for _, key := range slices.Sorted(maps.Keys(model.Metadata)) {
		m.pair(14, key, model.Metadata[key])
	}
	return m
}

func encodeGraph(g *Graph, places map[*tensor.Tensor]Place) (m message) {
	for _, node := range g.Nodes {
		m.nest(1, encodeNode(node))
	}
	m.texts(2, g.Name)
	for _, name := range slices.Sorted(maps.Keys(g.Initializers)) {
		m.nest(5, encodeTensor(name, g.Initializers[name], places))
	}
	for _, input := range g.Inputs {
		m.nest(11, encodeValue(input))
	}
	for _, output := range g.Outputs {
		m.nest(12, encodeValue(output))
	}
	return m
}

func encodeNode(node *Node) (m message) {
	m.texts(1, node.Inputs...)
	m.texts(2, node.Outputs...)
	m.texts(3, node.Name)
	m.texts(4, node.Op)
	for _, attribute := range node.Attributes {
		m.nest(5, encodeAttribute(attribute))
	}
	m.texts(7, node.Domain)
	return m
}

func encodeAttribute(a *Attribute) (m message) {
	m.texts(1, a.Name)
	m.number(20, int64(a.Kind))
	switch a.Kind {
	case KindFloat:
		m.float(2, a.Float)
	case KindInt:
		m.number(3, a.Int)
	case KindString:
		m.texts(4, a.String)
	case KindTensor:
		m.nest(5, encodeTensor("", a.Tensor, nil))
	case KindGraph:
		m.nest(6, encodeGraph(a.Graph, nil))
	case KindFloats, KindInts, KindStrings: // All but one of the lists are empty.
		for _, value := range a.Floats {
			m.float(7, value)
		}
		for _, value := range a.Ints {
			m.number(8, value)
		}
		m.texts(9, a.Strings...)
	default:
		status.Throw(status.NotImplemented, "attribute %q: one of %v can't be written", a.Name, a.Kind)
	}
	return m
}

func encodeTensor(name string, t *tensor.Tensor, places map[*tensor.Tensor]Place) (m message) {
	for _, size := range t.Shape {
		m.number(1, int64(size))
	}
	m.number(2, int64(t.Type))
	m.texts(8, name)
	place, isExternal := places[t]
	if !isExternal {
		m.nest(rawData, message{t.Data})
		return m
	}
	m.pair(13, "location", place.File)
	m.pair(13, "offset", strconv.Itoa(place.Offset))
	m.pair(13, "length", strconv.Itoa(t.Type.Bytes(t.Len())))
	m.number(14, 1)
	return m
}

func encodeValue(value ValueInfo) (m message) {
	var shape, tensorType, valueType message
	for _, dim := range value.Type.Shape {
		var entry message
		if dim.Size >= 0 {
			entry.number(1, int64(dim.Size))
		} else {
			entry.texts(2, dim.Name)
		}
		shape.nest(1, entry)
	}
	tensorType.number(1, int64(value.Type.Elem))
	if value.Type.HasShape || len(shape) > 0 {
		tensorType.nest(2, shape)
	}
	valueType.nest(1, tensorType)
	m.texts(1, value.Name)
	m.nest(2, valueType)
	return m
}
