package clbackend

import (
	"fmt"
	"testing"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// everyPlane is a gated product whose weights have all that a format can, apart from levels if they are to have high bits.
func everyPlane(name string, rows int, levels *tensor.Tensor) testCase {
	const n, k = 6, 128
	return one(name, "", func(g *graph) ir.Value {
		x := g.input(f16, varying(rows), k)
		product := func() ir.Value {
			q := ir.Quantised{
				Format: ir.Format{Bits: 4, Block: 32, Levels: levels}, Codes: g.constant(tensor.Uint8, 256, n, k/2),
				Scales: g.constant(tensor.Uint8, 64, n, k/32), ScaleFactors: g.constant(f16, 1e-4, n, 2),
				Minimums: g.constant(tensor.Uint8, 64, n, k/32), MinimumFactors: g.constant(f16, 1e-3, n, 2),
			}
			if levels == nil {
				q.HighBits = g.constant(tensor.Uint8, 256, n, k/4)
			}
			return ir.MatMul(x, q.Dequantise(f16, sym.Const(k)))
		}
		return product().Apply(ir.Tanh).Mul(product())
	})
}

// An overlay that took these for plain 4-bit weights would give another answer.
func TestEveryProductReadsOrDeclinesEveryFormat(t *testing.T) {
	levels := tensor.Of(f32, []int{16}, 9, -8, 7, -6, 5, -4, 3, -2, 1, 0, -1, 2, -3, 4, -5, 6)
	runCases(t, []profile{gpuProfile, phoneProfile, hopperProfile}, []testCase{everyPlane("high bits", 1, nil), everyPlane("levels", 19, levels)}, testCase.interpret)
}

// A planeSet says what a format has beside its codes and scales.
type planeSet struct {
	bits, extraBits, block   int
	zeros, minimums, factors bool
	levels                   []float64
}

func (f planeSet) test(uses string, m, n, k int) testCase {
	return one(fmt.Sprint(f, m, n, k), uses, func(g *graph) ir.Value {
		codes := float64(int(1) << (f.bits + f.extraBits))
		numbers := func(size float64) (plane, factors ir.Value) {
			if f.factors { // As in a file, they are picked from among other bytes at load.
				bytes := g.constant(tensor.Uint8, 256, n, k)
				sixBits := func(at []ir.Expr) ir.Expr { return bytes.At(at[0], at[1].Mul(f.block)).And(63) }
				return ir.Map(tensor.Uint8, sym.ShapeOf(n, k/f.block), sixBits), g.constant(f16, size/64, n, 2)
			}
			return g.constant(f16, size, n, k/f.block), ir.Value{}
		}
		q := ir.Quantised{Format: ir.Format{Bits: f.bits, Block: f.block}, Codes: g.constant(tensor.Uint8, 256, n, k*f.bits/8)}
		q.Scales, q.ScaleFactors = numbers(0.1 / codes)
		if f.minimums {
			q.Minimums, q.MinimumFactors = numbers(0.05)
		}
		if f.levels != nil {
			q.Levels = tensor.Of(f32, []int{16}, f.levels...)
		}
		if f.zeros {
			q.Zeros = g.constant(tensor.Uint8, codes, n, k/f.block)
		}
		if f.extraBits > 0 {
			q.HighBits = g.constant(tensor.Uint8, 256, n, k*f.extraBits/8)
		}
		return ir.MatMul(g.input(f16, varying(m), k), q.Dequantise(f16, sym.Const(k)))
	})
}

func TestTensorCoresReadEveryFormat(t *testing.T) {
	var cases []testCase
	for i, f := range []planeSet{
		{bits: 4, block: 32, minimums: true, factors: true},
		{bits: 4, extraBits: 1, block: 32, minimums: true},
		{bits: 4, extraBits: 2, block: 16, factors: true},
		{bits: 8, block: 32},
		{bits: 8, block: 16, zeros: true},
		{bits: 2, block: 16, minimums: true, factors: true},
		{bits: 2, extraBits: 1, block: 16, factors: true},
		{bits: 2, block: 64, zeros: true},
		{bits: 4, block: 32, levels: []float64{0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6}},
		{bits: 4, block: 64, levels: []float64{-9, 0.7, -0.53, 3.9, 2.8, -1.8, 0.9, 0, 7.9, 1.6, -2.4, 3.3, 4.4, -5.6, 7.2, 1}},
	} {
		// The first size is interleaved, and the second is ragged.
		sizes := [][2]int{{256, 1024}, {21, 384}}
		cases = append(cases, f.test("nvidia/matvec", 1+i%3*2, sizes[i%2][0], sizes[i%2][1]), f.test("nvidia/gemm", 17, sizes[1-i%2][0], sizes[1-i%2][1]))
	}
	runCases(t, []profile{hopperProfile}, cases, testCase.generic)
}
