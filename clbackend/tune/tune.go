// Package tune measures which way is fastest on a device, and saves the answers: a product's kernel, an overlay or the
// generic kernels, images or buffers, and command buffers or a list of launches.
package tune

import (
	"sync/atomic"
	"time"

	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/clbackend/trial"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
)

// Tuner serves one back end. It is safe for concurrent use.
type Tuner struct {
	Lab      *trial.Lab
	Findings *program.Findings
	// Level is the option enable_auto_tune.
	Level int
	Warn  status.WarnOnce
	// Lost returns the error that has made the device unusable, or nil.
	Lost func() error

	toTune, tuned atomic.Int64
}

// Progress counts the searches that have ended, among those that have been found necessary.
func (t *Tuner) Progress() (tuned, toTune int) { return int(t.tuned.Load()), int(t.toTune.Load()) }

// A timing covers enough replays to last about this long, and the best of a few is taken.
const timingSpan, mostReplays, timingRounds = 2 * time.Millisecond, 32, 4

// time returns how long it takes to compute v.
func (t *Tuner) time(setup trial.Setup, v ir.Value) (took time.Duration, err error) {
	defer status.Catch(&err)
	run, err := t.Lab.Start(setup, v)
	defer run.Release()
	if err == nil {
		took, err = run.Fastest(1, 1)
	}
	if err != nil || took > timingRounds*timingSpan {
		return took, err
	}
	return timeClosely(run, took)
}

// timeClosely returns the time of one replay, given about what that is.
func timeClosely(run *trial.Trial, about time.Duration) (time.Duration, error) {
	replays := min(int(timingSpan/max(about, 1))+1, mostReplays)
	took, err := run.Fastest(replays, timingRounds)
	return took / time.Duration(replays), err
}
