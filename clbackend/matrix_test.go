package clbackend

import (
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/selfcheck"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
	"github.com/ort-cl/ort_cl/internal/standin"
)

// unitProfile is a device whose matrix unit or dot product is a stand-in.
func unitProfile(name string, describe func(*impl.Device)) profile {
	dev := impl.Device{ComputeUnits: 2, MaxWorkGroup: 256, LocalMem: 64 << 10, LocalMemIsReal: true, StandIn: true}
	describe(&dev)
	return profile{name, dev, true}
}

var (
	intel8  = unitProfile("intel8", func(d *impl.Device) { d.MatrixLanes, d.ComputeUnits = 8, 32 })
	intel16 = unitProfile("intel16", func(d *impl.Device) { d.MatrixLanes, d.ComputeUnits = 16, 16 })
	rdna2   = unitProfile("rdna2", func(d *impl.Device) { d.GFX = 103 })
	rdna3   = unitProfile("rdna3", func(d *impl.Device) { d.GFX = 110 })
	rdna4   = unitProfile("rdna4", func(d *impl.Device) { d.GFX = 120 })
	// Intel's CPU runtime has this instruction itself.
	khronosDots = unitProfile("dots", func(d *impl.Device) { d.IntegerDots, d.StandIn = impl.KhronosDots, false })
)

// needsPortable leaves a test to make test-portable, unless it has a GPU to run on.
func needsPortable(t *testing.T) {
	if os.Getenv("ORT_CL_TEST_PORTABLE") == "" && testDevice(t).Type == "cpu" {
		t.Skip("make test-portable runs this")
	}
	needs(t, "overlays", len(overlays) > 0 && os.Getenv("ORT_CL_LIMITS") == "")
}

// unitsHere returns the matrix units that the test device has, or can stand in for.
func unitsHere(t *testing.T) []profile {
	needsPortable(t)
	if testDevice(t).ComputeCapability > 0 {
		return []profile{ampereProfile}
	}
	needs(t, "matrix stand-ins", standsInForWarps(testDevice(t)))
	return []profile{ampereProfile, intel8, intel16, rdna3, rdna4}
}

// An integerProduct is x [m, k] times n rows of weights, both bytes less a zero point, and scaled if it is of floats.
type integerProduct struct {
	result, x, w tensor.DType
	m, n, k      int
}

func (g *graph) feedFixed(t *tensor.Tensor) ir.Value {
	dims := make([]onnx.Dim, len(t.Shape))
	for i, size := range t.Shape {
		dims[i].Size = size
	}
	return g.feed(t, dims...)
}

func (g *graph) centred(result, t tensor.DType, shape, zeros sym.Shape) ir.Value {
	bytes := func(shape sym.Shape) ir.Value {
		data := g.fill(tensor.Uint8, shape.Fix(), 256)
		data.Type = t
		return g.feedFixed(data)
	}
	return ir.Zip(result, func(e ...ir.Expr) ir.Expr { return e[0].Cast(result).Sub(e[1].Cast(result)) }, bytes(shape), bytes(zeros))
}

func (p integerProduct) test(uses string) testCase {
	return one(fmt.Sprint(p), uses, func(g *graph) ir.Value {
		y := ir.MatMul(g.centred(p.result, p.x, sym.ShapeOf(p.m, p.k), sym.ShapeOf(1, 1)), g.centred(p.result, p.w, sym.ShapeOf(p.n, p.k), sym.ShapeOf(p.n, 1)))
		if p.result == f32 {
			return y.Mul(g.constant(f32, 1, p.n))
		}
		return y
	})
}

// wholeProduct is what an int8 model's MatMul is lowered to.
func wholeProduct(uses string, m, n, k int) testCase {
	return one("whole numbers in halves", uses, func(g *graph) ir.Value {
		x := g.centred(f16, tensor.Uint8, sym.ShapeOf(m, k), sym.ShapeOf(1, 1)).WithOp(ir.MapOp{Stored: true})
		op, ones := ir.MatMulOp{Bits: 8, Block: k, Whole: true}, ir.Full(f16, sym.ShapeOf(n, 1), 1)
		y := ir.QuantisedMatMul(op, x, g.constant(tensor.Uint8, 256, n, k), ones, g.constant(tensor.Uint8, 256, n, 1))
		return y.With(func(n *ir.Node) { n.Type = f32 })
	})
}

// The padding stands for the zero point.
func integerConvolution(uses string) testCase {
	return one("integer convolution", uses, func(g *graph) ir.Value {
		x := g.centred(f32, tensor.Uint8, sym.ShapeOf(1, 6, 5, 4), sym.ShapeOf(1))
		w := g.centred(f32, tensor.Int8, sym.ShapeOf(12, 6, 3, 3), sym.ShapeOf(12, 1, 1, 1))
		axis := ir.Sliding{Stride: 1, Dilation: 1, Pad: sym.Const(1)}
		return ir.Conv(x, w, 1, []ir.Sliding{axis, axis}, sym.ShapeOf(5, 4))
	})
}

