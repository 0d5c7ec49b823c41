package tensor

import (
	"encoding/binary"
	"math"
	"unsafe"

	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/system"
)

// Tensor is a dense row-major array in host memory.
type Tensor struct {
	Type  DType
	Shape []int
	// Data is little-endian, and sub-byte elements are packed from the low bits up. It may be unaligned, and
	// read-only when it points into a mapped file.
	Data []byte
	// Strings replaces Data in a tensor of strings.
	Strings []string
	// Items replaces Data in a Sequence.
	Items []*Tensor
	// Remote replaces Data while the elements are on a device. Only the run that made the tensor understands it.
	Remote any
}

// SequenceOf returns a sequence of tensors.
func SequenceOf(items ...*Tensor) *Tensor { return &Tensor{Type: Sequence, Items: items} }

// New returns a tensor of zeros. It throws if the system won't give that much memory.
func New(t DType, shape ...int) *Tensor {
	if t == String {
		checkAvailable(Count(shape) * int(unsafe.Sizeof("")))
		return &Tensor{Type: t, Shape: shape, Strings: make([]string, Count(shape))}
	}
	checkAvailable(t.Bytes(Count(shape)))
	return &Tensor{Type: t, Shape: shape, Data: make([]byte, t.Bytes(Count(shape)))}
}

// checkAvailable asks the system first, because Go ends the process when it is refused memory.
func checkAvailable(bytes int) {
	const arena = 64 << 20 // Go's heap grows by these, and asking for less would cost more than it could save.
	if bytes < arena {
		return
	}
	if err := system.CheckMemory(bytes + 2*arena); err != nil {
		status.Throw(status.OutOfMemory, "a tensor needs %d bytes of the host's memory: %w", bytes, err)
	}
}

// Of returns a tensor of type t that holds values.
func Of[T int | int32 | int64 | float32 | float64](t DType, shape []int, values ...T) *Tensor {
	result := New(t, shape...)
	for i, value := range values {
		if t.IsFloat() {
			result.SetFloat(i, float64(value))
		} else {
			result.SetInt(i, int64(value))
		}
	}
	return result
}

// Count returns the number of elements in a shape.
func Count(shape []int) int {
	count := 1
	for _, size := range shape {
		count *= size
	}
	return count
}

// InFile reports whether Data points into a mapped file, which others can change. Only an upload of weights may read it.
func (t *Tensor) InFile() bool { return system.IsMapped(t.Data) }

// Len returns the number of elements.
func (t *Tensor) Len() int { return Count(t.Shape) }

// Int returns element i as an integer. A uint64 keeps its bits.
func (t *Tensor) Int(i int) int64 {
	if t.Type.IsFloat() {
		return int64(t.Float(i))
	}
	return t.Type.Wrap(int64(t.bits(i)))
}

// Float returns element i as a float.
func (t *Tensor) Float(i int) float64 {
	switch {
	case t.Type.IsFloat():
		return t.Type.Decode(t.bits(i))
	case t.Type == Uint64:
		return float64(t.bits(i))
	}
	return float64(t.Int(i))
}

// SetInt stores element i of an integer or bool tensor.
func (t *Tensor) SetInt(i int, value int64) { t.setBits(i, uint64(t.Type.Wrap(value))) }

// SetFloat rounds and stores element i of a floating-point tensor.
func (t *Tensor) SetFloat(i int, value float64) { t.setBits(i, t.Type.Encode(value)) }

// Wrap reduces value to the range of an integer or bool type.
func (t DType) Wrap(value int64) int64 {
	unused := 64 - t.Bits()
	switch {
	case t == Bool && value != 0:
		return 1
	case t.IsSigned():
		return value << unused >> unused
	}
	return int64(uint64(value) & (math.MaxUint64 >> unused))
}

func (t *Tensor) bits(i int) uint64 {
	switch width := t.Type.Bits(); width {
	case 64:
		return binary.LittleEndian.Uint64(t.Data[8*i:])
	case 32:
		return uint64(binary.LittleEndian.Uint32(t.Data[4*i:]))
	case 16:
		return uint64(binary.LittleEndian.Uint16(t.Data[2*i:]))
	default:
		return uint64(t.Data[i*width/8]) >> (i * width % 8) & (1<<width - 1)
	}
}

func (t *Tensor) setBits(i int, bits uint64) {
	switch width := t.Type.Bits(); width {
	case 64:
		binary.LittleEndian.PutUint64(t.Data[8*i:], bits)
	case 32:
		binary.LittleEndian.PutUint32(t.Data[4*i:], uint32(bits))
	case 16:
		binary.LittleEndian.PutUint16(t.Data[2*i:], uint16(bits))
	default:
		at, shift := i*width/8, i*width%8
		mask := byte(1<<width-1) << shift
		t.Data[at] = t.Data[at]&^mask | byte(bits)<<shift&mask
	}
}
