package clbackend

import (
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
