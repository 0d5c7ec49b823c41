package clbackend

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// generic computes a case with the generic kernels, which the other tests check against the interpreter.
func (c testCase) generic(t *testing.T) []*tensor.Tensor {
	p := gpuProfile
	if testDevice(t).Type == "cpu" {
		p = cpuProfile
	}
	results, _ := c.run(t, p.open(t))
	return results
}

// headsFirst is an attention of fixed sizes, whose result has the shape of its queries.
func headsFirst(heads, group, queries, keys, size int) testCase {
	return one(fmt.Sprint("heads first ", heads, group, queries, keys, size), "nvidia/attention", func(g *graph) ir.Value {
		q, k, v := g.input(f16, 1, heads*group, queries, size), g.input(f16, 1, heads, keys, size), g.input(f16, 1, heads, keys, size)
		return ir.Attention(ir.AttentionOp{Scale: 0.3}, q, k, v, ir.Value{}, ir.Value{}).Swap(1, 2)
	})
}

func TestAttentionStoresHeadsFirst(t *testing.T) {
	if stats := headsFirst(1, 2, 19, 21, 24).check(t, hopperProfile.open(t)); stats.Launches != 1 {
		t.Errorf("ran %v, want one launch", stats.Implementations)
	}
}

// On Hopper, an int8 model's product is one of bytes if it is large for the device.
func TestLargeWholeProduct(t *testing.T) {
	rows := 520
	if dev := testDevice(t); dev.ComputeCapability > 0 {
		rows *= dev.ComputeUnits
	} else {
		rows *= hopperProfile.device.ComputeUnits
	}
	runCases(t, []profile{hopperProfile}, []testCase{wholeProduct("nvidia/int8", rows, 256, 256)}, testCase.generic)
}

// The second product of each layer is split, so its join is a step too.
func TestStreamedProductsAreSteps(t *testing.T) {
	const rows, size = 11, 128
	units := hopperProfile.device.ComputeUnits
	if dev := testDevice(t); dev.ComputeCapability > 0 {
		units = dev.ComputeUnits
	}
	inner := 992 * units
	runCases(t, []profile{hopperProfile}, []testCase{one("two layers", "nvidia/persistent", func(g *graph) ir.Value {
		x := g.input(f16, varying(rows), size)
		for range 2 {
			up := product{dtype: f16, n: inner, k: size, bits: 4, block: 32, gated: true}.apply(g, x)
			x = x.Add(product{dtype: f16, n: size, k: inner, bits: 4, block: 32}.apply(g, up).Mul(0.25))
		}
		return x
	})}, testCase.generic)
}

