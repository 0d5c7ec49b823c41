package clbackend

import (
	"fmt"
	"math"
	"testing"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

func TestFourier(t *testing.T) {
	var cases []testCase
	// The last is too long for a work-group of any profile.
	for _, c := range []struct{ count, period, parts, bins int }{{3, 2, 1, 2}, {5, 21, 1, 21}, {61, 20, 1, 20}, {3, 2 * 9 * 13, 2, 234}, {2, 1024, 1, 513}, {1, 4400, 2, 77}} {
		cases = append(cases, one(fmt.Sprint(c), "generic/fourier", func(g *graph) ir.Value {
			return ir.Fourier(ir.FourierOp{Inverse: c.count%2 == 1}, g.input(f32, varying(c.count), c.period, c.parts), sym.Const(c.bins)).Mul(0.5)
		}))
	}
	runCases(t, genericProfiles, cases, testCase.interpret)
}

func TestSort(t *testing.T) {
	// Rounding makes many keys equal.
	sorted := func(dtype tensor.DType, op ir.SortOp, axis int, shape ...any) testCase {
		return one(fmt.Sprint(dtype, shape), "generic/sort", func(g *graph) ir.Value {
			keys := g.input(f32, shape...).Mul(20).Apply(ir.Round)
			if dtype.IsFloat() {
				keys = keys.Apply(ir.Equal, 3).Where(math.NaN(), keys)
			}
			return keys.Cast(dtype).Order(axis, op)
		})
	}
	runCases(t, genericProfiles, []testCase{
		sorted(f32, ir.Ascending, 0, 7, varying(300)),
		sorted(f16, ir.Descending, 1, 2, varying(1500)),
		sorted(f32, ir.Descending, 1, 90, varying(13)),
		sorted(tensor.Int64, ir.Ascending, 0, 17001),
	}, testCase.interpret)
}

func TestScatter(t *testing.T) {
	// Places crowd around 0, so some rows have whole chunks of updates and others none. The negative ones are ignored.
	scattered := func(dtype tensor.DType, combine *ir.Func, updates any, width int) testCase {
		return one(fmt.Sprint(dtype, updates, width), "generic/scatter", func(g *graph) ir.Value {
			places := g.input(f32, updates).Mul(2).Add(2).Cast(ir.Coordinate)
			values := g.input(f32, updates, width).Reshape(places.Shape, width)
			return g.input(f32, 15, width).Mul(9).Cast(dtype).Scatter(places, values.Mul(9).Cast(dtype), combine).Mul(2)
		})
	}
	runCases(t, genericProfiles, []testCase{
		scattered(f32, ir.Add, varying(1001), 12),
		scattered(f32, ir.Max, 20, 3),
		scattered(tensor.Int32, ir.Add, 700, 1),
	}, testCase.interpret)
}
