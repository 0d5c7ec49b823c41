package clbackend

import (
	"cmp"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/interp"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// The tests run on ORT_CL_TEST_SUBGROUP_LIBRARY if it is given, since only that runtime can stand in for a GPU's warps.
func TestMain(m *testing.M) {
	if library := os.Getenv("ORT_CL_TEST_SUBGROUP_LIBRARY"); library != "" && os.Getenv("ORT_CL_LIBRARY") == "" {
		if err := os.Setenv("ORT_CL_LIBRARY", library); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

// A profile is a device to select kernels for. They run on whatever device there is.
type profile struct {
	name    string
	device  impl.Device
	overlay bool
}

var (
	cpuProfile   = profile{"cpu", impl.Device{CPU: true, ComputeUnits: 2, MaxWorkGroup: 256, LocalMem: 32 << 10}, false}
	gpuProfile   = profile{"gpu", impl.Device{ComputeUnits: 3, MaxWorkGroup: 256, LocalMem: 32 << 10, LocalMemIsReal: true, Subnormals: true}, false}
	phoneProfile = profile{"phone", impl.Device{ComputeUnits: 2, MaxWorkGroup: 64, LocalMem: 16 << 10}, false}
	// It has the local memory and the registers for the generic kernels' widest forms.
	desktopProfile = profile{"desktop", impl.Device{ComputeUnits: 8, MaxWorkGroup: 256, LocalMem: 48 << 10, LocalMemIsReal: true, Subnormals: true}, false}

	ampereProfile = profile{"ampere", impl.Device{ComputeUnits: 3, MaxWorkGroup: 1024, LocalMem: 48 << 10, LocalMemIsReal: true, ComputeCapability: 80}, true}
	hopperProfile = profile{"hopper", impl.Device{ComputeUnits: 3, MaxWorkGroup: 1024, LocalMem: 48 << 10, LocalMemIsReal: true, ComputeCapability: 90}, true}

	genericProfiles = []profile{cpuProfile, gpuProfile, phoneProfile}
	nvidiaProfiles  = []profile{ampereProfile, hopperProfile}
)

// instead gives the implementation that a profile has in the place of the one that a case names.
var instead = map[[2]string]string{
	{"ampere", "nvidia/gemm"}: "matrix/gemm", {"ampere", "nvidia/int8"}: "matrix/int8", {"ampere", "nvidia/attention"}: "matrix/attention",
	{"rdna2", "matrix/gemm"}: "dot/gemm",
}

func testDevice(t testing.TB) *cl.Device {
	devices, err := cl.Devices()
	if err != nil {
		t.Fatal(err)
	}
	chosen, err := cl.Choose(devices, "", -1)
	if err != nil {
		t.Fatal(err)
	}
	return chosen
}

// PoCL 7 has the extension too, but the stand-ins give wrong results there, or crash.
func standsInForWarps(d *cl.Device) bool {
	return d.Has("cl_intel_required_subgroup_size") && strings.HasPrefix(d.Platform, "Intel")
}

func succeed(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// open takes the options replay, storage, limits and cache_dir from the environment.
func (p profile) open(t testing.TB) *Backend {
	real := testDevice(t)
	if p.device.CPU && real.Type != "cpu" {
		t.Skip("a CPU's kernels need more private memory than a GPU gives")
	}
	opts, err := options.Parse(map[string]string{"cache_dir": os.Getenv("ORT_CL_CACHE_DIR")})
	succeed(t, err)
	dev, can := p.device, capabilitiesOf(real, opts.Limits)
	dev.MaxWorkGroup, dev.LocalMem = min(dev.MaxWorkGroup, can.MaxWorkGroup), min(dev.LocalMem, can.LocalMem)
	dev.MaxAlloc, dev.Tested, dev.AvoidCommandBuffers, dev.IgnoreKernelLimits = can.MaxAlloc, true, can.AvoidCommandBuffers, can.IgnoreKernelLimits
	if dev.ComputeCapability > 0 {
		native := real.ComputeCapability >= dev.ComputeCapability
		needs(t, "NVIDIA overlay", len(overlays) > 0 && opts.Limits == options.Limits{} && (native || standsInForWarps(real)))
		dev.StandIn, dev.IgnoreKernelLimits = !native, true
		if native {
			dev.ComputeUnits = real.ComputeUnits
		}
	}
	// An overlay's stand-ins serve where the device lacks what the profile has.
	if dev.Subgroups != "" && len(overlays) > 0 {
		dev.StandIn = can.Subgroups == "" || dev.FP16 && !can.FP16
		tally(t, "subgroups", !dev.StandIn)
		tally(t, "fp16", dev.FP16 && !dev.StandIn)
	}
	tally(t, "replay="+opts.Replay, opts.Replay != "command_buffer" || real.CommandBuffers != "")
	dev.NoPrivateCasts = dev.NoPrivateCasts && can.FP16
	if dev.Subgroups != "" {
		dev.Subgroups = cmp.Or(can.Subgroups, "CL1.2")
	}
	context, err := real.SharedContext()
	succeed(t, err)
	b, err := newBackend(context, withImagesOf(can, dev), opts)
	succeed(t, err)
	t.Cleanup(b.Close)
	if dev.ComputeCapability == hopperProfile.device.ComputeCapability && !b.capabilities.ProbePassed {
		t.Fatal("the probe failed")
	}
	return b
}

func withImagesOf(real, dev impl.Device) impl.Device {
	dev.ImageWidth, dev.ImageHeight, dev.ImageLength = real.ImageWidth, real.ImageHeight, real.ImageLength
	dev.ImageReads, dev.ImageWrites, dev.ImagesShareSlabs = real.ImageReads, real.ImageWrites, real.ImagesShareSlabs
	return dev
}

// A graph makes the seeded random tensors of a test case.
type graph struct {
	random *rand.Rand
	inputs []*tensor.Tensor
	// declared leaves the sizes that vary unknown.
	declared []onnx.ValueInfo
	// given, when the graph is built again for a device, holds the values of the inputs.
	given []ir.Value
}

// varying marks a size that kernels only learn at run time.
type varying int

func (g *graph) fill(t tensor.DType, shape []int, scale float64) *tensor.Tensor {
	result := tensor.New(t, shape...)
	if t == tensor.Uint8 {
		for i := range result.Data {
			result.Data[i] = byte(g.random.IntN(int(scale)))
		}
		return result
	}
	for i := range result.Len() {
		ir.Scalar{Float: g.random.NormFloat64() * scale}.Convert(tensor.Float64, t).Store(result, i)
	}
	return result
}

func (g *graph) constant(t tensor.DType, scale float64, shape ...int) ir.Value {
	return ir.Constant(g.fill(t, shape, scale))
}

func (g *graph) input(t tensor.DType, shape ...any) ir.Value {
	var sizes []int
	var dims []onnx.Dim
	for _, size := range shape {
		if n, varies := size.(varying); varies {
			sizes, dims = append(sizes, int(n)), append(dims, onnx.Dim{Size: -1, Name: "size"})
		} else {
			sizes, dims = append(sizes, size.(int)), append(dims, onnx.Dim{Size: size.(int)})
		}
	}
	return g.feed(g.fill(t, sizes, 1), dims...)
}

func (g *graph) feed(t *tensor.Tensor, dims ...onnx.Dim) ir.Value {
	g.inputs, g.declared = append(g.inputs, t), append(g.declared, onnx.ValueInfo{Type: onnx.Type{Shape: dims}})
	if g.given != nil {
		return g.given[len(g.inputs)-1]
	}
	return ir.Input(len(g.inputs)-1, t.Type, sym.ShapeOf(t.Shape))
}

type testCase struct {
	name string
	// uses names an implementation that must have run, or is empty.
	uses  string
	build func(*graph) []ir.Value
}

func (c testCase) trace(given []ir.Value) (*graph, []ir.Value) {
	g := &graph{random: rand.New(rand.NewPCG(1, 2)), given: given}
	return g, c.build(g)
}

func (c testCase) interpret(t *testing.T) []*tensor.Tensor {
	g, outputs := c.trace(nil)
	results := make([]*tensor.Tensor, len(outputs))
	for i, v := range outputs {
		var err error
		if results[i], err = interp.Evaluate(v, g.inputs...); err != nil {
			t.Fatal(err)
		}
	}
	return results
}

// run computes a case twice, to catch state that the first time leaves behind. A cache is appended to in place.
func (c testCase) run(t testing.TB, b device.Device) ([]*tensor.Tensor, session.Stats) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	s, err := session.New(&onnx.Model{Graph: &onnx.Graph{}}, b, options.Options{})
	check(err)
	defer s.Close()
	worker, err := s.NewWorker()
	check(err)
	defer worker.Release()

	g, plain := c.trace(nil)
	inputs, outputs := make([]*device.Value, len(g.inputs)), make([]session.Output, len(plain))
	for i, input := range g.inputs {
		inputs[i], err = s.Upload(input)
		check(err)
		defer inputs[i].Release()
	}
	for i, v := range plain {
		outputs[i].OnDevice = true
		if v.Op.Name() == "CacheAppend" {
			outputs[i].Into = inputs[v.Operands[ir.CachePast].Op.(ir.InputOp).Index]
		}
	}
	program := session.NewProgram(g.declared, func(_ *session.Trace, given []ir.Value) ([]ir.Value, error) {
		_, values := c.trace(given)
		return values, nil
	})
	var results []*tensor.Tensor
	for pass := range 2 {
		check(worker.Run(program, inputs, outputs))
		check(worker.Finish())
		worker.EndRun()
		for i, output := range outputs {
			result, err := s.Download(output.Into)
			check(err)
			if pass == 0 {
				results = append(results, result)
				defer output.Into.Release()
			} else if !slices.Equal(result.Data, results[i].Data) {
				t.Errorf("output %d differs between two runs", i)
			}
		}
	}
	return results, s.Stats()
}

// check compares a case's results with the interpreter's.
func (c testCase) check(t *testing.T, b *Backend) session.Stats {
	got, stats := c.run(t, b)
	for i, want := range c.interpret(t) {
		compare(t, i, got[i], want)
	}
	return stats
}

// runCases compares each profile's results with a reference. The error is relative to its largest magnitude.
func runCases(t *testing.T, profiles []profile, cases []testCase, reference func(testCase, *testing.T) []*tensor.Tensor) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			want := reference(c, t)
			for _, p := range profiles {
				t.Run(p.name, func(t *testing.T) {
					got, stats := c.run(t, p.open(t))
					uses := cmp.Or(instead[[2]string{p.name, c.uses}], c.uses)
					if uses != "" && stats.Implementations[uses] == 0 && p.overlay == !strings.HasPrefix(uses, "generic/") {
						t.Errorf("ran %v, want %s", stats.Implementations, uses)
					}
					for i := range want {
						compare(t, i, got[i], want[i])
					}
				})
			}
		})
	}
}

func compare(t *testing.T, output int, got, want *tensor.Tensor) {
	if got.Type != want.Type || !slices.Equal(got.Shape, want.Shape) {
		t.Fatalf("output %d is %v %v, want %v %v", output, got.Type, got.Shape, want.Type, want.Shape)
	}
	// bfloat16 has three bits fewer than float16.
	bound, tolerance := 0.0, map[tensor.DType]float64{f32: 1e-5, f16: 2e-3, bf16: 8 * 2e-3}[want.Type]
	for i := range want.Len() {
		if x := math.Abs(want.Float(i)); x <= math.MaxFloat64 {
			bound = max(bound, x*tolerance)
		}
	}
	for i := range want.Len() {
		if x, y := got.Float(i), want.Float(i); x != y && !(math.Abs(x-y) <= bound) && !(math.IsNaN(x) && math.IsNaN(y)) {
			t.Fatalf("element %d of output %d %v is %g, want %g within %g", i, output, want.Shape, x, y, bound)
		}
	}
}