func TestNVIDIAAtEdgeSizes(t *testing.T) {
	runCases(t, nvidiaProfiles, []testCase{
		product{dtype: f16, m: 1, n: 101, k: 1096, norm: true, residual: true}.test("nvidia/matvec"),
		product{dtype: f16, m: 1, n: 200, k: 576, bits: 4, block: 32, norm: true, gated: true}.test("nvidia/matvec"),
		product{dtype: f16, m: 1, n: 80, k: 4224, bits: 4, block: 64, zeros: true, residual: true}.test("nvidia/matvec"),
		product{dtype: f16, m: 3, n: 17, k: 4256, bits: 4, block: 64, zeros: true, residual: true}.test("nvidia/matvec"),
		product{dtype: f16, m: 13, n: 150, k: 64, norm: true, residual: true}.test("nvidia/matvec"),
		product{dtype: f16, m: 16, n: 24, k: 7200, bits: 4, block: 32, norm: true, gated: true}.test("nvidia/matvec"),
		product{dtype: f16, m: 70, n: 67, k: 200, residual: true}.test("nvidia/gemm"),
		product{dtype: f16, m: 130, n: 132, k: 480, bits: 4, block: 32, zeros: true, gated: true}.test("nvidia/gemm"),
		product{dtype: f16, m: 40, n: 176, k: 384, bits: 4, block: 32, gated: true}.test("nvidia/gemm"),
		product{dtype: f16, m: 20, n: 120, k: 3104, bits: 4, block: 32, residual: true}.test("nvidia/gemm"),
		product{dtype: f16, m: 35, n: 202, k: 1800, residual: true}.test("nvidia/gemm"),
		product{dtype: f16, m: 17, n: 570, k: 640, bits: 8, block: 32, residual: true}.test("nvidia/gemm"),
		product{dtype: f16, m: 17, n: 570, k: 704, bits: 2, block: 32, zeros: true}.test("nvidia/gemm"),
		product{dtype: f16, m: 65, n: 190, k: 1920, bits: 4, block: 32, gated: true}.test("nvidia/gemm"),
		one("batched", "nvidia/gemm", func(g *graph) ir.Value {
			return ir.MatMul(g.input(f16, 3, varying(39), 24), g.input(f16, 3, 24, varying(12)).Swap(1, 2))
		}),
		convolution{f16, 3, 20, 1, 9, 7, 2, 3}.test("nvidia/gemm"),
		convolution{f16, 256, 8, 1, 3, 3, 1, 1}.test("nvidia/gemm"),
		attention{dtype: f16, batch: 1, heads: 7, kvHeads: 1, size: 64, queries: 1, past: 900, capacity: 901, sinks: true}.test("nvidia/decode_attention"),
		attention{dtype: f16, batch: 2, heads: 10, kvHeads: 1, size: 128, queries: 1, past: 47, capacity: 64, window: 30, biased: true}.test("nvidia/decode_attention"),
		attention{dtype: f16, batch: 2, heads: 2, kvHeads: 1, size: 16, queries: 70, past: 61, capacity: 140, window: 90, biased: true}.test("nvidia/attention"),
		attention{dtype: f16, batch: 1, heads: 2, kvHeads: 2, size: 48, queries: 67, sinks: true}.test("nvidia/attention"),
		attention{dtype: f16, batch: 1, heads: 2, kvHeads: 1, size: 200, queries: 1, past: 150, capacity: 160, window: 140}.test("nvidia/decode_attention"),
		attention{dtype: bf16, batch: 2, heads: 1, kvHeads: 1, size: 40, queries: 1, past: 20, capacity: 32}.test("nvidia/decode_attention"),
		attention{dtype: f16, batch: 1, heads: 1, kvHeads: 1, size: 168, queries: 18, past: 20, capacity: 40}.test("nvidia/attention"),
		attention{dtype: bf16, batch: 1, heads: 1, kvHeads: 1, size: 40, queries: 17}.test("nvidia/attention"),
		attention{dtype: f16, batch: 1, heads: 1, kvHeads: 1, size: 392, queries: 9, past: 50, capacity: 60}.test("nvidia/attention"),
		headsFirst(3, 2, 128, 130, 24),
		one("norm with a gain", "nvidia/norm", func(g *graph) ir.Value {
			return g.input(f16, varying(3), 4104).Norm(ir.NormOp{Epsilon: 1e-5}).Mul(weights(f16, 4104)).Add(g.input(f16, varying(3), 4104))
		}),
		integerProduct{tensor.Int32, tensor.Uint8, tensor.Int8, 70, 67, 144}.test("nvidia/int8"),
		integerProduct{f32, tensor.Int8, tensor.Uint8, 19, 20, 272}.test("nvidia/int8"),
		one("batched bytes", "nvidia/int8", func(g *graph) ir.Value {
			x := g.centred(tensor.Int32, tensor.Uint8, sym.ShapeOf(2, 18, 32), sym.ShapeOf(2, 18, 1))
			return ir.MatMul(x, g.centred(tensor.Int32, tensor.Uint8, sym.ShapeOf(2, 32, 10), sym.ShapeOf(2, 1, 10)).Swap(1, 2))
		}),
		product{dtype: bf16, m: 1, n: 40, k: 200, norm: true, gated: true}.test("nvidia/matvec"),
		product{dtype: bf16, m: 20, n: 40, k: 96, bits: 4, block: 32, zeros: true}.test("nvidia/gemm"),
		experts{product{dtype: f16, m: 1, n: 24, k: 160, bits: 4, block: 32, norm: true, gated: true}, 5, 2}.test("nvidia/matvec"),
		experts{product{dtype: f16, m: 2, n: 18, k: 24}, 8, 2}.test("nvidia/matvec"),
		experts{product{dtype: f16, m: 9, n: 12, k: 96, bits: 4, block: 32, zeros: true, gated: true}, 3, 2}.test("nvidia/matvec"),
		experts{product{dtype: f16, m: 20, n: 12, k: 96, bits: 4, block: 32, gated: true}, 3, 2}.test("nvidia/gemm"),
		pagedStep{f16, 2, 1, 64, 0, false, [][2]int{{0, 1}, {253, 5}, {17, 1}}}.test("nvidia/decode_attention"),
		pagedStep{f16, 2, 1, 64, 40, true, [][2]int{{70, 1}, {3, 1}, {21, 67}, {0, 2}}}.test("matrix/attention"),
		normedLayers(64, attention{dtype: f16, batch: 1, heads: 3, kvHeads: 1, size: 32, queries: 1, past: 16, capacity: 32}),
		layers(1, 128, 4, attention{dtype: f16, batch: 1, heads: 2, kvHeads: 1, size: 64, queries: 1, past: 16, capacity: 32}),
	}, testCase.generic)
}

