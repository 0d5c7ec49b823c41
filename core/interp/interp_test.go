package interp

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

func vector(values ...int) ir.Value {
	return ir.Constant(tensor.Of(tensor.Int32, []int{len(values)}, values...))
}

func expect(t *testing.T, what string, v ir.Value, want []int) {
	t.Helper()
	result, err := Evaluate(v)
	if err != nil {
		t.Fatalf("%s: %v", what, err)
	}
	got := make([]int, result.Len())
	for i := range got {
		got[i] = int(result.Int(i))
	}
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestPrefixesSortsAndScattersAgreeWithLoops(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, length := range []int{0, 1, 2, 7, 8, 9, 64, 65, 131} {
		const rows = 11
		values, places, sums, order := make([]int, length), make([]int, length), make([]int, length), ir.Range(0, length)
		last, totals, sum := make([]int, rows), make([]int, rows), 0
		for i := range values {
			values[i], places[i] = random.IntN(20)-10, random.IntN(rows)
			sum += values[i]
			sums[i], last[places[i]], totals[places[i]] = sum, values[i], totals[places[i]]+values[i]
		}
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(values[b], values[a]) })

		x, zeros := vector(values...), ir.Full(tensor.Int32, sym.ShapeOf(rows, 1), 0)
		expect(t, "prefix", x.Prefix(0, x.Accumulator(ir.Add)), sums)
		expect(t, "order", x.Order(0, ir.Descending), order)
		expect(t, "scatter", zeros.Scatter(vector(places...), x.Unsqueeze(1), nil), last)
		expect(t, "scatter and add", zeros.Scatter(vector(places...), x.Unsqueeze(1), ir.Add), totals)
	}
}

func TestNaNSortsLastAndWinsExtremes(t *testing.T) {
	x := ir.Constant(tensor.Of(tensor.Float32, []int{5}, 2, math.NaN(), math.Inf(1), math.NaN(), -1))
	expect(t, "order", x.Order(0, ir.Ascending), []int{4, 0, 2, 1, 3})
	expect(t, "first largest", x.ArgReduce(ir.Max, ir.First, 0), []int{1})
	expect(t, "last smallest", x.ArgReduce(ir.Min, ir.Last, 0), []int{3})
}

func TestConvolutionInGroups(t *testing.T) {
	x, w := vector(1, 2, 3, 4, 5, 6, 7, 8).Reshape(1, 2, 4), vector(1, 10, -1, 1).Reshape(2, 1, 2)
	y := ir.Conv(x, w, 2, []ir.Sliding{{Stride: 2, Dilation: 2, Pad: sym.Const(1)}}, sym.ShapeOf(2))
	expect(t, "conv", y, []int{0*1 + 2*10, 2*1 + 4*10, -0 + 6, -6 + 8})
}

func TestOnlyAFaultThatIsReachedFails(t *testing.T) {
	checked := func(x ir.Value) ir.Value {
		return x.Each(func(e ir.Expr) ir.Expr { return ir.Select(e.Less(3), e, ir.Fault(x.Type, "too large")) })
	}
	expect(t, "in range", checked(vector(1, 2)), []int{1, 2})
	if _, err := Evaluate(checked(vector(1, 3))); err == nil || !strings.Contains(err.Error(), "too large") {
		t.Errorf("got %v", err)
	}
}

func TestShapeArithmeticStaysSymbolic(t *testing.T) {
	scope := sym.NewScope()
	batch := scope.Symbol(5)
	shape := ir.Concat(0, ir.Full(tensor.Int32, sym.ShapeOf(1), batch), vector(3, 4), ir.Input(0, tensor.Int32, sym.ShapeOf(1)))
	count := shape.Slice(0, 0, 3).Reduce(ir.Mul, 0)
	if dims, ok := Dims(count); !ok || dims[0] != batch.Mul(12) {
		t.Errorf("got %v, want 12 times the batch", dims.Key())
	}
	if dims, ok := Dims(shape); ok {
		t.Errorf("got %v from an input", dims.Key())
	}
	env, holds := scope.Bind(nil, []int{7}, sym.Mark{}, scope.Mark())
	if doubled, err := Run(ir.Full(tensor.Int64, sym.Shape{}, batch).Mul(2), env, nil); !holds || err != nil || doubled.Int(0) != 14 {
		t.Errorf("at another batch the guards gave %v, and the result is %v, %v", holds, doubled, err)
	}
}
