package tune

import (
	"fmt"
	"strconv"
	"time"

	"github.com/ort-cl/ort_cl/clbackend/dispatch"
	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/clbackend/trial"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// The verdicts of Race, and the keys of the other races among the findings on speeds, whose verdicts are "true" or "false".
const (
	Faster, Slower    = "faster", "slower"
	ImagesKey         = "images are faster"
	CommandBuffersKey = "command buffers are no slower"
)

// Race keeps an overlay's implementation in reserve unless it beats the generic kernels on this device, and saves the
// verdict under key. A step of a persistent kernel is worth more there than its own time shows.
func (t *Tuner) Race(l *dispatch.Launch, key string) error {
	name := l.Name()
	w, found := t.workloadFor(name)
	if c := t.Lab.List.Named(name); !found || !c.Unproven || c.Reserved || l.Kernel.Persistent != nil {
		return nil
	}
	verdict, err := t.Findings.Find(program.Speeds, key, func() (string, error) {
		own, err := t.time(trial.Setup{Favourite: name}, w.value)
		if err != nil {
			return "", err
		}
		theirs, err := t.time(trial.Setup{NoOverlays: true}, w.value)
		status.Logf(status.Info, "for %s, %s takes %v and the generic kernels %v", w.name, name, own, theirs)
		if own < theirs {
			return Faster, err
		}
		return Slower, err
	})
	if err != nil {
		return fmt.Errorf("timing %s: %w", name, err)
	} else if verdict == Faster {
		return nil
	}
	status.Logf(status.Info, "%s waits for overlays=all or for tuning, since it is slower here than the generic kernels", name)
	t.Lab.List.Reserve(name)
	return device.ErrReselect
}

// CommandBuffersPay reports whether many short launches are no slower from a command buffer than from a list.
func (t *Tuner) CommandBuffersPay() (bool, error) {
	verdict, err := t.Findings.Find(program.Speeds, CommandBuffersKey, t.raceReplays)
	return verdict == "true", err
}

func (t *Tuner) raceReplays() (string, error) {
	const launches, replays, rounds, noise = 64, 4, 5, 1.05
	v := ir.Constant(trial.MadeUp(tensor.Float32, 256))
	for range launches {
		v = v.Mul(0.5)
	}
	run, err := t.Lab.Start(trial.Setup{}, v)
	defer run.Release()
	var list, recorded time.Duration
	if err == nil {
		list, err = run.Fastest(replays, rounds)
	}
	if err == nil {
		err = run.ReplayAs("command_buffer")
	}
	if err == nil {
		recorded, err = run.Fastest(replays, rounds)
	}
	return strconv.FormatBool(err == nil && run.ReplayedAs() == "command_buffer" && float64(recorded) <= noise*float64(list)), err
}

// ImagesPay reports whether a typical convolutional network is faster with images, which the back end must have on.
func (t *Tuner) ImagesPay() (bool, error) {
	verdict, err := t.Findings.Find(program.Speeds, ImagesKey, t.raceStorage)
	return verdict == "true", err
}

func (t *Tuner) raceStorage() (string, error) {
	const positions, channels, layers, replays = 56 * 56, 96, 4, 4
	v := ir.Constant(trial.MadeUp(tensor.Float32, positions, channels)).Mul(0.5)
	for range layers {
		v = ir.MatMul(v, ir.Constant(trial.MadeUp(tensor.Float32, channels, channels)))
	}
	var times [2]float64
	for i, images := range []bool{false, true} {
		run, err := t.Lab.Start(trial.Setup{NoImages: !images}, v.Mul(0.5))
		if err == nil {
			took, failure := run.Fastest(replays, timingRounds)
			times[i], err = took.Seconds(), failure
		}
		run.Release()
		if err != nil {
			return "", err
		}
	}
	status.Logf(status.Info, "a sample takes %.3g s with buffers and %.3g s with images", times[0], times[1])
	// One sample must win by this much to change every model's storage.
	const margin = 0.85
	if t.Lab.List.Device.PrefersImages {
		return fmt.Sprint(times[0] > margin*times[1]), nil
	}
	return fmt.Sprint(times[1] < margin*times[0]), nil
}
