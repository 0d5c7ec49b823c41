package onnx

import (
	"encoding/binary"
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// The fields of TensorProto that hold elements.
const (
	floatData  protowire.Number = 4
	int32Data  protowire.Number = 5
	stringData protowire.Number = 6
	int64Data  protowire.Number = 7
	rawData    protowire.Number = 9
	doubleData protowire.Number = 10
	uint64Data protowire.Number = 11
)

func (r *reader) anyTensor(f field, sparse bool) (result *tensor.Tensor) {
	if sparse {
		_, result = r.sparseTensor(f.bytes())
	} else {
		_, result = r.tensor(f.bytes())
	}
	return result
}

func (r *reader) tensor(message []byte) (name string, t *tensor.Tensor) {
	r.countEntry()
	defer Locate(func() string { return fmt.Sprintf("tensor %q", name) })
	t = &tensor.Tensor{}
	var where external
	var isExternal, isRaw bool
	for f := range fields(message) {
		switch f.number {
		case 1:
			t.Shape = appendDims(t.Shape, f)
		case 2:
			t.Type = tensor.DType(f.integer())
		case 3:
			status.Throw(status.NotImplemented, "it is stored in segments, which aren't supported; use external data")
		case 8:
			name = f.text()
		case rawData:
			t.Data, isRaw = f.bytes(), true
		case 13:
			where.set(f.pair())
		case 14:
			isExternal = f.integer() == 1
		}
	}
	switch {
	case t.Type == tensor.Undefined:
		status.Throw(status.InvalidGraph, "it has no element type")
	case !t.Type.Valid():
		status.Throw(status.NotImplemented, "its element type, number %d, is unknown", int(t.Type))
	}
	checkShape(t.Shape)
	switch {
	case t.Type == tensor.String:
		readStrings(t, message)
	case isExternal:
		t.Data = r.files.read(where, t.Type.Bytes(t.Len()))
	case !isRaw || len(t.Data) == 0:
		t.Data = typedData(t.Type, message)
	}
	if want := t.Type.Bytes(t.Len()); len(t.Data) != want {
		status.Throw(status.InvalidGraph, "it has %d bytes of data, but %v %v needs %d", len(t.Data), t.Type, t.Shape, want)
	}
	t.Data = detached(t.Data)
	return name, t
}

func (e *external) set(key, value string) {
	switch key {
	case "location":
		e.location = value
	case "offset":
		e.offset = value
	case "length":
		e.length = value
	}
}

func appendDims(shape []int, f field) []int {
	for size := range f.integers() {
		if len(shape) == MaxRank {
			status.Throw(status.InvalidGraph, "its rank is above the limit of %d", MaxRank)
		}
		shape = append(shape, int(size))
	}
	return shape
}

func checkShape(shape []int) {
	count := 1
	for _, size := range shape {
		if size < 0 {
			status.Throw(status.InvalidGraph, "its shape %v has a negative dimension", shape)
		}
		if size > MaxElements/count {
			status.Throw(status.InvalidGraph, "its shape %v has more than the limit of %d elements", shape, MaxElements)
		}
		count *= max(size, 1)
	}
}

func readStrings(t *tensor.Tensor, message []byte) {
	for f := range fields(message) {
		if f.number == stringData {
			t.Strings = append(t.Strings, f.text())
		}
	}
	if len(t.Strings) != t.Len() {
		status.Throw(status.InvalidGraph, "it has %d strings, but its shape %v needs %d", len(t.Strings), t.Shape, t.Len())
	}
}

// typedField returns the field that holds elements of type t when they aren't raw, and the bytes that an entry gives.
func typedField(t tensor.DType) (number protowire.Number, width int) {
	switch t {
	case tensor.Float32, tensor.Complex64:
		return floatData, 4
	case tensor.Float64, tensor.Complex128:
		return doubleData, 8
	case tensor.Int64:
		return int64Data, 8
	case tensor.Uint32, tensor.Uint64:
		return uint64Data, t.Bytes(1)
	}
	// Narrow floats are stored as their bits, and sub-byte elements as packed bytes.
	return int32Data, t.Bytes(1)
}

func typedData(t tensor.DType, message []byte) (data []byte) {
	number, width := typedField(t)
	for f := range fields(message) {
		switch {
		case f.number != number:
		case number != floatData && number != doubleData:
			for value := range f.integers() {
				if t == tensor.Bool {
					value = t.Wrap(value)
				}
				data = binary.LittleEndian.AppendUint64(data, uint64(value))[:len(data)+width]
			}
		case data == nil: // Packed floats already have the right layout.
			data = f.fixed(width)
		default:
			data = append(data, f.fixed(width)...)
		}
	}
	return data
}

func (r *reader) sparseTensor(message []byte) (name string, dense *tensor.Tensor) {
	defer Locate(func() string { return fmt.Sprintf("sparse tensor %q", name) })
	var values *tensor.Tensor
	indices := tensor.New(tensor.Int64, 0)
	var shape []int
	for f := range fields(message) {
		switch f.number {
		case 1:
			name, values = r.tensor(f.bytes())
		case 2:
			_, indices = r.tensor(f.bytes())
		case 3:
			shape = appendDims(shape, f)
		}
	}
	checkShape(shape)
	if values == nil {
		status.Throw(status.InvalidGraph, "it has no values")
	}
	if bits := values.Type.Bits(); bits == 0 || bits%8 != 0 {
		status.Throw(status.NotImplemented, "sparse tensors of %v aren't supported", values.Type)
	}
	r.denseBytes += values.Type.Bytes(tensor.Count(shape))
	if r.denseBytes > MaxDenseBytes {
		status.Throw(status.InvalidGraph, "made dense, the model's sparse tensors pass the limit of %d bytes", MaxDenseBytes)
	}
	dense = tensor.New(values.Type, shape...)
	width := values.Type.Bytes(1)
	for i, position := range sparsePositions(indices, values.Len(), shape) {
		copy(dense.Data[position*width:], values.Data[i*width:][:width])
	}
	return name, dense
}

// sparsePositions turns indices, which are either flat positions or rows of coordinates, into flat positions.
func sparsePositions(indices *tensor.Tensor, count int, shape []int) []int {
	axes := shape
	if len(indices.Shape) != 2 {
		axes = []int{tensor.Count(shape)}
	}
	if !indices.Type.IsInteger() || indices.Len() != count*len(axes) {
		status.Throw(status.InvalidGraph, "its indices, %v %v, don't fit %d values in shape %v",
			indices.Type, indices.Shape, count, shape)
	}
	positions := make([]int, count)
	for i := range positions {
		for axis, size := range axes {
			index := indices.Int(i*len(axes) + axis)
			if index < 0 || index >= int64(size) {
				status.Throw(status.InvalidGraph, "its index %d is outside the shape %v", index, shape)
			}
			positions[i] = positions[i]*size + int(index)
		}
	}
	return positions
}
