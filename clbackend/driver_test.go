package clbackend

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/clbackend/selfcheck"
	"github.com/ort-cl/ort_cl/clbackend/tune"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/standin"
)

// A misbehaving device is the test device behind the stand-in driver. Each is new to the process.
type misbehaving struct {
	*standin.Driver
	device *cl.Device
}

func misbehave(t *testing.T, settings standin.Settings) misbehaving {
	needs(t, "stand-in driver", testDevice(t).Type == "cpu")
	driver := standin.Open(t, settings)
	devices, err := cl.DevicesOf(driver.Path)
	succeed(t, err)
	return misbehaving{driver, devices[0]}
}

func (m misbehaving) open(t *testing.T, capabilities impl.Device, opts options.Options) *Backend {
	context, err := m.device.NewContext()
	succeed(t, err)
	capabilities.MaxAlloc, capabilities.Tested = m.device.MaxAlloc, impl.Tested(identityOf(m.device))
	b, err := newBackend(context, capabilities, opts)
	succeed(t, err)
	t.Cleanup(b.Close)
	return b
}

// warnings returns the lines that f logs.
func warnings(t *testing.T, f func()) []string {
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	succeed(t, err)
	defer file.Close()
	defer func(original *os.File) { os.Stderr = original }(os.Stderr)
	os.Stderr = file
	f()
	text, err := os.ReadFile(file.Name())
	succeed(t, err)
	return slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return !strings.HasPrefix(line, "ort_cl warning") })
}

// These lines are in generic/rows.cl and generic/dot.cl.
const inNorm, inDot = "/ LENGTH + EPSILON", "shared->sums[i][0] * scale, shared"

var (
	normCase = one("norm", "", func(g *graph) ir.Value { return g.input(f32, varying(5), 72).Norm(ir.NormOp{Epsilon: 1e-5}) })
	mixed    = testCase{"mixed", "", func(g *graph) []ir.Value {
		return append(normCase.build(g), g.input(f32, 3, 9).Softmax(), product{dtype: f32, m: 2, n: 9, k: 24}.apply(g, g.input(f32, 2, 24)))
	}}
)

func TestAnImplementationThatFailsIsReplaced(t *testing.T) {
	for name, c := range map[string]struct {
		settings      standin.Settings
		dropped, says string
	}{
		"to build":      {standin.Settings{"find": inDot, "replace": "no_such_name, shared"}, "generic/dot", "CL_BUILD_PROGRAM_FAILURE"},
		"its check":     {standin.Settings{"find": inDot, "replace": "0.5f, shared", "driver": "0.1"}, "generic/dot", "result is wrong"},
		"a small check": {standin.Settings{"find": inNorm, "replace": "/ LENGTH + 1e-3f", "driver": "0.1"}, "generic/norm", "result is wrong"},
	} {
		t.Run(name, func(t *testing.T) {
			m := misbehave(t, c.settings)
			logged := warnings(t, func() {
				for range 2 {
					ran := mixed.check(t, m.open(t, cpuProfile.device, options.Options{})).Implementations
					if ran[c.dropped] != 0 || ran["generic/softmax"] != 1 || ran["generic/reduce"] == 0 {
						t.Errorf("ran %v, want only %s replaced", ran, c.dropped)
					}
				}
			})
			if len(logged) != 1 || !strings.Contains(logged[0], c.dropped) || !strings.Contains(logged[0], c.says) {
				t.Errorf("two sessions logged %q, want one warning of %s that says %q", logged, c.dropped, c.says)
			}
		})
	}
}

func TestABaseKernelThatFailsToBuildIsAnError(t *testing.T) {
	b := misbehave(t, standin.Settings{"find": "compute(ARGS, first)", "replace": "no_such_name"}).open(t, cpuProfile.device, options.Options{})
	_, err := device.Reselecting(func() (*plan.Plan, error) {
		return plan.Compile(t.Context(), b, []ir.Value{selfcheck.Samples()[0].Value}, new(plan.Checks))
	})
	if status.CodeOf(err) != status.DeviceError || !strings.Contains(err.Error(), "generic/map") || !strings.Contains(err.Error(), "no_such_name") {
		t.Errorf("got %v, want the implementation's name and the compiler's log", err)
	}
}

func TestKernelsShrinkToTheirOwnLimit(t *testing.T) {
	b := misbehave(t, standin.Settings{"work_group": "24"}).open(t, gpuProfile.device, options.Options{})
	logged := warnings(t, func() {
		ran := product{dtype: f32, m: 37, n: 35, k: 29}.test("").check(t, b).Implementations
		if ran["generic/gemm"] != 0 || ran["generic/dot"] == 0 {
			t.Errorf("ran %v, but no tile has so few work-items", ran)
		}
		if ran := normCase.check(t, b).Implementations; ran["generic/norm"] != 1 {
			t.Errorf("ran %v, want a smaller generic/norm", ran)
		}
	})
	if !slices.ContainsFunc(logged, func(line string) bool { return strings.Contains(line, "generic/norm gets smaller work-groups") }) {
		t.Errorf("logged %q", logged)
	}
}

