package model

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"strings"

	"github.com/ort-cl/ort_cl/core/tensor"
)

// randomFiller makes weights for benchmarks from raw bits, as fast as they can be written. Each depends only on the seed
// and its own name, so fewer layers give a prefix of the same model. A matrix keeps the size of its input, so the
// residual stream grows only with the square root of the depth.
type randomFiller struct {
	seed       uint64
	gainOffset float32
	// spreads keeps a sequence's tokens unlike each other at any depth, so that they choose different experts.
	spreads bool
}

const (
	// A random sign, mantissa and two exponent bits give zero-mean halves whose magnitudes span four octaves.
	keptBits, rmsOverSmallest = 0x8fff, 7.04
	// attentionGain sharpens attention enough that a mistake in positions or in the cache shows in the logits.
	attentionGain = 1.3
	// Attention adds much the same to every token, and at full strength that comes to outweigh the rest.
	spreadingGain = 0.25
	eachHalf      = 0x0001000100010001
)

// scramble fills data with random words, each masked and then added to.
func (f randomFiller) scramble(name string, first int, data []byte, mask, addend uint64) {
	digest := sha256.Sum256(fmt.Appendf(nil, "%d/%s/%d", f.seed, name, first))
	state := binary.LittleEndian.Uint64(digest[:])
	next := func() uint64 {
		state += 0x9e3779b97f4a7c15
		high, low := bits.Mul64(state, bits.RotateLeft64(state, 29)^0xd1342543de82ef95)
		return (high^low)&mask + addend
	}
	for ; len(data) >= 8; data = data[8:] {
		binary.LittleEndian.PutUint64(data, next())
	}
	copy(data, binary.LittleEndian.AppendUint64(nil, next()))
}

func (f randomFiller) halves(name string, first int, data []byte, deviation float64) {
	f.scramble(name, first, data, keptBits*eachHalf, uint64(toHalf(float32(deviation/rmsOverSmallest)))*eachHalf)
}

func (f randomFiller) numbers(name string, first, count int, deviation float64) []float32 {
	data, values := make([]byte, 2*count), make([]float32, count)
	f.halves(name, first, data, deviation)
	decodeFloats(tensor.Float16, data, values)
	return values
}

func (f randomFiller) vector(name, suffix string, parts ...part) []float32 {
	values := f.numbers(name, 0, rowsOf(parts), 0.1)
	for i := 0; suffix == ".weight" && i < len(values); i++ {
		values[i] += 1 - f.gainOffset
	}
	return values
}

func (f randomFiller) array(name string, count int) []float32 {
	values := f.numbers(name, 0, count, 0.3)
	for i := 0; strings.HasSuffix(name, "norm.weight") && i < count; i++ {
		values[i]++
	}
	return values
}

func (f randomFiller) float4(of stack) func(first, count int, into [][]byte) {
	const levelRMS, exponentBias, eachByte = 2.93, 127, 0x0101010101010101
	exponent := uint64(exponentBias - math.Round(math.Log2(levelRMS*math.Sqrt(float64(of.columns)))))
	return func(first, _ int, into [][]byte) {
		f.scramble(of.module(), first, into[0], math.MaxUint64, 0)
		f.scramble(of.module()+"/scales", first, into[1], eachByte, (exponent-1)*eachByte)
	}
}

func (f randomFiller) deviationOf(m matrix) float64 {
	switch {
	case f.spreads && m.role == table:
		return 1
	case f.spreads && strings.HasSuffix(m.scope, ".o_proj"):
		return spreadingGain / math.Sqrt(float64(m.columns))
	case len(m.parts) > 1:
		return attentionGain / math.Sqrt(float64(m.columns))
	}
	return 1 / math.Sqrt(float64(m.columns))
}

func (f randomFiller) floats(m matrix, t tensor.DType, _ bool) func(first, count int, into [][]byte) {
	return func(first, _ int, into [][]byte) {
		if t == tensor.Float16 {
			f.halves(m.scope, first, into[0], f.deviationOf(m))
		} else {
			encodeFloats(t, f.numbers(m.scope, first, len(into[0])/t.Bytes(1), f.deviationOf(m)), into[0], 1)
		}
	}
}

func (f randomFiller) blocks(m matrix, q quantiser) func(first, count int, into [][]byte) {
	// The scales' random signs cancel the mean of the codes.
	levelRMS := math.Sqrt((math.Pow(4, float64(q.bits)) + 2) / 12)
	return func(first, _ int, into [][]byte) {
		f.scramble(m.scope, first, into[0], math.MaxUint64, 0)
		f.halves(m.scope+"/scales", first, into[1], f.deviationOf(m)/levelRMS)
		if q.zeros {
			f.scramble(m.scope+"/zeros", first, into[2], 0x1111*eachHalf, 0x7777*eachHalf)
		}
	}
}
