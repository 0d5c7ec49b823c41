package emit

import (
	"fmt"
	"strings"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Storage gives the type that each operand has in memory, and says whether that is an image.
type Storage func(ir.Value) (t tensor.DType, image bool)

// AsDeclared stores every operand in a buffer of its own type.
func AsDeclared(v ir.Value) (tensor.DType, bool) { return v.Type, false }

var typeNames = map[tensor.DType]string{
	tensor.Bool: "uchar", tensor.Float32: "float", tensor.Float64: "double",
	tensor.Int8: "char", tensor.Int16: "short", tensor.Int32: "int", tensor.Int64: "long",
	tensor.Uint8: "uchar", tensor.Uint16: "ushort", tensor.Uint32: "uint", tensor.Uint64: "ulong",
}

// TypeName returns the C type of width values that are computed as t.
func TypeName(t tensor.DType, width int) string {
	name, ok := typeNames[t.Compute()]
	if !ok {
		status.Throw(status.NotImplemented, "a device can't compute with %v", t)
	}
	return name + suffix(width)
}

func suffix(width int) string {
	if width == 1 {
		return ""
	}
	return fmt.Sprint(width)
}

func vector(t tensor.DType, lanes []string) string {
	return fmt.Sprintf("(%s)(%s)", TypeName(t, len(lanes)), strings.Join(lanes, ", "))
}

func component(name string, width, lane int) string {
	if width == 1 {
		return name
	}
	return fmt.Sprintf("%s.s%x", name, lane)
}

// elementName returns the C type that a pointer to stored elements has.
func elementName(t tensor.DType) string {
	switch {
	case t == t.Compute():
		return TypeName(t, 1)
	case t.Bits() == 16:
		return "ushort"
	}
	return "uchar"
}

func hasVectors(t tensor.DType) bool { return t == t.Compute() || t.Bits() == 16 }

func loadScalar(t tensor.DType, pointer, index string) string {
	switch {
	case t == t.Compute():
		return fmt.Sprintf("%s[%s]", pointer, index)
	case t == tensor.Float16:
		return fmt.Sprintf("vload_half(%s, (global const half *)%s)", index, pointer)
	case t.IsInteger():
		return wrap(t, fmt.Sprintf("load_bits(%s, %s, %d)", pointer, index, t.Bits()))
	case t.Bits() < 8:
		return decode(t, fmt.Sprintf("load_bits(%s, %s, %d)", pointer, index, t.Bits()))
	}
	return decode(t, fmt.Sprintf("%s[%s]", pointer, index))
}

func storeScalar(t tensor.DType, pointer, index, value string) string {
	switch {
	case t == tensor.Float16:
		return fmt.Sprintf("vstore_half(%s, %s, (global half *)%s)", value, index, pointer)
	case t != t.Compute() && t.IsFloat():
		value = encode(t, value)
	}
	if t.Bits() < 8 {
		return fmt.Sprintf("store_bits(%s, %s, %d, %s)", pointer, index, t.Bits(), value)
	}
	return fmt.Sprintf("%s[%s] = %s", pointer, index, value)
}

// vectorAt casts the pointer, because vloadn promises no alignment and so becomes scalar loads on some GPUs.
func vectorAt(t tensor.DType, width int, pointer, index string) string {
	vectorType := elementName(t) + suffix(width)
	if t.IsFloat() && t.Bits() == 16 { // Some move no more than four elements at once.
		vectorType = "uint" + suffix(width/2)
	}
	return fmt.Sprintf("*(global %s *)(%s + %s)", vectorType, pointer, index)
}

func loadVector(t tensor.DType, width int, pointer, index string) string {
	if t == tensor.Float16 {
		return fmt.Sprintf("from_half%d(as_ushort%[1]d(%s))", width, vectorAt(t, width, pointer, index))
	}
	if t == tensor.BFloat16 {
		return fmt.Sprintf("as_float%d(convert_uint%[1]d(as_ushort%[1]d(%s)) << 16)", width, vectorAt(t, width, pointer, index))
	}
	return vectorAt(t, width, pointer, index)
}

func storeVector(t tensor.DType, width int, pointer, index, value string) string {
	if t == tensor.Float16 {
		value = fmt.Sprintf("as_uint%s(to_half%d(%s))", suffix(width/2), width, value)
	}
	return vectorAt(t, width, pointer, index) + " = " + value
}