// scaledProduct allows int8 activations. Its own lose nothing by that: each block's are whole multiples of 1/127 of its largest.
func scaledProduct(uses string, bits, m, n, k int) testCase {
	return one(fmt.Sprint("scaled", bits, m, n, k), uses, func(g *graph) ir.Value {
		x := g.fill(f32, []int{m, k}, 40)
		for i := range x.Len() {
			whole := max(min(math.Round(x.Float(i)), 127), -127)
			if i%32 == i/32%32 {
				whole = math.Copysign(127, whole)
			}
			x.SetFloat(i, whole*float64(i/32%5))
		}
		y := product{dtype: f32, m: m, n: n, k: k, bits: bits, block: 32, zeros: bits == 4}.weigh(g, g.feedFixed(x))
		op := y.Op.(ir.MatMulOp)
		op.AllowInt8 = true
		return y.WithOp(op)
	})
}

// Each unit has cases that depend on its layout.
func TestMatrixUnits(t *testing.T) {
	runCases(t, unitsHere(t), []testCase{
		product{dtype: f16, m: 37, n: 70, k: 96, bits: 4, block: 32, zeros: true, gated: true}.test("matrix/gemm"),
		integerProduct{tensor.Int32, tensor.Uint8, tensor.Int8, 19, 21, 100}.test("matrix/int8"),
		attention{dtype: f16, batch: 1, heads: 1, kvHeads: 1, size: 24, queries: 21, past: 29, capacity: 52, window: 40, biased: true, sinks: true}.test("matrix/attention"),
	}, testCase.interpret)
}

// What all units share is dealt out among them. On NVIDIA's, up to 16 rows of halves would go to nvidia/matvec.
func TestMatrixTemplates(t *testing.T) {
	units, levels := unitsHere(t), tensor.Of(f32, []int{16}, 9, -8, 7, -6, 5, -4, 3, -2, 1, 0, -1, 2, -3, 4, -5, 6)
	withLevels := everyPlane("levels", 19, levels)
	withLevels.uses = "matrix/gemm"
	cases := []testCase{
		planeSet{bits: 4, extraBits: 2, block: 16, factors: true}.test("matrix/gemm", 17, 256, 1024),
		product{dtype: bf16, m: 33, n: 17, k: 40, residual: true}.test("matrix/gemm"),
		product{dtype: f16, m: 17, n: 20, k: 1064, residual: true}.test("matrix/gemm"),
		product{dtype: bf16, m: 17, n: 18, k: 64, bits: 8, block: 16, zeros: true}.test("matrix/gemm"),
		attention{dtype: bf16, batch: 1, heads: 1, kvHeads: 1, size: 136, queries: 18}.test("matrix/attention"),
		scaledProduct("matrix/int8", 4, 19, 22, 96),
		withLevels,
		planeSet{bits: 2, extraBits: 1, block: 16, minimums: true, factors: true}.test("matrix/gemm", 17, 21, 96),
		pagedStep{f16, 2, 1, 16, 40, true, [][2]int{{70, 1}, {21, 67}, {0, 2}}}.test("matrix/attention"),
		convolution{f16, 3, 20, 1, 9, 7, 2, 3}.test("matrix/gemm"),
		experts{product{dtype: f16, m: 40, n: 12, k: 64, bits: 4, block: 32, gated: true}, 3, 2}.test("matrix/gemm"),
		product{dtype: f16, m: 20, n: 9, k: 24, bits: 4, block: 4}.test("matrix/gemm"),
		scaledProduct("matrix/int8", 8, 12, 9, 1056),
		integerConvolution("matrix/int8"),
		wholeProduct("matrix/gemm", 19, 20, 64),
		product{dtype: f16, m: 250, n: 250, k: 64, bits: 4, block: 32}.test("matrix/gemm"),
	}
	for i, c := range cases {
		runCases(t, units[i%len(units):][:1], []testCase{c}, testCase.generic)
	}
}

func TestDotProducts(t *testing.T) {
	needsPortable(t)
	needs(t, "integer dot products", testDevice(t).Has(impl.KhronosDots))
	runCases(t, []profile{khronosDots}, []testCase{
		integerProduct{f32, tensor.Int8, tensor.Uint8, 70, 67, 1100}.test("dot/int8"),
		scaledProduct("dot/int8", 4, 35, 36, 160),
		wholeProduct("dot/int8", 19, 20, 64),
	}, testCase.interpret)
	runCases(t, []profile{rdna2}, []testCase{product{dtype: f16, m: 35, n: 21, k: 64, bits: 4, block: 32}.test("dot/gemm")}, testCase.interpret)
}

func TestAUnitWithAnotherLayoutFailsItsCheck(t *testing.T) {
	if !slices.Contains(unitsHere(t), intel8) {
		t.Skip("the layouts are changed in the stand-ins")
	}
	for _, c := range []struct {
		profile       profile
		find, replace string
	}{
		{ampereProfile, "8 * t + 4 + i % 4", "8 * t + i % 4"},
		{intel8, "shuffle(part, k)", "shuffle(part, 0)"},
		{intel16, "shuffle(part, 2 * k + 1)", "shuffle(part, 8 + k)"},
		{rdna3, "lane / 16 * 17 + 2 * i", "lane / 16 * 8 + i"},
		{rdna4, "lane / 16 * 8 + i", "lane / 16 + 2 * i"},
	} {
		t.Run(c.profile.name, func(t *testing.T) {
			dev := c.profile.device
			dev.StandIn, dev.IgnoreKernelLimits = true, true
			b := misbehave(t, standin.Settings{"find": c.find, "replace": c.replace}).open(t, dev, options.Options{})
			if verdict, err := selfcheck.Verify(&b.lab, "matrix/attention", "list"); err != nil || !strings.Contains(verdict, "result is wrong") {
				t.Errorf("the verdict is %q, %v", verdict, err)
			}
		})
	}
}
