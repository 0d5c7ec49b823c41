package onnx

import (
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

// A message is protobuf's encoding of some fields.
type message []byte

func (m message) integer(number protowire.Number, value int) message {
	return protowire.AppendVarint(protowire.AppendTag(m, number, protowire.VarintType), uint64(value))
}

func (m message) bytes(number protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, number, protowire.BytesType), value)
}

func (m message) texts(number protowire.Number, values ...string) message {
	for _, value := range values {
		m = m.bytes(number, []byte(value))
	}
	return m
}

func (m message) pair(number protowire.Number, key, value string) message {
	return m.bytes(number, message{}.texts(1, key).texts(2, value))
}

// Encode returns the file of a model that has only tensors, and no subgraphs or functions. Those of its initialisers that
// are in places are external. It throws.
func (m *Model) Encode(places map[*tensor.Tensor]Place) []byte {
	var graph message
	for _, n := range m.Graph.Nodes {
		node := message{}.texts(1, n.Inputs...).texts(2, n.Outputs...).texts(3, n.Name).texts(4, n.Op)
		for _, a := range n.Attributes {
			node = node.bytes(5, encodeAttribute(a))
		}
		graph = graph.bytes(1, node.texts(7, n.Domain))
	}
	graph = graph.texts(2, m.Graph.Name)
	for _, name := range slices.Sorted(maps.Keys(m.Graph.Initializers)) {
		graph = graph.bytes(5, encodeTensor(m.Graph.Initializers[name], places).texts(8, name))
	}
	for i, values := range [][]ValueInfo{m.Graph.Inputs, m.Graph.Outputs} {
		for _, value := range values {
			graph = graph.bytes(protowire.Number(11+i), encodeValue(value))
		}
	}
	model := message{}.integer(1, irVersion).texts(2, m.Producer).bytes(7, graph)
	for _, domain := range slices.Sorted(maps.Keys(m.Opsets)) {
		model = model.bytes(8, message{}.texts(1, domain).integer(2, m.Opsets[domain]))
	}
	for _, key := range slices.Sorted(maps.Keys(m.Metadata)) {
		model = model.pair(14, key, m.Metadata[key])
	}
	return model
}

func encodeAttribute(a *Attribute) message {
	m := message{}.texts(1, a.Name).integer(20, int(a.Kind))
	switch a.Kind {
	case KindFloat:
		return protowire.AppendFixed32(protowire.AppendTag(m, 2, protowire.Fixed32Type), math.Float32bits(a.Float))
	case KindInt:
		return m.integer(3, int(a.Int))
	case KindString:
		return m.texts(4, a.String)
	case KindTensor:
		return m.bytes(5, encodeTensor(a.Tensor, nil))
	case KindInts:
		for _, value := range a.Ints {
			m = m.integer(8, int(value))
		}
		return m
	}
	panic(status.Errorf(status.NotImplemented, "attribute %q: one of %v can't be written", a.Name, a.Kind))
}

func encodeTensor(t *tensor.Tensor, places map[*tensor.Tensor]Place) (m message) {
	for _, size := range t.Shape {
		m = m.integer(1, size)
	}
	m = m.integer(2, int(t.Type))
	place, isExternal := places[t]
	if !isExternal {
		return m.bytes(rawData, t.Data)
	}
	return m.pair(13, "location", place.File).pair(13, "offset", strconv.Itoa(place.Offset)).
		pair(13, "length", strconv.Itoa(t.Type.Bytes(t.Len()))).integer(14, 1)
}

func encodeValue(value ValueInfo) message {
	var shape message
	for _, dim := range value.Type.Shape {
		if dim.Size >= 0 {
			shape = shape.bytes(1, message{}.integer(1, dim.Size))
		} else {
			shape = shape.bytes(1, message{}.texts(2, dim.Name))
		}
	}
	return message{}.texts(1, value.Name).bytes(2, message{}.bytes(1, message{}.integer(1, int(value.Type.Elem)).bytes(2, shape)))
}