// The gain is fetched before a step's inputs are ready, so an input must have no say in which one it is.
func TestNormWithAChosenGain(t *testing.T) {
	c := one("chosen gain", "", func(g *graph) ir.Value {
		x, choices, gains := g.input(f16, 3, 2048), g.input(f16, 3), weights(f16, 2, 2048)
		return x.Norm(ir.NormOp{Epsilon: 1e-5}).Mul(ir.Map(f16, x.Shape, func(at []ir.Expr) ir.Expr {
			return gains.Load(choices.Load(at[0]).Mul(4).Max(0).Min(1).Cast(tensor.Int32), at[1])
		}))
	})
	if ran := c.check(t, hopperProfile.open(t)).Implementations; ran["generic/norm"] == 0 {
		t.Errorf("ran %v, want generic/norm", ran)
	}
}

// A window of one holds only the new row, whose place in the cache may have held anything.
func TestOverwrittenRowsLeaveNoTrace(t *testing.T) {
	const past, size = 5, 64
	a := attention{dtype: f16, batch: 1, heads: 1, kvHeads: 1, size: size, queries: 1, past: past, capacity: 16, window: 1}
	runCases(t, slices.Concat(genericProfiles, nvidiaProfiles, []profile{desktopProfile}), []testCase{{"window of one", "", func(g *graph) []ir.Value {
		results := a.test("").build(g)
		for _, cache := range g.inputs[len(g.inputs)-2:] {
			for i := range size {
				cache.SetFloat(past*size+i, math.NaN())
			}
		}
		return results
	}}}, testCase.interpret)
}

