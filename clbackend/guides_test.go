package clbackend

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/ort-cl/ort_cl/clbackend/dispatch"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/clbackend/selfcheck"
	"github.com/ort-cl/ort_cl/clbackend/tune"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
	"github.com/ort-cl/ort_cl/internal/standin"
)

// These tests are of what the specification and the vendors' guides allow a driver to do.

// named gives the GPU profile the workarounds of a device whose driver reports that name.
func (m misbehaving) named(t *testing.T) *Backend {
	dev := gpuProfile.device
	dev.Workarounds = capabilitiesOf(m.device, options.Limits{}).Workarounds
	dev.NoPrivateCasts = false
	return m.open(t, dev, options.Options{})
}

func TestPhonesGetShortLaunches(t *testing.T) {
	for _, name := range []string{"Mali-G78 r1p1", "QUALCOMM Adreno(TM) 750"} {
		t.Run(name, func(t *testing.T) {
			m := misbehave(t, standin.Settings{"name": name})
			one("long", "", func(g *graph) ir.Value { return g.input(f32, 2<<16+1).Mul(2) }).check(t, m.named(t))
			if got := m.Count("clEnqueueNDRangeKernel"); got != 1+2*3 {
				t.Errorf("made %d launches, want one to try the kernel, and three pieces in each of two runs", got)
			}
		})
	}
}

func TestAKernelThatIsRefusedGivesWay(t *testing.T) {
	c := product{dtype: f32, m: 37, n: 35, k: 29}.test("")
	b := misbehave(t, standin.Settings{"name": "Mali-G78 r1p1", "registers": "32"}).named(t)
	logged := warnings(t, func() {
		if ran := c.check(t, b).Implementations; ran["generic/gemm"] != 0 {
			t.Errorf("ran %v, but no tile has so few work-items", ran)
		}
	})
	if b.context.Lost() != nil || !strings.Contains(strings.Join(logged, ""), "generic/gemm is replaced") {
		t.Errorf("logged %q, and lost the device to %v", logged, b.context.Lost())
	}
}

func TestTheLastResortIsChecked(t *testing.T) {
	for name, c := range map[string]struct {
		sample        int
		find, replace string
	}{"generic/map": {0, "tanh(", "sinh("}, "generic/reduce": {1, "barrier(CLK_LOCAL_MEM_FENCE);", "return;"}} {
		t.Run(name, func(t *testing.T) {
			b := misbehave(t, standin.Settings{"find": c.find, "replace": c.replace, "driver": "0.1"}).open(t, gpuProfile.device, options.Options{})
			_, err := device.Reselecting(func() (*plan.Plan, error) {
				return plan.Compile(t.Context(), b, []ir.Value{selfcheck.Samples()[c.sample].Value}, new(plan.Checks))
			})
			if status.CodeOf(err) != status.DeviceError || !strings.Contains(err.Error(), name) || !strings.Contains(err.Error(), "result is wrong") {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestImagesMustWorkBesideBuffersInOneSlab(t *testing.T) {
	for refused, want := range map[string][2]bool{"": {true, true}, "2d": {true, false}, "any": {false, false}} {
		t.Run(refused, func(t *testing.T) {
			m := misbehave(t, standin.Settings{"aliasing": refused, "driver": "0.1"})
			dev := withImagesOf(capabilitiesOf(m.device, options.Limits{}), gpuProfile.device)
			dev.PrefersImages = true
			if !dev.ImagesShareSlabs {
				t.Skip("this runtime has no 2-D images over buffers")
			}
			warnings(t, func() { dev = m.open(t, dev, options.Options{}).capabilities })
			if got := [2]bool{dev.UseImages, dev.ImagesShareSlabs}; got != want {
				t.Errorf("images are used, and share slabs: %v, want %v", got, want)
			}
		})
	}
}

func TestArgumentsFitWhatIsPromised(t *testing.T) {
	// Each group may move into its reader, and the readers may be the product's epilogue.
	crowd := one("crowd", "", func(g *graph) ir.Value {
		group := func() ir.Value {
			sum := g.input(f32, 2, 8)
			for range 11 {
				sum = sum.Add(g.input(f32, 2, 8))
			}
			return sum
		}
		y := ir.MatMul(group(), g.input(f32, 8, 8))
		for range 6 {
			y = y.Add(group()).Apply(ir.Max, math.Inf(-1))
		}
		return y
	})
	crowd.check(t, misbehave(t, standin.Settings{"argument_bytes": "1024"}).open(t, cpuProfile.device, options.Options{}))
}

func TestAnOverlayMustBeatTheGenericKernels(t *testing.T) {
	needs(t, "overlays", len(overlays) > 0 && testDevice(t).Subgroups != "")
	const name = "subgroup/norm"
	for _, c := range []struct {
		verdict, overlays string
		used              []bool
	}{{tune.Faster, "auto", []bool{true}}, {tune.Slower, "auto", []bool{false}}, {tune.Slower, "all", []bool{true}}, {"", "auto", []bool{false, true}}} {
		t.Run(c.verdict+c.overlays, func(t *testing.T) {
			m := misbehave(t, standin.Settings{"driver": "0.1"})
			dev := impl.Device{ComputeUnits: 2, MaxWorkGroup: 256, LocalMem: 32 << 10, LocalMemIsReal: true, Subgroups: m.device.Subgroups}
			b := m.open(t, dev, options.Options{Overlays: c.overlays})
			b.findings.Set(program.Speeds, b.verdictKey(name), c.verdict)
			used, kept := normCase.check(t, b).Implementations[name] > 0, b.findings.Get(program.Speeds, b.verdictKey(name))
			if !slices.Contains(c.used, used) || kept == "" || c.overlays == "auto" && used != (kept == tune.Faster) {
				t.Errorf("it was used: %v, and the verdict is %q", used, kept)
			}
		})
	}
}

func TestIntegerProductsKeepAKernelThatLostItsRace(t *testing.T) {
	needs(t, "overlays", len(overlays) > 0)
	dev := gpuProfile.device
	dev.IntegerDots, dev.ArgumentBytes = impl.KhronosDots, 1024
	for _, result := range []tensor.DType{tensor.Int32, tensor.Float32} {
		widened := func(slot, rows int) ir.Value { return ir.Input(slot, tensor.Int8, sym.ShapeOf(rows, 128)).Cast(result) }
		y, list := ir.MatMul(widened(0, 64), widened(1, 96)).Base(), dispatch.NewList(&dev, dispatch.CandidatesFor(overlays, dev, "auto"))
		for _, lost := range []bool{false, true} {
			if lost {
				list.Reserve("dot/int8")
			}
			launches, err := list.Select(y, ir.UsesOf([]ir.Value{y}))
			succeed(t, err)
			if name := launches[0].Name(); (name == "dot/int8") != (!lost || result == tensor.Int32) {
				t.Errorf("%v, lost its race: %v: got %s", result, lost, name)
			}
		}
	}
}
