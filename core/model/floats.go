package model

import (
	"encoding/binary"
	"math"
	"sync"

	"github.com/ort-cl/ort_cl/core/tensor"
)

// These convert billions of weights, for which the general code in core/tensor is too slow.

var halfValues = sync.OnceValue(func() *[1 << 16]float32 {
	var values [1 << 16]float32
	for bits := range values {
		values[bits] = float32(tensor.Float16.Decode(uint64(bits)))
	}
	return &values
})

// decodeFloats fills values from the start of data.
func decodeFloats(t tensor.DType, data []byte, values []float32) {
	switch t {
	case tensor.Float16:
		table := halfValues()
		for i := range values {
			values[i] = table[binary.LittleEndian.Uint16(data[2*i:])]
		}
	case tensor.BFloat16:
		for i := range values {
			values[i] = math.Float32frombits(uint32(binary.LittleEndian.Uint16(data[2*i:])) << 16)
		}
	case tensor.Float32:
		for i := range values {
			values[i] = math.Float32frombits(binary.LittleEndian.Uint32(data[4*i:]))
		}
	default:
		for i := range values {
			values[i] = float32(math.Float64frombits(binary.LittleEndian.Uint64(data[8*i:])))
		}
	}
}

// halfOverflow is the least magnitude that float16 rounds to infinity.
const halfOverflow = 65520

// encodeFloats writes each value a stride of elements after the last, and reports whether all are finite in t.
func encodeFloats(t tensor.DType, values []float32, data []byte, stride int) bool {
	limit, finite := float32(math.Inf(1)), true
	if t == tensor.Float16 {
		limit = halfOverflow
	}
	for i, value := range values {
		finite = finite && value < limit && value > -limit
		switch bits := math.Float32bits(value); t {
		case tensor.Float16:
			binary.LittleEndian.PutUint16(data[2*i*stride:], toHalf(value))
		case tensor.BFloat16:
			binary.LittleEndian.PutUint16(data[2*i*stride:], uint16((bits+0x7fff+bits>>16&1)>>16))
		default:
			binary.LittleEndian.PutUint32(data[4*i*stride:], bits)
		}
	}
	return finite
}

// toHalf rounds to the nearest even.
func toHalf(value float32) uint16 {
	const smallestNormal = 0x1p-14
	sign, bits := uint16(math.Float32bits(value)>>16&0x8000), math.Float32bits(value)&^(1<<31)
	switch magnitude := math.Float32frombits(bits); {
	case magnitude < smallestNormal: // Adding a half leaves the multiple of 2^-24 in the low bits.
		return sign | uint16(math.Float32bits(magnitude+0.5))
	case magnitude < halfOverflow:
		return sign | uint16((bits-(127-15)<<23+0xfff+bits>>13&1)>>13)
	}
	return sign | 0x7c00
}

// fitsHalf reports whether no element of bfloat16 or float32 data has an exponent that float16 lacks.
func fitsHalf(t tensor.DType, data []byte) bool {
	// Adding to each exponent carries into its sign bit from 2^16 up.
	exponents, excess := uint64(0x7f807f807f807f80), uint64(0x3880388038803880)
	if t == tensor.Float32 {
		exponents, excess = exponents&0xffff0000ffff0000, excess&0xffff0000ffff0000
	}
	var tail [8]byte
	copy(tail[:], data[len(data)&^7:])
	carries := binary.LittleEndian.Uint64(tail[:])&exponents + excess
	for ; len(data) >= 8; data = data[8:] {
		carries |= binary.LittleEndian.Uint64(data)&exponents + excess
	}
	return carries&0x8000800080008000 == 0
}
