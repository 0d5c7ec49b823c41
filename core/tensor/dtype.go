// Package tensor defines element types and the values that live in host memory.
package tensor

import "fmt"

// DType is an element type. The numbers are ONNX's.
type DType int32

// The element types.
const (
	Undefined DType = iota
	Float32
	Uint8
	Int8
	Uint16
	Int16
	Int32
	Int64
	String
	Bool
	Float16
	Float64
	Uint32
	Uint64
	Complex64
	Complex128
	BFloat16
	Float8E4M3FN
	Float8E4M3FNUZ
	Float8E5M2
	Float8E5M2FNUZ
	Uint4
	Int4
	Float4E2M1
	Float8E8M0
	Uint2
	Int2
)

// These two stand in for the element type of values that aren't tensors. An optional that holds a value is that value.
const (
	Sequence DType = -1
	None     DType = -2
)

type kind int

const (
	other kind = iota
	floating
	signed
	unsigned
)

type traits struct {
	name string
	bits int
	kind kind
}

var dtypes = [...]traits{
	Undefined:      {"undefined", 0, other},
	Float32:        {"float32", 32, floating},
	Uint8:          {"uint8", 8, unsigned},
	Int8:           {"int8", 8, signed},
	Uint16:         {"uint16", 16, unsigned},
	Int16:          {"int16", 16, signed},
	Int32:          {"int32", 32, signed},
	Int64:          {"int64", 64, signed},
	String:         {"string", 0, other},
	Bool:           {"bool", 8, other},
	Float16:        {"float16", 16, floating},
	Float64:        {"float64", 64, floating},
	Uint32:         {"uint32", 32, unsigned},
	Uint64:         {"uint64", 64, unsigned},
	Complex64:      {"complex64", 64, other},
	Complex128:     {"complex128", 128, other},
	BFloat16:       {"bfloat16", 16, floating},
	Float8E4M3FN:   {"float8_e4m3fn", 8, floating},
	Float8E4M3FNUZ: {"float8_e4m3fnuz", 8, floating},
	Float8E5M2:     {"float8_e5m2", 8, floating},
	Float8E5M2FNUZ: {"float8_e5m2fnuz", 8, floating},
	Uint4:          {"uint4", 4, unsigned},
	Int4:           {"int4", 4, signed},
	Float4E2M1:     {"float4_e2m1fn", 4, floating},
	Float8E8M0:     {"float8_e8m0fnu", 8, floating},
	Uint2:          {"uint2", 2, unsigned},
	Int2:           {"int2", 2, signed},
}

// Valid reports whether t is a known element type.
func (t DType) Valid() bool { return t > Undefined && int(t) < len(dtypes) }

func (t DType) traits() traits {
	if !t.Valid() {
		return dtypes[Undefined]
	}
	return dtypes[t]
}

// String returns the type's name in NumPy and ml_dtypes.
func (t DType) String() string {
	switch {
	case t == Sequence:
		return "sequence"
	case t == None:
		return "empty optional"
	case t != Undefined && !t.Valid():
		return fmt.Sprintf("type %d", int(t))
	}
	return t.traits().name
}

// Bits returns the size of one element, and 0 for strings.
func (t DType) Bits() int { return t.traits().bits }

// Bytes returns the size of count packed elements.
func (t DType) Bytes(count int) int { return (count*t.Bits() + 7) / 8 }

// IsFloat reports whether t is a floating-point type.
func (t DType) IsFloat() bool { return t.traits().kind == floating }

// IsSigned reports whether t is a signed integer type.
func (t DType) IsSigned() bool { return t.traits().kind == signed }

// IsInteger reports whether t is a signed or unsigned integer type.
func (t DType) IsInteger() bool { return t.IsSigned() || t.traits().kind == unsigned }

// IsNumeric reports whether t is a real number or a bool, and so can be on a device.
func (t DType) IsNumeric() bool { return t.IsFloat() || t.IsInteger() || t == Bool }

// Compute returns the type that arithmetic on t is done in. Narrow floats and sub-byte integers are only stored.
func (t DType) Compute() DType {
	switch {
	case t.IsFloat() && t.Bits() < 32:
		return Float32
	case t.IsSigned() && t.Bits() < 8:
		return Int8
	case t.IsInteger() && t.Bits() < 8:
		return Uint8
	}
	return t
}
