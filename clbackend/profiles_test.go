package clbackend

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/generic"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/selfcheck"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

const gib = 1 << 30

// These are typical of what each family reports. None was read from hardware.
var gpus = map[string]*cl.Device{
	"mali": {
		Vendor: "ARM", Name: "Mali-G78 r1p1", Version: "OpenCL 3.0 v1.r38p1", Platform: "ARM Platform", Extensions: []string{"cl_khr_fp16"},
		ComputeUnits: 20, MaxWorkGroup: 512, LocalMem: 32 << 10, MaxAlloc: 2 * gib, Subgroups: "CL3.0",
	},
	"adreno": {
		Vendor: "QUALCOMM", Name: "QUALCOMM Adreno(TM)", Version: "OpenCL 2.0 Adreno(TM) 540", Platform: "QUALCOMM Snapdragon(TM)",
		Extensions:   []string{"cl_khr_fp16"},
		ComputeUnits: 4, MaxWorkGroup: 1024, LocalMem: 32 << 10, LocalMemIsReal: true, MaxAlloc: 2 * gib, Subgroups: "CL2.0",
	},
	"arc": {
		Vendor: "Intel(R) Corporation", Name: "Intel(R) Arc(TM) A770 Graphics", Version: "OpenCL 3.0 NEO", Extensions: []string{"cl_khr_fp16"},
		ComputeUnits: 512, MaxWorkGroup: 1024, LocalMem: 64 << 10, LocalMemIsReal: true, MaxAlloc: 15 * gib, Subgroups: "CL1.2",
	},
	"amd": {
		Vendor: "Advanced Micro Devices, Inc.", Name: "gfx1100", Version: "OpenCL 2.0", Extensions: []string{"cl_khr_fp16", "cl_khr_fp64"},
		ComputeUnits: 48, MaxWorkGroup: 256, LocalMem: 64 << 10, LocalMemIsReal: true, MaxAlloc: 20 * gib, Subgroups: "CL2.0",
	},
	"apple": {
		Vendor: "Apple", Name: "Apple M2", Version: "OpenCL 1.2", Platform: "Apple",
		ComputeUnits: 10, MaxWorkGroup: 256, LocalMem: 32 << 10, LocalMemIsReal: true, MaxAlloc: 2 * gib,
	},
}

func gpuNamed(name string) profile {
	d := *gpus[name]
	d.Type = "gpu"
	return profile{name, capabilitiesOf(&d, options.Limits{}), false}
}

func TestQuirksFindTheirDevices(t *testing.T) {
	type effects struct {
		impl.Workarounds
		maxAlloc int
		fp64     bool
	}
	for name, want := range map[string]effects{
		"mali":   {impl.Workarounds{FlushEvery: 24, LongestLaunch: 1 << 16, TryLaunches: true}, 2 * gib, false},
		"adreno": {impl.Workarounds{FlushEvery: 16, LongestLaunch: 1 << 16, TryLaunches: true, NoRequiredSize: true, NoPrivateCasts: true}, gib, false},
		"arc":    {impl.Workarounds{LongestLaunch: 1 << 20}, 4*gib - 1<<20, false},
		"amd":    {impl.Workarounds{}, 20 * gib, true},
		"apple":  {impl.Workarounds{}, 2 * gib, false},
	} {
		if dev := gpuNamed(name).device; (effects{dev.Workarounds, dev.MaxAlloc, dev.FP64}) != want || dev.Tested {
			t.Errorf("%s is %+v, want %+v and untested", name, dev, want)
		}
	}
	for _, q := range impl.Quirks {
		if q.Symptom == "" || q.Remedy == "" || q.Source == "" {
			t.Errorf("%+v is incomplete", q)
		}
	}
	var onWindows impl.Device
	for _, q := range impl.QuirksOf("gpu AMD; gfx1100; OpenCL 2.0; AMD Accelerated Parallel Processing; 3600; windows") {
		if q.Apply != nil {
			q.Apply(&onWindows)
		}
	}
	if onWindows.LongestLaunch == 0 {
		t.Error("Windows would reset the GPU during a long launch")
	}
	h100 := cl.Device{Type: "gpu", Vendor: "NVIDIA Corporation", Name: "NVIDIA H100 80GB HBM3", Platform: "NVIDIA CUDA"}
	other := h100
	other.Name = "NVIDIA GeForce RTX 4090"
	if !impl.Tested(identityOf(&h100)) || impl.Tested(identityOf(&other)) {
		t.Error("of NVIDIA's GPUs, only those that the tests run on may skip their checks")
	}
}