func TestNVIDIAAtRealSizes(t *testing.T) {
	if testDevice(t).ComputeCapability == 0 {
		t.Skip("these need an NVIDIA GPU")
	}
	decode := attention{dtype: f16, batch: 1, heads: 14, kvHeads: 2, size: 64, queries: 1, past: 1000, capacity: 1024}
	batched := decode
	batched.batch = 16
	runCases(t, nvidiaProfiles, []testCase{
		product{dtype: f16, m: 1, n: 11008, k: 4096, bits: 4, block: 32, norm: true, gated: true}.test("nvidia/matvec"),
		product{dtype: f16, m: 1, n: 3584, k: 18944, bits: 4, block: 128, zeros: true, residual: true}.test("nvidia/matvec"),
		product{dtype: f16, m: 1, n: 50257, k: 896, norm: true}.test("nvidia/matvec"),
		product{dtype: f16, m: 16, n: 896, k: 4864, residual: true}.test("nvidia/matvec"),
		product{dtype: f16, m: 5, n: 4096, k: 14336, bits: 4, block: 32, residual: true}.test("nvidia/matvec"),
		product{dtype: f16, m: 7, n: 1024, k: 4096, bits: 4, block: 32, norm: true, gated: true}.test("nvidia/matvec"),
		product{dtype: f16, m: 15, n: 1024, k: 8192, norm: true}.test("nvidia/matvec"),
		product{dtype: f16, m: 9, n: 4096, k: 8192, bits: 8, block: 32, norm: true}.test(""),
		product{dtype: f16, m: 64, n: 4096, k: 11008, bits: 4, block: 32, residual: true}.test("nvidia/gemm"),
		product{dtype: f16, m: 23, n: 4000, k: 4104, residual: true}.test("nvidia/gemm"),
		product{dtype: f16, m: 128, n: 6144, k: 4096, bits: 4, block: 32, gated: true}.test("nvidia/gemm"),
		product{dtype: bf16, m: 50, n: 32000, k: 896}.test("nvidia/gemm"),
		pagedStep{f16, 32, 8, 128, 0, false, [][2]int{{0, 1}, {2045, 5}, {300, 10}}}.test("nvidia/decode_attention"),
		pagedStep{f16, 8, 8, 128, 700, false, slices.Repeat([][2]int{{999, 1}, {31, 2}}, 20)}.test("nvidia/decode_attention"),
		pagedStep{f16, 14, 2, 64, 0, true, [][2]int{{3000, 1}, {3, 1}, {500, 200}, {0, 30}}}.test("matrix/attention"),
		product{dtype: f16, m: 512, n: 4096, k: 4096, residual: true}.test("nvidia/gemm"),
		product{dtype: f16, m: 1000, n: 4864, k: 896, bits: 4, block: 32, gated: true}.test("nvidia/gemm"),
		attention{dtype: f16, batch: 1, heads: 32, kvHeads: 32, size: 128, queries: 1, past: 2047, capacity: 2304}.test("nvidia/decode_attention"),
		attention{dtype: f16, batch: 1, heads: 28, kvHeads: 4, size: 128, queries: 500, past: 300, capacity: 1024}.test("nvidia/attention"),
		attention{dtype: f16, batch: 1, heads: 8, kvHeads: 1, size: 256, queries: 1, past: 3000, capacity: 3001}.test("nvidia/decode_attention"),
		attention{dtype: f16, batch: 1, heads: 2, kvHeads: 2, size: 512, queries: 300}.test("nvidia/attention"),
		attention{dtype: bf16, batch: 2, heads: 8, kvHeads: 8, size: 40, queries: 333}.test("nvidia/attention"),
		pagedStep{f16, 8, 4, 256, 700, true, [][2]int{{3000, 1}, {3, 1}, {500, 200}}}.test("matrix/attention"),
		pagedStep{bf16, 4, 4, 96, 0, false, [][2]int{{0, 1}, {2045, 5}}}.test("nvidia/decode_attention"),
		headsFirst(48, 1, 1370, 1370, 64),
		headsFirst(8, 1, 2000, 900, 256),
		integerProduct{tensor.Int32, tensor.Int8, tensor.Int8, 2000, 2100, 1040}.test("nvidia/int8"),
		product{dtype: bf16, m: 512, n: 1024, k: 1024, residual: true}.test("nvidia/gemm"),
		product{dtype: bf16, m: 3, n: 1024, k: 1024, bits: 4, block: 32, norm: true}.test("nvidia/matvec"),
		experts{product{dtype: f16, m: 3, n: 768, k: 2048, bits: 4, block: 32, norm: true, gated: true}, 32, 8}.test("nvidia/matvec"),
		experts{product{dtype: f16, m: 40, n: 512, k: 2880, bits: 4, block: 32, gated: true}, 16, 4}.test("nvidia/matvec"),
		experts{product{dtype: f16, m: 700, n: 500, k: 768}, 8, 2}.test("nvidia/gemm"),
		normedLayers(896, decode),
		normedLayers(896, batched),
		layers(3, 896, 0, decode),
		layers(3, 896, 4, batched),
		layers(70, 128, 4, attention{dtype: f16, batch: 1, heads: 2, kvHeads: 1, size: 64, queries: 1, past: 0, capacity: 8}),
	}, testCase.generic)
}

// A short sum is never split, so the variants go through the tiles.
func TestEveryTile(t *testing.T) {
	for _, c := range []struct {
		profile profile
		tiles   int
		product product
		uses    string
	}{
		{hopperProfile, 6, product{dtype: f16, m: 261, n: 196, k: 200, residual: true}, "nvidia/gemm"},
		{hopperProfile, 6, product{dtype: f16, m: 197, n: 99, k: 160, bits: 4, block: 32, gated: true}, "nvidia/gemm"},
		{gpuProfile, 7, product{dtype: f32, m: 131, n: 133, k: 20, residual: true}, "generic/gemm"},
	} {
		var variants []profile
		for variant := range c.tiles {
			c.profile.device.Variant = variant
			variants = append(variants, c.profile)
		}
		runCases(t, variants, []testCase{c.product.test(c.uses)}, testCase.interpret)
	}
}

// ONNX's node tests have heads of 8, and allow less than tensor cores' rounding of the weights.
func TestSmallHeadsKeepTheirPrecision(t *testing.T) {
	for _, p := range nvidiaProfiles {
		for _, queries := range []int{1, 4} {
			c := attention{dtype: f16, batch: 2, heads: 3, kvHeads: 3, size: 8, queries: queries, past: 2, capacity: 6}.test("")
			if ran := c.check(t, p.open(t)).Implementations; ran["generic/attention"]+ran["generic/tiled_attention"] == 0 {
				t.Errorf("%s ran %v for %d queries", p.name, ran, queries)
			}
		}
	}
}
