package ortcl

import (
	"reflect"
	"slices"
	"unsafe"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
	"github.com/ort-cl/ort_cl/internal/refcount"
)

// DType is an element type. The numbers are ONNX's, and core/tensor names them all.
type DType = tensor.DType

// The common element types.
const (
	Float32  = tensor.Float32
	Float64  = tensor.Float64
	Float16  = tensor.Float16
	BFloat16 = tensor.BFloat16
	Int8     = tensor.Int8
	Int16    = tensor.Int16
	Int32    = tensor.Int32
	Int64    = tensor.Int64
	Uint8    = tensor.Uint8
	Uint16   = tensor.Uint16
	Uint32   = tensor.Uint32
	Uint64   = tensor.Uint64
	Bool     = tensor.Bool
	String   = tensor.String
)

// Element is a Go type that is also an element type.
type Element interface {
	float32 | float64 | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | bool | string
}

// Tensor is a dense row-major array, on the host or on a device, where every session can use it. Only one on a
// device needs closing.
type Tensor struct {
	value *device.Value
	// memory and users are nil on the host.
	memory *deviceMemory
	users  *refcount.Count
}

// NewTensor returns a host tensor that shares the memory of values.
func NewTensor[T Element](shape []int, values []T) (*Tensor, error) {
	dtype := dtypeOf[T]()
	count, err := Elements(dtype, shape)
	if err != nil {
		return nil, err
	}
	if count != len(values) {
		return nil, status.Errorf(InvalidArgument, "got %d values, but the shape %v needs %d", len(values), shape, count)
	}
	result := &tensor.Tensor{Type: dtype, Shape: slices.Clone(shape)}
	if texts, ok := any(values).([]string); ok {
		result.Strings = texts
	} else {
		result.Data = bytesOf(values)
	}
	return hostTensor(result), nil
}

// NewRawTensor returns a host tensor that shares data, which is little-endian. It serves the types that Go lacks.
func NewRawTensor(dtype DType, shape []int, data []byte) (*Tensor, error) {
	size, err := Size(dtype, shape)
	if err != nil {
		return nil, err
	}
	if size != len(data) {
		return nil, status.Errorf(InvalidArgument, "got %d bytes, but %v %v needs %d", len(data), dtype, shape, size)
	}
	return hostTensor(&tensor.Tensor{Type: dtype, Shape: slices.Clone(shape), Data: data}), nil
}

// Elements checks a type and a shape, and returns the number of elements.
func Elements(dtype DType, shape []int) (int, error) {
	if !dtype.Valid() {
		return 0, status.Errorf(InvalidArgument, "%d is not an element type", int(dtype))
	}
	if len(shape) > MaxRank {
		return 0, status.Errorf(InvalidArgument, "a rank of %d is above the limit of %d", len(shape), MaxRank)
	}
	bound := 1
	for _, size := range shape {
		if size < 0 || size > onnx.MaxElements/bound {
			return 0, status.Errorf(InvalidArgument, "the shape %v has a negative dimension, or too many elements", shape)
		}
		bound *= max(size, 1)
	}
	return tensor.Count(shape), nil
}

// MaxRank bounds the dimensions of a tensor.
const MaxRank = onnx.MaxRank

// Size checks a type and a shape, and returns the number of bytes.
func Size(dtype DType, shape []int) (int, error) {
	if dtype == String {
		return 0, status.Errorf(InvalidArgument, "strings have no fixed size, and stay on the host; make the tensor from a list of strings")
	}
	count, err := Elements(dtype, shape)
	return dtype.Bytes(count), err
}

func hostTensor(t *tensor.Tensor) *Tensor { return &Tensor{value: &device.Value{Tensor: *t}} }

// Type returns the element type.
func (t *Tensor) Type() DType { return t.value.Type }

// Shape returns a copy of the dimensions.
func (t *Tensor) Shape() []int { return slices.Clone(t.value.Shape) }

// OnDevice reports whether the elements are in a device's memory.
func (t *Tensor) OnDevice() bool { return t.memory != nil }

// Bytes returns a host tensor's own memory, or a copy of a device tensor's.
func (t *Tensor) Bytes() ([]byte, error) {
	if t.Type() == String {
		return nil, status.Errorf(InvalidArgument, "a tensor of strings has no bytes; read its strings")
	}
	if !t.OnDevice() {
		return t.value.Data, nil
	}
	if !t.users.Acquire() {
		return nil, errClosed("tensor")
	}
	defer t.users.Release()
	host, err := t.memory.engine.Download(t.value)
	if err != nil {
		return nil, err
	}
	return host.Data, nil
}

// Write replaces the elements, on the host or the device. No run may be using them.
func (t *Tensor) Write(data []byte) error {
	size, err := Size(t.Type(), t.value.Shape)
	switch {
	case err != nil:
		return err
	case size != len(data):
		return status.Errorf(InvalidArgument, "got %d bytes, but %v %v has %d", len(data), t.Type(), t.value.Shape, size)
	case !t.OnDevice():
		copy(t.value.Data, data)
		return nil
	case !t.users.Acquire():
		return errClosed("tensor")
	}
	defer t.users.Release()
	return t.memory.engine.Write(t.value, data)
}

// hostCopy returns the elements in memory of their own.
func (t *Tensor) hostCopy() (*tensor.Tensor, error) {
	if t.Type() == String {
		return &tensor.Tensor{Type: String, Shape: t.Shape(), Strings: slices.Clone(t.value.Strings)}, nil
	}
	data, err := t.Bytes()
	return &tensor.Tensor{Type: t.Type(), Shape: t.Shape(), Data: slices.Clone(data)}, err
}

// Strings returns the tensor's own list of strings.
func (t *Tensor) Strings() ([]string, error) {
	if t.Type() != String {
		return nil, status.Errorf(InvalidArgument, "the tensor holds %v, not strings", t.Type())
	}
	return t.value.Strings, nil
}

// Values returns a copy of a tensor's elements, which must be of type T.
func Values[T Element](t *Tensor) ([]T, error) {
	if want := dtypeOf[T](); t.Type() != want {
		return nil, status.Errorf(InvalidArgument, "the tensor holds %v, not %v", t.Type(), want)
	}
	if texts, ok := any(t.value.Strings).([]T); ok {
		return slices.Clone(texts), nil
	}
	data, err := t.Bytes()
	if err != nil {
		return nil, err
	}
	values := make([]T, t.value.Len())
	copy(bytesOf(values), data)
	return values, nil
}

// Close frees a device tensor's memory, once no run is using it.
func (t *Tensor) Close() {
	if t.OnDevice() {
		t.users.Close()
	}
}

func bytesOf[T Element](values []T) []byte {
	var element T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(element)))
}

func dtypeOf[T Element]() DType { return dtypesByKind[reflect.TypeFor[T]().Kind()] }

var dtypesByKind = map[reflect.Kind]DType{
	reflect.Float32: Float32, reflect.Float64: Float64, reflect.Bool: Bool, reflect.String: String,
	reflect.Int8: Int8, reflect.Int16: Int16, reflect.Int32: Int32, reflect.Int64: Int64,
	reflect.Uint8: Uint8, reflect.Uint16: Uint16, reflect.Uint32: Uint32, reflect.Uint64: Uint64,
}
