package clbackend

import (
	"strings"
	"testing"

	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/clbackend/selfcheck"
	"github.com/ort-cl/ort_cl/clbackend/tune"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/standin"
)

// kept makes a value a tensor between two launches.
func kept(x ir.Value) ir.Value {
	return x.Mul(0.5).WithOp(ir.MapOp{Stored: true})
}

// threeImages reads three images in one launch.
var threeImages = one("three images", "", func(g *graph) ir.Value {
	x := g.input(f32, varying(70), 36)
	return kept(x.Add(1)).Mul(kept(x.Flip(0))).Add(kept(x.Apply(ir.Tanh)).Flip(1))
})

// inside keeps a product's operand and result between launches.
func inside(p product) testCase {
	return one(p.test("").name, "", func(g *graph) ir.Value {
		return kept(p.apply(g, kept(g.input(p.dtype, varying(p.m), p.k)))).Flip(0)
	})
}

func (p profile) withImages(t *testing.T, change func(*impl.Device)) *Backend {
	b := p.open(t)
	needs(t, "images", b.capabilities.ImageWidth > 0)
	change(&b.capabilities)
	b.setImages(true, b.capabilities.ImagesShareSlabs, false)
	return b
}

func TestImages(t *testing.T) {
	asIs, pooled := func(*impl.Device) {}, func(d *impl.Device) { d.ImagesShareSlabs, d.ImageWidth = false, 8 }
	for _, c := range []struct {
		testCase
		profile
		change func(*impl.Device)
		// images counts the weights and activations that can be.
		images int
	}{
		{threeImages, cpuProfile, asIs, 3},
		{threeImages, gpuProfile, pooled, 3},
		{threeImages, phoneProfile, func(d *impl.Device) { d.ImageReads = 2 }, 2},
		{threeImages, phoneProfile, func(d *impl.Device) { pooled(d); d.ImageHeight = 78 }, 0},
		{threeImages, phoneProfile, func(d *impl.Device) { d.ImageWidth, d.ImageHeight = 256, 3 }, 3},
		{inside(product{dtype: f32, m: 37, n: 36, k: 28, residual: true}), gpuProfile, asIs, 4},
		{inside(product{dtype: f32, m: 37, n: 36, k: 28}), cpuProfile, func(d *impl.Device) { d.ImageLength = 251 }, 2},
		{inside(product{dtype: f32, m: 1, n: 48, k: 16}), cpuProfile, pooled, 2},
		{inside(product{dtype: f32, m: 33, n: 24, k: 8}), cpuProfile, asIs, 3},
		{inside(product{dtype: f32, m: 6, n: 7, k: 12}), cpuProfile, asIs, 2},
		{inside(product{dtype: f32, m: 9, n: 12, k: 64, bits: 4, block: 32, zeros: true, gated: true}), phoneProfile, pooled, 3},
		{inside(product{dtype: f16, m: 2, n: 12, k: 64, bits: 4, block: 32}), gpuNamed("mali"), asIs, 2},
		{inside(product{dtype: f16, m: 19, n: 20, k: 24, gated: true}), gpuNamed("mali"), asIs, 3},
		{inside(product{dtype: f16, m: 19, n: 20, k: 24}), gpuNamed("mali"), pooled, 3},
		{convolution{f32, 3, 12, 1, 9, 5, 2, 2}.test(""), phoneProfile, asIs, 4},
		{convolution{f32, 8, 8, 8, 9, 7, 1, 3}.test(""), phoneProfile, pooled, 4},
	} {
		t.Run(c.testCase.name+" on "+c.profile.name, func(t *testing.T) {
			t.Parallel()
			if stats := c.check(t, c.withImages(t, c.change)); stats.ImageTensors != c.images && len(overlays) > 0 {
				t.Errorf("%v made %d tensors images, want %d", stats.Implementations, stats.ImageTensors, c.images)
			}
		})
	}
}

func TestAnImageOfAFloat16ModelHoldsWhatABufferWould(t *testing.T) {
	c := one("", "", func(g *graph) ir.Value {
		beyondRange := kept(g.input(f16, 16, 256).Mul(1000).Mul(1000))
		return ir.MatMul(beyondRange, g.constant(f16, 0.1, 4, 256)).Div(1000).Div(1000)
	})
	if c.check(t, gpuNamed("mali").withImages(t, func(*impl.Device) {})).ImageBytes == 0 {
		t.Error("nothing was an image")
	}
}

// openWithImages gives each launch's operands images of their own.
func (m misbehaving) openWithImages(t *testing.T, opts options.Options) *Backend {
	dev := withImagesOf(capabilitiesOf(m.device, opts.Limits), cpuProfile.device)
	dev.ImagesShareSlabs = false
	return m.open(t, dev, opts)
}

func TestBindlessImages(t *testing.T) {
	for _, c := range []struct {
		driver         string
		asked, granted bool
		says           string
	}{
		{"works", true, true, ""},
		{"refuses", true, false, "CL_INVALID_PROPERTY"},
		{"no_handle", true, false, "handle 0"},
		{"works", false, false, ""},
	} {
		t.Run(c.driver, func(t *testing.T) {
			m := misbehave(t, standin.Settings{"bindless": c.driver})
			var b *Backend
			logged := warnings(t, func() { b = m.openWithImages(t, options.Options{Storage: "image", Bindless: c.asked}) })
			if (len(logged) == 1) != (c.says != "") || !strings.Contains(strings.Join(logged, ""), c.says) {
				t.Errorf("logged %q, want %q", logged, c.says)
			}
			m.Set(t, nil)
			stats := threeImages.check(t, b)
			made := map[bool]int{true: m.Count("clCreateImageWithPropertiesINTEL"), false: m.Count("clCreateImage")}
			if made[c.granted] != 3 || made[!c.granted] != 0 || stats.ImageTensors != 3 || stats.Launches != 4 {
				t.Errorf("two runs of %d launches made %d bindless images and %d ordinary ones", stats.Launches, made[true], made[false])
			}
		})
	}
}

