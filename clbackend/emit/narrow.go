package emit

import (
	_ "embed"
	"fmt"

	"github.com/ort-cl/ort_cl/core/tensor"
)

//go:embed narrow.cl
var narrowPrelude string

// encode returns the bits of a float as type t.
func encode(t tensor.DType, x string) string {
	return recode(t, x, "encode_small", map[tensor.DType]string{
		tensor.Float64: "as_ulong(%s)", tensor.Float32: "as_uint(%s)", tensor.Float16: "encode_half(%s)",
		tensor.BFloat16: "encode_bfloat(%s)", tensor.Float8E8M0: "(as_uint(%s) >> 23 & 255)",
	})
}

// decode undoes encode.
func decode(t tensor.DType, bits string) string {
	return recode(t, bits, "decode_small", map[tensor.DType]string{
		tensor.Float64: "as_double((ulong)%s)", tensor.Float32: "as_float((uint)%s)", tensor.Float16: "decode_half(%s)",
		tensor.BFloat16: "as_float((uint)%s << 16)", tensor.Float8E8M0: "decode_power(%s)",
	})
}

func recode(t tensor.DType, x, general string, special map[tensor.DType]string) string {
	if pattern, ok := special[t]; ok {
		return fmt.Sprintf(pattern, x)
	}
	f, _ := t.Format()
	return fmt.Sprintf("%s(%s, %d, %d, %d, %d, %d, %d)", general, x, f.Mantissa, f.Bias, f.Sign(), f.Largest, f.Overflow, f.NaN)
}

// wrap keeps the low bits of an int that a sub-byte integer type holds.
func wrap(t tensor.DType, x string) string {
	low := fmt.Sprintf("(%s & %d)", x, 1<<t.Bits()-1)
	if t.IsSigned() {
		return fmt.Sprintf("sign_extend(%s, %d)", low, t.Bits())
	}
	return low
}
