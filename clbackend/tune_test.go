package clbackend

import (
	"slices"
	"strings"
	"testing"

	"github.com/ort-cl/ort_cl/clbackend/dispatch"
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/internal/standin"
)

const variantTemplate = `
INLINE void run(WITH_ARGS, int group, local Shared *shared) {
  volatile float sum;
  for (int repeat = 0; repeat < REPEATS; repeat++) {
    sum = 0;
    for (int k = 0; k < K; k++) sum += load_a(ARGS, 0, group / N, k) * load_b(ARGS, 0, group % N, k);
  }
  STORE(0, group / N, group % N, sum * GAIN, 0);
}`

// The built-in variant is slower than the rest by far more than any noise. Of those, only the last is usable.
var variants = impl.ForMatMul("test/product", func(p impl.MatMul, dev impl.Device) (impl.Plan, error) {
	k := emit.New(1, p.M.Mul(p.N), variantTemplate)
	k.Define([]emit.Macros{
		{"REPEATS": 20000, "GAIN": "1"}, {"REPEATS": 1, "GAIN": "1.01f"}, {"REPEATS": 1, "GAIN": "no_such_name"}, {"REPEATS": 100, "GAIN": "1"},
	}[dev.Variant%4])
	p.Describe(k, 1)
	k.Load("load_a", p.A, 1)
	k.Load("load_b", p.B, 1)
	return impl.Plan{k}, nil
})

func TestTuningKeepsTheFastestKernelThatIsRight(t *testing.T) {
	dir, c := t.TempDir(), product{dtype: f32, m: 3, n: 10, k: 40, residual: true}.test("")
	// Each device is new, so it knows only what the folder holds.
	for _, step := range []struct {
		driver          string
		level, searches int
		repeats         string
	}{{"1.0", 0, 0, "20000"}, {"1.0", 1, 1, "100"}, {"1.0", 0, 0, "100"}, {"1.0", 1, 0, "100"}, {"1.0", 2, 1, "100"}, {"1.1", 0, 0, "20000"}} {
		t.Run(step.driver, func(t *testing.T) {
			b := misbehave(t, standin.Settings{"driver": step.driver}).open(t, cpuProfile.device, options.Options{CacheDir: dir, AutoTune: step.level})
			b.capabilities.Tested = true
			b.list = dispatch.NewList(&b.capabilities, []dispatch.Candidate{{Implementation: variants}, b.list.Named("generic/map"), b.list.Named("generic/reduce")})
			b.lab.List = b.list
			logged := warnings(t, func() {
				if stats := c.check(t, b); stats.Tuned != step.searches || stats.ToTune != step.searches {
					t.Errorf("level %d made %d searches of %d, want %d", step.level, stats.Tuned, stats.ToTune, step.searches)
				}
			})
			if len(logged) != step.searches || len(logged) > 0 && !strings.Contains(logged[0], "passes over variant 1") {
				t.Errorf("logged %q, want a warning of the wrong variant for each search", logged)
			}
			if !slices.ContainsFunc(b.builder.Sources(), func(source string) bool { return strings.Contains(source, "REPEATS "+step.repeats+"\n") }) {
				t.Errorf("the variant with %s repeats didn't run", step.repeats)
			}
			const released = "test/product float32 1x4x10x40 {1 false 0 0} loads=1"
			if step.level > 0 && b.findings.Get(program.Tuning, released) == "" {
				t.Errorf("the result isn't under %q, so those that earlier releases saved wouldn't be found", released)
			}
		})
	}
}

func TestTuningTheRealKernels(t *testing.T) {
	b := gpuNamed("amd").open(t)
	b.tuner.Level, b.tuner.Findings = 1, program.FindingsOf(b.context.Device, t.TempDir())
	var stats session.Stats
	if logged := warnings(t, func() { stats = convolution{f16, 8, 12, 1, 5, 3, 1, 1}.test("").check(t, b) }); len(logged) > 0 || stats.Tuned != 1 {
		t.Errorf("made %d searches, and logged %q", stats.Tuned, logged)
	}
}
