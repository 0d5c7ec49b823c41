package tensor

import (
	"bytes"
	"fmt"
	"math"
	"testing"
)

// The limits are from the formats' definitions in ONNX's documentation.
func TestNarrowFloatLimits(t *testing.T) {
	inf, nan := math.Inf(1), math.NaN()
	for _, c := range []struct {
		dtype                       DType
		smallest, largest, overflow float64
	}{
		{Float16, 0x1p-24, 65504, inf},
		{BFloat16, 0x1p-133, 0x1.fep127, inf},
		{Float8E4M3FN, 0x1p-9, 448, nan},
		{Float8E4M3FNUZ, 0x1p-10, 240, nan},
		{Float8E5M2, 0x1p-16, 57344, inf},
		{Float8E5M2FNUZ, 0x1p-17, 57344, nan},
		{Float4E2M1, 0.5, 6, 6},
	} {
		if got := c.dtype.Decode(1); got != c.smallest {
			t.Errorf("the smallest %v is %v, want %v", c.dtype, got, c.smallest)
		}
		if got := c.dtype.Largest(); got != c.largest {
			t.Errorf("the largest %v is %v, want %v", c.dtype, got, c.largest)
		}
		if got := c.dtype.Round(2 * c.largest); fmt.Sprint(got) != fmt.Sprint(c.overflow) {
			t.Errorf("%v overflows to %v, want %v", c.dtype, got, c.overflow)
		}
	}
}

func TestEveryCodeRoundTripsAndTiesGoToEven(t *testing.T) {
	for dtype, format := range formats {
		for code := range format.Largest {
			low, high := dtype.Decode(code), dtype.Decode(code+1)
			if got := dtype.Encode(-high); got != format.Sign()|(code+1) {
				t.Fatalf("%v encodes %v as %#x", dtype, -high, got)
			}
			if got := dtype.Encode((low + high) / 2); got != (code+1)&^1 {
				t.Fatalf("%v rounds the middle of codes %#x and %#x to %#x", dtype, code, code+1, got)
			}
		}
	}
}

func TestIntegersPackFromTheLowBitsAndWrap(t *testing.T) {
	for _, c := range []struct {
		dtype       DType
		given, read []int64
		data        []byte
	}{
		{Int4, []int64{-1, 2, 9}, []int64{-1, 2, -7}, []byte{0x2f, 0x09}},
		{Uint2, []int64{1, 2, 3, 4, -1}, []int64{1, 2, 3, 0, 3}, []byte{0x39, 0x03}},
		{Int16, []int64{-2, 40000}, []int64{-2, -25536}, []byte{0xfe, 0xff, 0x40, 0x9c}},
		{Bool, []int64{0, 256}, []int64{0, 1}, []byte{0, 1}},
	} {
		packed := Of(c.dtype, []int{len(c.given)}, c.given...)
		if !bytes.Equal(packed.Data, c.data) {
			t.Errorf("%v packs %v as %x, want %x", c.dtype, c.given, packed.Data, c.data)
		}
		for i, want := range c.read {
			if got := packed.Int(i); got != want {
				t.Errorf("%v reads %d back as %d, want %d", c.dtype, c.given[i], got, want)
			}
		}
	}
}
