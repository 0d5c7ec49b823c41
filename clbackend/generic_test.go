package clbackend

import (
	"cmp"
	"math"
	"slices"
	"testing"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

func TestMaps(t *testing.T) {
	runCases(t, genericProfiles[:2], []testCase{
		one("broadcast", "generic/map", func(g *graph) ir.Value {
			return g.input(f16, varying(3), 5, 8).Mul(g.input(f16, 8)).Add(g.input(f16, 5, 1)).Apply(ir.Tanh)
		}),
		one("vectors that straddle rows", "generic/map", func(g *graph) ir.Value {
			return g.input(f32, varying(3), 6, 2).Slice(1, 1, 4).Add(g.input(f32, 4, 2))
		}),
		one("aligned and unaligned joins", "generic/map", func(g *graph) ir.Value {
			return ir.Concat(1, g.input(f32, varying(3), 8), g.input(f32, varying(3), 3), g.input(f32, 5, varying(3)).Swap(0, 1))
		}),
		one("channels first", "generic/map", func(g *graph) ir.Value {
			return g.input(f16, varying(2), 4, 12, 9).Transpose(0, 3, 1, 2).Add(g.input(f16, 9, 1, 1))
		}),
		one("channels last", "generic/map", func(g *graph) ir.Value { return g.input(f32, 3, 72, 5, 17).Transpose(0, 2, 3, 1) }),
		one("a shifted slice", "generic/map", func(g *graph) ir.Value { return g.input(f16, varying(2), 40).Slice(1, 4, 32) }),
	}, testCase.interpret)
}

func TestReductions(t *testing.T) {
	ties := func(g *graph) ir.Value { return g.input(f32, 2, varying(20011)).Cast(tensor.Int32) }
	runCases(t, genericProfiles, []testCase{
		one("rows", "generic/reduce", func(g *graph) ir.Value { return g.input(f32, varying(7), 301).Reduce(ir.Add, 1).Mul(2) }),
		one("columns", "generic/reduce", func(g *graph) ir.Value { return g.input(f32, varying(5000), 3).Reduce(ir.Max, 0) }),
		one("long rows", "generic/reduce", func(g *graph) ir.Value { return g.input(f32, 2, varying(1300), 16).Add(1).Reduce(ir.Add, 1, 2) }),
		one("long columns", "generic/reduce", func(g *graph) ir.Value { return g.input(f32, varying(4200), 12).Add(1).Reduce(ir.Add, 0) }),
		one("first of ties", "generic/reduce", func(g *graph) ir.Value { return ties(g).ArgReduce(ir.Max, ir.First, 1) }),
		one("last of ties", "generic/reduce", func(g *graph) ir.Value { return ties(g).ArgReduce(ir.Min, ir.Last, 1) }),
		one("NaN wins", "generic/reduce", func(g *graph) ir.Value {
			return g.feed(tensor.Of(f32, []int{2, 3}, 1, math.NaN(), 2, math.Inf(-1), math.Inf(-1), math.Inf(-1))).ArgReduce(ir.Max, ir.First, 1)
		}),
		one("layer norm", "generic/norm", func(g *graph) ir.Value {
			return g.input(f32, varying(5), 520).Add(100).Norm(ir.NormOp{Epsilon: 1e-5, Center: true}).Cast(f16)
		}),
		one("softmax", "generic/softmax", func(g *graph) ir.Value { return g.input(f32, 3, varying(77)).Mul(30).Softmax() }),
		one("the lowest logit in every position", "generic/top_p", func(g *graph) ir.Value {
			x := tensor.New(f32, 70, 70)
			for row := range 70 {
				x.SetFloat(71*row, -1)
			}
			all := func(t tensor.DType, value float64) ir.Value {
				return g.feed(tensor.Of(t, []int{70}, slices.Repeat([]float64{value}, 70)...))
			}
			return ir.TopP(g.feed(x), all(f32, 1), all(tensor.Int32, 70), all(f32, 0.999), all(f32, math.Inf(1)))
		}),
		one("top-k, top-p and min-p", "generic/top_p", func(g *graph) ir.Value {
			inf := math.Inf(1)
			// Each row has a scale, k, p and a gap. The last two put all logits in the first bin, and most in the last.
			rows := [][4]float64{
				{1, 1, 1, inf}, {1, 40, 1, inf}, {0.5, 40, 0.7, inf}, {2, 1000, 0.9, inf}, {1, 1000, 1e-6, inf}, {1, 1000, 1, inf},
				{1, 1000, 0.99, 2.5}, {0.001, 1000, 0.4, inf}, {30, 200, 1, inf},
			}
			column := func(t tensor.DType, i int) ir.Value {
				values := tensor.New(t, len(rows))
				for row, settings := range rows {
					ir.Scalar{Float: settings[i]}.Convert(tensor.Float64, t).Store(values, row)
				}
				return g.feed(values)
			}
			return ir.TopP(g.input(f32, len(rows), 300).Mul(2), column(f32, 0), column(tensor.Int32, 1), column(f32, 2), column(f32, 3))
		}),
	}, testCase.interpret)
}

func TestProducts(t *testing.T) {
	runCases(t, genericProfiles, []testCase{
		product{dtype: f32, m: 1, n: 77, k: 515, norm: true, residual: true}.test("generic/dot"),
		product{dtype: f16, m: 3, n: 21, k: 64, norm: true, gated: true}.test("generic/dot"),
		product{dtype: f32, m: 1, n: 18, k: 576, bits: 4, block: 32, norm: true, gated: true}.test("generic/dot"),
		product{dtype: f32, m: 2, n: 9, k: 48, bits: 2, block: 16, zeros: true}.test("generic/dot"),
		product{dtype: f32, m: 2, n: 9, k: 200, bits: 8, block: 128, zeros: true}.test("generic/dot"),
		product{dtype: f16, m: 3, n: 10, k: 640, bits: 4, block: 32, zeros: true, norm: true}.test("generic/dot"),
		product{dtype: f32, m: 9, n: 12, k: 1000, bits: 4, block: 32}.test(""),
		product{dtype: f32, m: 37, n: 35, k: 29, residual: true}.test(""),
		product{dtype: f32, m: 70, n: 130, k: 20, bits: 4, block: 16, gated: true}.test(""),
		one("a function of one column", "", func(g *graph) ir.Value {
			return ir.MatMul(g.input(f32, varying(50), 36), g.constant(f32, 0.1, 1, 36)).Apply(ir.Exp)
		}),
		one("batched", "", func(g *graph) ir.Value {
			return ir.MatMul(g.input(f32, 3, varying(19), varying(7)), g.input(f32, 3, varying(7), 12).Swap(1, 2))
		}),
	}, testCase.interpret)
	runCases(t, []profile{desktopProfile}, []testCase{
		product{dtype: f16, m: 1, n: 11, k: 4352, bits: 4, block: 32, zeros: true, norm: true}.test("generic/dot"),
		product{dtype: f32, m: 1, n: 10, k: 2080, bits: 4, block: 32, norm: true, gated: true}.test("generic/dot"),
		product{dtype: f16, m: 1, n: 9, k: 4096, bits: 4, block: 16, residual: true}.test("generic/dot"),
	}, testCase.interpret)
}

func TestExperts(t *testing.T) {
	runCases(t, genericProfiles, []testCase{
		experts{product{dtype: f32, m: 1, n: 18, k: 64, bits: 4, block: 32, norm: true, gated: true}, 7, 3}.test("generic/dot"),
		experts{product{dtype: f16, m: 2, n: 9, k: 20, norm: true}, 8, 2}.test("generic/choose"),
		experts{product{dtype: f32, m: 21, n: 12, k: 32, bits: 8, block: 16, zeros: true, gated: true}, 9, 2}.test("generic/group"),
		experts{product{dtype: f32, m: 150, n: 10, k: 8}, 3, 2}.test("generic/group"),
	}, testCase.interpret)
}

func TestRecurrences(t *testing.T) {
	runCases(t, genericProfiles[:2], []testCase{
		recurrence{size: 12, counts: []int{1, 2, 1, 9}}.test("generic/causal_conv"),
		recurrence{2, 11, 36, 1, []int{1, 1, 70}}.test("generic/linear_attention"),
		recurrence{1, 16, 16, 16, []int{3, 1}}.test("generic/linear_attention"),
	}, testCase.interpret)
	runCases(t, []profile{gpuProfile}, []testCase{
		recurrence{2, 12, 36, 1, []int{1, 1, 17, 70}}.test("generic/linear_chunks"),
		recurrence{1, 136, 8, 1, []int{16, 32}}.test("generic/linear_chunks"),
	}, testCase.interpret)
}

func TestPanels(t *testing.T) {
	wide := cpuProfile
	wide.name, wide.device.VectorWidth, wide.device.ComputeUnits = "wide", 16, 8
	runCases(t, []profile{cpuProfile, wide}, []testCase{
		product{dtype: f32, m: 149, n: 17, k: 131, residual: true}.test("generic/panel"),
		product{dtype: f16, m: 17, n: 72, k: 144, bits: 4, block: 16, zeros: true, gated: true}.test("generic/panel"),
	}, testCase.interpret)
}

func TestConvolutions(t *testing.T) {
	runCases(t, genericProfiles[:2], []testCase{
		convolution{f32, 3, 10, 1, 9, 5, 2, 2}.test(""),
		convolution{f32, 64, 12, 1, 4, 3, 1, 1}.test(""),
		convolution{f32, 6, 18, 2, 5, 2, 1, 0}.test(""),
		convolution{f16, 16, 16, 16, 7, 3, 2, 1}.test("generic/depthwise"),
		convolution{f32, 6, 6, 6, 9, 5, 1, 2}.test("generic/depthwise"),
	}, testCase.interpret)
}

// One kernel serves every size, from images whose sums are split to those that fill the device.
func TestVaryingImagesShareKernels(t *testing.T) {
	large := gpuProfile
	large.device.ComputeUnits = 12
	for _, p := range []profile{cpuProfile, large, phoneProfile, hopperProfile} {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			b, built := p.open(t), 0
			for _, height := range []int{2, 9, 230} {
				one("", "", func(g *graph) ir.Value {
					return ir.MatMul(g.input(f16, 1, varying(height), varying(2), 1544), g.constant(f16, 0.03, 8, 1544))
				}).check(t, b)
				built = cmp.Or(built, len(b.builder.Sources()))
				if len(b.builder.Sources()) != built {
					t.Errorf("%d kernels at a height of %d, after %d at the first", len(b.builder.Sources()), height, built)
				}
			}
		})
	}
}