func TestImagesThatReadWronglyAreNotUsed(t *testing.T) {
	m := misbehave(t, standin.Settings{"find": "pixel >> shift", "replace": "0", "driver": "0.1"})
	dev := withImagesOf(capabilitiesOf(m.device, options.Limits{}), cpuProfile.device)
	dev.PrefersImages = true
	logged := warnings(t, func() {
		if stats := threeImages.check(t, m.open(t, dev, options.Options{Storage: "auto"})); stats.ImageTensors != 0 {
			t.Errorf("%d tensors are images", stats.ImageTensors)
		}
	})
	if len(logged) == 0 || !strings.Contains(logged[len(logged)-1], "tensors stay in buffers") {
		t.Errorf("logged %q", logged)
	}
	dev.MaxAlloc = m.device.MaxAlloc
	for says, dev := range map[string]impl.Device{"images don't work": dev, "needs images": cpuProfile.device} {
		context, err := m.device.NewContext()
		succeed(t, err)
		if _, err := newBackend(context, dev, options.Options{Storage: "image"}); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("storage=image gave %v, want %q", err, says)
		}
	}
}

func TestAutomaticStorage(t *testing.T) {
	for name, want := range map[string]bool{"mali": true, "adreno": false, "arc": false, "amd": false} {
		d := *gpus[name]
		d.Type, d.Images, d.ImageWidth = "gpu", true, 4096
		if capabilitiesOf(&d, options.Limits{}).PrefersImages != want {
			t.Errorf("%s prefers images: %v", name, !want)
		}
	}
	m := misbehave(t, standin.Settings{"driver": "0.1"})
	if m.openWithImages(t, options.Options{Storage: "auto"}).capabilities.UseImages || m.Count("clBuildProgram")+m.Count("clCreateImage") > 0 {
		t.Error("a CPU has tried images unasked")
	}
	b := m.openWithImages(t, options.Options{Storage: "auto", AutoTune: 1})
	if raced := b.findings.Get(program.Speeds, tune.ImagesKey); raced == "" || (raced == "true") != b.capabilities.UseImages || m.Count("clCreateImage") == 0 {
		t.Errorf("the race gave %q, and images are used: %v", raced, b.capabilities.UseImages)
	}
	b.findings.Set(program.Speeds, tune.ImagesKey, "true")
	for storage, want := range map[string]int{"auto": 3, "buffer": 0} {
		if got := threeImages.check(t, m.openWithImages(t, options.Options{Storage: storage})).ImageTensors; got != want {
			t.Errorf("once images have won, storage=%s makes %d of them, want %d", storage, got, want)
		}
	}
}

func TestImagesCountAgainstTheMemoryLimit(t *testing.T) {
	b := cpuProfile.withImages(t, func(*impl.Device) {})
	b.allocator.Limit = 1 << 20
	image, err := b.AllocImage(600 << 10)
	succeed(t, err)
	if _, err := b.AllocImage(600 << 10); status.CodeOf(err) != status.OutOfMemory {
		t.Errorf("got %v", err)
	}
	image.Release()
	if b.Counters().Bytes != 0 || b.Counters().ImageBytes != 0 {
		t.Errorf("%+v are left", b.Counters())
	}
}

// A kernel that failed to build would give way to another, and the results would still be right.
func TestEveryImplementationTakesImages(t *testing.T) {
	for _, p := range []profile{cpuProfile, gpuProfile, gpuNamed("mali"), ampereProfile, hopperProfile} {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			b := p.withImages(t, func(*impl.Device) {})
			for _, c := range b.list.All() {
				if p.device.Subgroups == "" && !p.overlay || !strings.HasPrefix(c.Name, "generic/") {
					if verdict, err := selfcheck.Verify(&b.lab, c.Name, "list"); verdict != selfcheck.Passed {
						t.Errorf("%s: %s, %v", c.Name, verdict, err)
					}
				}
			}
		})
	}
}

// Intel's CPU compiler inverts a later kernel's early return once a program has one that a single work-item passes.
func TestAKernelOfOneWorkItemLeavesOthersAlone(t *testing.T) {
	for name, first := range map[string]func(*graph) ir.Value{
		"element": func(g *graph) ir.Value { return g.input(f32, 1).Mul(2) },
		"pixel":   func(g *graph) ir.Value { return g.input(f32, 4).Mul(2) },
		"product": func(g *graph) ir.Value { return ir.MatMul(g.input(f32, 2, 1, 8), g.input(f32, 2, 4, 8)) },
		"sum":     func(g *graph) ir.Value { return g.input(f32, 40).Reduce(ir.Add, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			testCase{name, "", func(g *graph) []ir.Value {
				return []ir.Value{first(g), ir.MatMul(g.input(f32, 3, 192), g.constant(f32, 1, 64, 192))}
			}}.check(t, cpuProfile.withImages(t, func(*impl.Device) {}))
		})
	}
}
