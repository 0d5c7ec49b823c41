package tensor

import "math"

// Format describes an IEEE-like format of fewer than 32 bits. Codes are bit patterns without the sign.
type Format struct {
	Exponent, Mantissa, Bias int
	// Largest is the code of the largest finite number.
	Largest uint64
	// Overflow is what larger numbers become: infinity, NaN or Largest.
	Overflow uint64
	// NaN is what NaN becomes. Where that is the sign bit alone, the format has no negative zero or no NaN.
	NaN uint64
}

var formats = map[DType]Format{
	Float16:        {5, 10, 15, 0x7bff, 0x7c00, 0x7e00},
	BFloat16:       {8, 7, 127, 0x7f7f, 0x7f80, 0x7fc0},
	Float8E5M2:     {5, 2, 15, 0x7b, 0x7c, 0x7e},
	Float8E4M3FN:   {4, 3, 7, 0x7e, 0x7f, 0x7f},
	Float8E5M2FNUZ: {5, 2, 16, 0x7f, 0x80, 0x80},
	Float8E4M3FNUZ: {4, 3, 8, 0x7f, 0x80, 0x80},
	Float4E2M1:     {2, 1, 1, 0x7, 0x7, 0x8},
}

// Float8E8M0 is a bare exponent: code n is 2^(n-127), and the last code is NaN.
const (
	powerBias = 127
	powerNaN  = 255
)

// Format returns the layout of a narrow float that has a sign and a mantissa.
func (t DType) Format() (Format, bool) {
	format, ok := formats[t]
	return format, ok
}

// Round returns the nearest value of a floating-point type, ties to even.
func (t DType) Round(value float64) float64 { return t.Decode(t.Encode(value)) }

// Largest returns the largest finite value of a floating-point type.
func (t DType) Largest() float64 {
	switch t {
	case Float64:
		return math.MaxFloat64
	case Float32:
		return math.MaxFloat32
	case Float8E8M0:
		return t.Decode(powerNaN - 1)
	}
	return t.Decode(formats[t].Largest)
}

// Decode returns the number that a floating-point type's bits stand for.
func (t DType) Decode(bits uint64) float64 {
	switch {
	case t == Float64:
		return math.Float64frombits(bits)
	case t == Float32:
		return float64(math.Float32frombits(uint32(bits)))
	case t == Float8E8M0 && bits == powerNaN:
		return math.NaN()
	case t == Float8E8M0:
		return math.Ldexp(1, int(bits)-powerBias)
	}
	return formats[t].decode(bits)
}

// Encode returns the bits of the nearest value of a floating-point type. Float8E8M0 rounds toward zero.
func (t DType) Encode(value float64) uint64 {
	switch t {
	case Float64:
		return math.Float64bits(value)
	case Float32:
		return uint64(math.Float32bits(float32(value)))
	case Float8E8M0:
		return uint64(math.Float32bits(float32(value)) >> 23 & powerNaN)
	}
	return formats[t].encode(value)
}

// Sign returns the sign bit.
func (f Format) Sign() uint64 { return 1 << (f.Exponent + f.Mantissa) }

// HasInfinity reports whether Overflow is infinity.
func (f Format) HasInfinity() bool { return f.Largest < f.Overflow && f.Overflow < f.NaN }

// HasNegativeZero is false for the formats that use that code for NaN.
func (f Format) HasNegativeZero() bool { return f.Overflow != f.Sign() }

func (f Format) decode(bits uint64) float64 {
	code := bits &^ f.Sign()
	exponent, fraction := int(code>>f.Mantissa), code&(1<<f.Mantissa-1)
	var value float64
	switch {
	case code == f.Overflow && f.HasInfinity():
		value = math.Inf(1)
	case code > f.Largest, bits == f.Sign() && !f.HasNegativeZero():
		return math.NaN()
	case exponent == 0:
		value = math.Ldexp(float64(fraction), 1-f.Bias-f.Mantissa)
	default:
		value = math.Ldexp(float64(fraction|1<<f.Mantissa), exponent-f.Bias-f.Mantissa)
	}
	if bits&f.Sign() != 0 {
		return -value
	}
	return value
}

func (f Format) encode(value float64) uint64 {
	if math.IsNaN(value) {
		return f.NaN
	}
	code := f.Overflow
	if !math.IsInf(value, 0) {
		exponent := max(math.Ilogb(value), 1-f.Bias)
		steps := uint64(math.RoundToEven(math.Ldexp(math.Abs(value), f.Mantissa-exponent)))
		// The leading one of steps adds to the exponent field, which also carries a mantissa that rounded up.
		if rounded := uint64(exponent+f.Bias-1)<<f.Mantissa + steps; rounded <= f.Largest {
			code = rounded
		}
	}
	if math.Signbit(value) && (code != 0 || f.HasNegativeZero()) {
		return f.Sign() | code
	}
	return code
}
