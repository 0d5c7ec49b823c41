package trial

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// MadeUp returns numbers that depend only on the type and shape. Integers wider than a byte may be indices, and are 0.
func MadeUp(dtype tensor.DType, shape ...int) *tensor.Tensor {
	// Repeating after a prime number of elements is quick, and no row is like its neighbours.
	const period = 10007
	t := tensor.New(dtype, shape...)
	random := rand.New(rand.NewPCG(uint64(t.Len()), uint64(dtype)))
	fresh := min(t.Len(), 8*period)
	for i := range fresh {
		if dtype.IsFloat() {
			t.SetFloat(i, random.Float64()-0.5)
		} else if dtype.Bits() <= 8 && dtype != tensor.Bool {
			t.SetInt(i, int64(random.IntN(256)))
		}
	}
	for done := dtype.Bytes(fresh); done < len(t.Data); {
		done += copy(t.Data[done:], t.Data[:done])
	}
	return t
}

// RoundsToHalf reports a primitive that may round its operands to 16 bits or fewer.
func RoundsToHalf(v ir.Value) bool {
	product, _ := v.Op.(ir.MatMulOp)
	attention, _ := v.Op.(ir.AttentionOp)
	return product.AllowFP16 || product.AllowInt8 || attention.AllowFP16
}

// Differences describes the first element that rounding can't explain, or returns nil.
func Differences(got, want *tensor.Tensor, roundsToHalf bool) error {
	tolerance, largest := 1e-4, 0.0
	if roundsToHalf || want.Type.Bits() < 32 {
		tolerance = 1e-2
	}
	for i := range want.Len() {
		if x := math.Abs(want.Float(i)); x <= math.MaxFloat64 && want.Type.IsFloat() {
			largest = max(largest, x)
		}
	}
	for i := range want.Len() {
		x, y := got.Float(i), want.Float(i)
		if x != y && !(math.Abs(x-y) <= tolerance*largest) && !(math.IsNaN(x) && math.IsNaN(y)) {
			return fmt.Errorf("element %d is %g, and should be %g", i, x, y)
		}
	}
	return nil
}
