package tensor

import (
	"math"

	"github.com/ort-cl/ort_cl/core/status"
)

// narrowFloat describes an IEEE-like format of fewer than 32 bits.
type narrowFloat struct{ exponent, mantissa int }

var narrowFloats = map[DType]narrowFloat{
	Float16:  {5, 10},
	BFloat16: {8, 7},
}

// Round returns the nearest value of a floating-point type, ties to even.
func (t DType) Round(value float64) float64 { return t.decode(t.encode(value)) }

func (t DType) narrow() narrowFloat {
	format, ok := narrowFloats[t]
	if !ok {
		status.Throw(status.NotImplemented, "%v is not supported", t)
	}
	return format
}

func (t DType) decode(bits uint64) float64 {
	switch t {
	case Float64:
		return math.Float64frombits(bits)
	case Float32:
		return float64(math.Float32frombits(uint32(bits)))
	}
	return t.narrow().decode(bits)
}

func (t DType) encode(value float64) uint64 {
	switch t {
	case Float64:
		return math.Float64bits(value)
	case Float32:
		return uint64(math.Float32bits(float32(value)))
	}
	return t.narrow().encode(value)
}

func (f narrowFloat) bias() int        { return 1<<(f.exponent-1) - 1 }
func (f narrowFloat) signBit() uint64  { return 1 << (f.exponent + f.mantissa) }
func (f narrowFloat) infinity() uint64 { return (1<<f.exponent - 1) << f.mantissa }

func (f narrowFloat) decode(bits uint64) float64 {
	magnitude := bits &^ f.signBit()
	exponent, fraction := int(magnitude>>f.mantissa), magnitude&(1<<f.mantissa-1)
	var value float64
	switch {
	case magnitude > f.infinity():
		return math.NaN()
	case magnitude == f.infinity():
		value = math.Inf(1)
	case exponent == 0:
		value = math.Ldexp(float64(fraction), 1-f.bias()-f.mantissa)
	default:
		value = math.Ldexp(float64(fraction|1<<f.mantissa), exponent-f.bias()-f.mantissa)
	}
	if bits&f.signBit() != 0 {
		return -value
	}
	return value
}

func (f narrowFloat) encode(value float64) uint64 {
	var sign uint64
	if math.Signbit(value) {
		sign = f.signBit()
	}
	switch {
	case math.IsNaN(value):
		return f.infinity() | 1<<(f.mantissa-1)
	case math.IsInf(value, 0):
		return sign | f.infinity()
	}
	exponent := max(math.Ilogb(value), 1-f.bias())
	steps := uint64(math.RoundToEven(math.Ldexp(math.Abs(value), f.mantissa-exponent)))
	// The leading one of steps adds to the exponent field, which also carries a mantissa that rounded up.
	return sign | min(uint64(exponent+f.bias()-1)<<f.mantissa+steps, f.infinity())
}
