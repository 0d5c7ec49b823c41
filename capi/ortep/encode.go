package ortep

import (
	"encoding/binary"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/tensor"
)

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

func (m *message) size() (bytes int) {
	for _, piece := range *m {
		bytes += len(piece)
	}
	return bytes
}

// encodeModel writes what a translator makes: no functions, and only tensors of numbers.
func encodeModel(model *onnx.Model, metadata map[string]string) (m message) {
	const irVersion = 10
	m.number(1, irVersion)
	m.nest(7, encodeGraph(model.Graph))
	for _, domain := range slices.Sorted(maps.Keys(model.Opsets)) {
		var opset message
		opset.texts(1, domain)
		opset.number(2, int64(model.Opsets[domain]))
		m.nest(8, opset)
	}
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		var entry message
		entry.texts(1, key)
		entry.texts(2, metadata[key])
		m.nest(14, entry)
	}
	return m
}

func encodeGraph(g *onnx.Graph) (m message) {
	for _, node := range g.Nodes {
		m.nest(1, encodeNode(node))
	}
	m.texts(2, g.Name)
	for _, name := range slices.Sorted(maps.Keys(g.Initializers)) {
		m.nest(5, encodeTensor(name, g.Initializers[name]))
	}
	for _, input := range g.Inputs {
		m.nest(11, encodeValue(input))
	}
	for _, output := range g.Outputs {
		m.nest(12, encodeValue(output))
	}
	return m
}

func encodeNode(node *onnx.Node) (m message) {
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

func encodeAttribute(a *onnx.Attribute) (m message) {
	m.texts(1, a.Name)
	m.number(20, int64(a.Kind))
	switch a.Kind {
	case onnx.KindFloat:
		m.float(2, a.Float)
	case onnx.KindInt:
		m.number(3, a.Int)
	case onnx.KindString:
		m.texts(4, a.String)
	case onnx.KindTensor:
		m.nest(5, encodeTensor("", a.Tensor))
	case onnx.KindGraph:
		m.nest(6, encodeGraph(a.Graph))
	default: // All but one of the lists are empty.
		for _, value := range a.Floats {
			m.float(7, value)
		}
		for _, value := range a.Ints {
			m.number(8, value)
		}
		m.texts(9, a.Strings...)
	}
	return m
}

func encodeTensor(name string, t *tensor.Tensor) (m message) {
	for _, size := range t.Shape {
		m.number(1, int64(size))
	}
	m.number(2, int64(t.Type))
	m.texts(8, name)
	m.nest(9, message{t.Data})
	return m
}

func encodeValue(value onnx.ValueInfo) (m message) {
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
	if value.Type.HasShape {
		tensorType.nest(2, shape)
	}
	valueType.nest(1, tensorType)
	m.texts(1, value.Name)
	m.nest(2, valueType)
	return m
}