// families has a value for every kind of kernel, at sizes that Oclgrind can run.
var families = testCase{"families", "", func(g *graph) []ir.Value {
	return slices.Concat(
		product{dtype: f16, m: 1, n: 18, k: 96, bits: 4, block: 32, norm: true, gated: true}.test("").build(g),
		product{dtype: f16, m: 35, n: 21, k: 24, residual: true}.test("").build(g),
		attention{dtype: f16, batch: 1, heads: 2, kvHeads: 1, size: 8, queries: 1, past: 66, capacity: 70}.test("").build(g),
		[]ir.Value{
			g.input(f32, varying(9), 36).Norm(ir.NormOp{Epsilon: 1e-5, Center: true}),
			g.input(f32, 3, varying(37)).Softmax(),
			g.input(f32, varying(3), 70).Reduce(ir.Add, 1),
			g.input(f16, varying(5), 8).Apply(ir.Tanh),
		})
}}

func TestWhatEachGPUSelects(t *testing.T) {
	const common = "generic/map generic/reduce "
	const subgroups, none = " subgroup/attention subgroup/matvec subgroup/norm subgroup/softmax", " generic/attention generic/dot generic/norm generic/softmax"
	for name, want := range map[string]struct{ withOverlays, without string }{
		"mali":   {"half/gemm" + subgroups, "generic/attention generic/direct generic/norm generic/softmax"},
		"adreno": {"generic/gemm" + subgroups, "generic/gemm" + none},
		"arc":    {"generic/gemm" + subgroups, "generic/gemm" + none},
		"amd":    {"generic/gemm" + subgroups, "generic/gemm" + none},
		"apple":  {"generic/gemm" + none, "generic/gemm" + none},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if len(overlays) == 0 {
				want.withOverlays = want.without
			}
			ran := slices.Sorted(maps.Keys(families.check(t, gpuNamed(name).open(t)).Implementations))
			if !slices.Equal(ran, slices.Sorted(strings.FieldsSeq(common+want.withOverlays))) {
				t.Errorf("ran %v, want %s%s", ran, common, want.withOverlays)
			}
		})
	}
}

// TestEveryFamily is the self-test, as several kinds of device would run it.
func TestEveryFamily(t *testing.T) {
	unchecked := map[string]bool{}
	for _, implementation := range generic.Implementations {
		unchecked[implementation.Name] = true
	}
	tiny := profile{"tiny", capabilitiesOf(&cl.Device{ComputeUnits: 1, MaxWorkGroup: 12, LocalMem: 1 << 10}, options.Limits{}), false}
	for _, p := range []profile{gpuNamed("adreno"), tiny, cpuProfile} {
		b := p.open(t)
		for _, c := range b.list.All() {
			unchecked[c.Name] = unchecked[c.Name] || !strings.HasPrefix(c.Name, "generic/")
		}
		for _, check := range b.selfTest() {
			unchecked[check.Name] = false
			if check.Problem != "" {
				t.Errorf("%s: %s: %s", p.name, check.Name, check.Problem)
			}
		}
	}
	for name, missed := range unchecked {
		if missed {
			t.Errorf("%s accepts no sample, so nothing would check it at its first use", name)
		}
	}
}