func TestAttention(t *testing.T) {
	runCases(t, genericProfiles, []testCase{
		attention{dtype: f32, batch: 1, heads: 6, kvHeads: 2, size: 16, queries: 1, past: 150, capacity: 160, sinks: true}.test("generic/attention"),
		attention{dtype: f16, batch: 2, heads: 9, kvHeads: 1, size: 12, queries: 1, past: 70, capacity: 71, window: 9}.test("generic/cache_append"),
		attention{dtype: f32, batch: 2, heads: 2, kvHeads: 1, size: 5, queries: 21, past: 60, capacity: 90, window: 70, biased: true}.test("generic/attention"),
		attention{dtype: f32, batch: 1, heads: 2, kvHeads: 2, size: 8, queries: 67, sinks: true}.test(""),
		pagedStep{f32, 4, 2, 8, 0, false, [][2]int{{0, 1}, {62, 5}, {17, 1}}}.test("generic/attention"),
		pagedStep{f16, 2, 1, 8, 40, true, [][2]int{{70, 1}, {3, 1}, {21, 67}, {0, 2}}}.test(""),
	}, testCase.interpret)
	runCases(t, []profile{phoneProfile, desktopProfile}, []testCase{
		attention{dtype: f32, batch: 1, heads: 2, kvHeads: 2, size: 72, queries: 1, past: 150, capacity: 160, sinks: true}.test("generic/attention"),
		attention{dtype: f16, batch: 2, heads: 1, kvHeads: 1, size: 8, queries: 1, past: 70, capacity: 71, window: 9}.test("generic/attention"),
	}, testCase.interpret)
	runCases(t, []profile{desktopProfile}, []testCase{
		attention{dtype: f32, batch: 1, heads: 3, kvHeads: 1, size: 16, queries: 1, past: 1100, capacity: 1101}.test("generic/attention"),
		pagedStep{f32, 2, 2, 8, 0, false, [][2]int{{130, 2}, {17, 1}}}.test("generic/attention"),
	}, testCase.interpret)
	runCases(t, []profile{gpuProfile}, []testCase{
		attention{dtype: f32, batch: 2, heads: 2, kvHeads: 1, size: 36, queries: 70, past: 60, capacity: 133, window: 70, biased: true}.test("generic/tiled_attention"),
		attention{dtype: f16, batch: 1, heads: 1, kvHeads: 1, size: 8, queries: 33}.test("generic/tiled_attention"),
		attention{dtype: f32, batch: 1, heads: 1, kvHeads: 1, size: 256, queries: 19, sinks: true}.test("generic/tiled_attention"),
	}, testCase.interpret)
}
