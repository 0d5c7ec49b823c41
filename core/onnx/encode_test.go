package onnx

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ort-cl/ort_cl/core/tensor"
)

// encoded is a protobuf message. These functions write ONNX's, including ones that its own tools would refuse to.
type encoded = []byte

func integer(number protowire.Number, values ...int) (m encoded) {
	for _, value := range values {
		m = protowire.AppendVarint(protowire.AppendTag(m, number, protowire.VarintType), uint64(value))
	}
	return m
}

func nested(number protowire.Number, parts ...encoded) encoded {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

func text(number protowire.Number, values ...string) (m encoded) {
	for _, value := range values {
		m = append(m, nested(number, []byte(value))...)
	}
	return m
}

func modelOf(graph ...encoded) encoded {
	return slices.Concat(integer(1, 10), nested(7, graph...), nested(8, text(1, "ai.onnx"), integer(2, 21)))
}

// nodeOf takes names separated by spaces.
func nodeOf(op, inputs, outputs string, attributes ...encoded) encoded {
	return nested(1, text(4, op), text(1, strings.Fields(inputs)...), text(2, strings.Fields(outputs)...), slices.Concat(attributes...))
}

func attributeOf(name string, kind AttributeKind, value ...encoded) encoded {
	return nested(5, text(1, name), integer(20, int(kind)), slices.Concat(value...))
}

func inputOf(name string, dims ...encoded) encoded {
	return nested(11, text(1, name), nested(2, nested(1, integer(1, int(tensor.Float32)), nested(2, dims...))))
}

func outputOf(name string) encoded { return nested(12, text(1, name)) }

func tensorOf(dtype tensor.DType, shape []int, data ...encoded) encoded {
	return slices.Concat(text(8, "w"), integer(1, shape...), integer(2, int(dtype)), slices.Concat(data...))
}

// externalModel has one initialiser, of four bytes.
func externalModel(location, offset string) encoded {
	return modelOf(nested(5, tensorOf(tensor.Uint8, []int{4}, integer(14, 1),
		nested(13, text(1, "location"), text(2, location)), nested(13, text(1, "offset"), text(2, offset)))))
}