func TestChecksAreMadeOnceForADeviceAndDriver(t *testing.T) {
	misbehave(t, nil) // Where the subtests would skip, so must this.
	dir := t.TempDir()
	// A check has a queue of its own. Each device is new, so it knows only what the folder holds.
	queues := func(driver string) (count int) {
		t.Run(driver, func(t *testing.T) {
			m := misbehave(t, standin.Settings{"driver": driver})
			capabilities := cpuProfile.device
			b := m.open(t, capabilities, options.Options{CacheDir: dir})
			b.capabilities.Tested = driver == "tested"
			normCase.check(t, b)
			count = m.Count("clCreateCommandQueue")
		})
		return count
	}
	plain := queues("tested")
	if got := []int{queues("1.0"), queues("1.0"), queues("1.1")}; !slices.Equal(got, []int{plain + 1, plain, plain + 1}) {
		t.Errorf("made %v queues, where a run without a check makes %d", got, plain)
	}
	files, _ := filepath.Glob(filepath.Join(dir, "devices", "*.json"))
	for _, damaged := range []string{`{"format": 1, "findi`, `{"format": 2, "findings": {}}`, `{"format": 1, "findings": {"checks": null}}`} {
		for _, file := range files {
			succeed(t, os.WriteFile(file, []byte(damaged), 0o600))
		}
		if got := []int{queues("1.0"), queues("1.0")}; len(files) != 2 || !slices.Equal(got, []int{plain + 1, plain}) {
			t.Errorf("with %s in %v, made %v queues, want one more check", damaged, files, got)
		}
	}
}

// steps is a graph of eight launches that depend on each other.
func steps(x ir.Value) ir.Value {
	for range 8 {
		x = x.Flip(0).Add(x.Mul(0.5)).WithOp(ir.MapOp{Stored: true})
	}
	return x
}

func TestCommandBuffersAtEveryRevision(t *testing.T) {
	for _, c := range []struct {
		revision, simultaneous string
		recorded               int
	}{{"0.9.0", "yes", 3}, {"0.9.4", "", 1}, {"0.9.5", "yes", 3}, {"0.9.6", "", 1}, {"0.9.8", "yes", 3}, {"1.0.0", "", 3}, {"", "", 0}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			m := misbehave(t, standin.Settings{"command_buffer": c.revision, "simultaneous": c.simultaneous})
			b := m.open(t, cpuProfile.device, options.Options{Replay: "command_buffer"})
			logged := warnings(t, func() { replayAtSizes(t, b, 3, 300) })
			if got := m.Count("clEnqueueCommandBufferKHR"); got != c.recorded || m.device.CommandBuffers != c.revision {
				t.Errorf("revision %q queued %d of 3 replays as a command buffer, want %d", m.device.CommandBuffers, got, c.recorded)
			}
			if (len(logged) == 1) != (c.revision == "") {
				t.Errorf("logged %q", logged)
			}
		})
	}
}

func TestACommandBufferIsRecordedAgainOnlyWhenItMust(t *testing.T) {
	m := misbehave(t, standin.Settings{"command_buffer": "1.0.0"})
	// The first two sizes take as many work-groups, and share a layout.
	modes := replayAtSizes(t, m.open(t, cpuProfile.device, options.Options{Replay: "command_buffer"}), 2, 310, 300, 100)
	if got := m.Count("clCreateCommandBufferKHR"); got != 2 || slices.Contains(modes, "list") {
		t.Errorf("recorded %d times, want 2; replayed as %v", got, modes)
	}
}

func TestAutomaticReplayRecordsWhereThatPays(t *testing.T) {
	for gains, want := range map[string][]string{"true": {"list", "list", "command_buffer", "list"}, "false": {"list", "list", "list", "list"}} {
		t.Run(gains, func(t *testing.T) {
			b := misbehave(t, standin.Settings{"command_buffer": "1.0.0"}).open(t, cpuProfile.device, options.Options{Replay: "auto"})
			_, err := b.tuner.CommandBuffersPay()
			if raced := b.findings.Get(program.Speeds, tune.CommandBuffersKey); err != nil || raced != "true" && raced != "false" {
				t.Fatalf("the race gave %q, %v", raced, err)
			}
			b.findings.Set(program.Speeds, tune.CommandBuffersKey, gains)
			if modes := replayAtSizes(t, b, 1, 300, 300, 300, 9); !slices.Equal(modes, want) {
				t.Errorf("replayed as %v, want %v", modes, want)
			}
		})
	}
}

func TestFailedRecordingFallsBackToTheList(t *testing.T) {
	m := misbehave(t, standin.Settings{"command_buffer": "1.0.0", "fail_only": "clCommandNDRangeKernelKHR", "fail_at": "3", "fail_with": "-59"})
	var modes []string
	logged := warnings(t, func() {
		modes = replayAtSizes(t, m.open(t, cpuProfile.device, options.Options{Replay: "command_buffer"}), 1, 9, 9)
	})
	if len(logged) != 1 || !slices.Equal(modes, []string{"list", "list"}) {
		t.Errorf("replayed as %v, and logged %q", modes, logged)
	}
}

func TestWorkaroundsReachTheDriver(t *testing.T) {
	m, capabilities := misbehave(t, nil), cpuProfile.device
	capabilities.Workarounds = impl.Workarounds{FlushEvery: 3, LongestLaunch: 600}
	replayAtSizes(t, m.open(t, capabilities, options.Options{}), 3, 1300)
	if launches, flushes := m.Count("clEnqueueNDRangeKernel"), m.Count("clFlush"); launches != 3*8*3 || flushes != launches+8 {
		t.Errorf("24 steps of 3 pieces made %d launches and %d flushes", launches, flushes)
	}
}