func TestNVIDIASelfTest(t *testing.T) {
	b := hopperProfile.open(t)
	for _, implementation := range overlays[0].Implementations {
		accepted, _ := selfcheck.SamplesFor(b.list, implementation.Name)
		if verdict, err := selfcheck.Verify(&b.lab, implementation.Name, "list"); verdict != selfcheck.Passed || len(accepted) == 0 {
			t.Errorf("%s, on %d samples: %s, %v", implementation.Name, len(accepted), verdict, err)
		}
	}
}

func TestSubgroupOverlay(t *testing.T) {
	needs(t, "overlays", len(overlays) > 0)
	runCases(t, []profile{{"subgroups", gpuNamed("amd").device, true}}, []testCase{
		product{dtype: f32, m: 1, n: 77, k: 515, norm: true, residual: true}.test("subgroup/matvec"),
		product{dtype: f16, m: 3, n: 21, k: 64, norm: true, gated: true}.test("subgroup/matvec"),
		product{dtype: f32, m: 2, n: 33, k: 1064, bits: 4, block: 64, zeros: true}.test("subgroup/matvec"),
		one("batched", "subgroup/matvec", func(g *graph) ir.Value {
			return ir.MatMul(g.input(f32, 3, 2, varying(7)), g.input(f32, 3, varying(34), varying(7)))
		}),
		attention{dtype: f32, batch: 2, heads: 6, kvHeads: 1, size: 72, queries: 1, past: 600, capacity: 610, biased: true, sinks: true}.test("subgroup/attention"),
		pagedStep{f16, 4, 2, 6, 40, false, [][2]int{{0, 1}, {62, 5}, {17, 1}}}.test("subgroup/attention"),
		one("layer norm", "subgroup/norm", func(g *graph) ir.Value {
			return g.input(f32, varying(17), 520).Add(100).Norm(ir.NormOp{Epsilon: 1e-5, Center: true}).Cast(f16)
		}),
		one("softmax", "subgroup/softmax", func(g *graph) ir.Value { return g.input(f32, varying(9), varying(3)).Mul(30).Softmax() }),
	}, testCase.interpret)
}

func TestHalfOverlay(t *testing.T) {
	needs(t, "overlays", len(overlays) > 0)
	// The products overflow or vanish in float16, and the results don't.
	scaled := func(name string, a, b float64) testCase {
		return one(name, "half/gemm", func(g *graph) ir.Value {
			return ir.MatMul(g.input(f16, varying(9), 16).Mul(a), g.constant(f16, b, 5, 16)).Mul(1 / (a * b))
		})
	}
	runCases(t, []profile{{"half", gpuNamed("mali").device, true}}, []testCase{
		product{dtype: f16, m: 37, n: 35, k: 522, residual: true}.test("half/gemm"),
		product{dtype: f16, m: 10, n: 34, k: 64, bits: 4, block: 32, zeros: true, gated: true}.test("half/gemm"),
		convolution{f16, 8, 5, 1, 4, 3, 1, 1}.test("half/gemm"),
		scaled("large", 512, 512),
		scaled("small", 1.0/1024, 1.0/4096),
	}, testCase.interpret)
}

func TestDoubles(t *testing.T) {
	c := one("sums", "", func(g *graph) ir.Value { return g.input(tensor.Float64, varying(3), 2).Reduce(ir.Max, 1).Mul(3) })
	_, outputs := c.trace(nil)
	if _, err := plan.Compile(t.Context(), cpuProfile.open(t), outputs, new(plan.Checks)); status.CodeOf(err) != status.NotImplemented || !strings.Contains(err.Error(), "cl_khr_fp64") {
		t.Errorf("without fp64, got %v", err)
	}
	needs(t, "fp64", testDevice(t).Has("cl_khr_fp64"))
	with := cpuProfile
	with.device.FP64 = true
	c.check(t, with.open(t))
}
