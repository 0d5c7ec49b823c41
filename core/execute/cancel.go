package execute

import (
	"context"
	"sync"
	"time"

	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/background"
)

// A device can't withdraw what has been queued, or stop a kernel. So a run that may be cancelled queues slow work a
// launch at a time, and when it is cancelled, leaves the last one behind.

const (
	// MostAhead is about the most work that a run which may be cancelled waits for at once.
	MostAhead = 200 * time.Millisecond
	// Work on fewer bytes than this is quick on any device.
	leastPacedBytes = 4 << 20
)

// abandonedKernels may still write to device tensors, which can pass between sessions.
var abandonedKernels background.Group

// AwaitAbandonedKernels comes before any use of a device tensor that doesn't go through an executor.
func AwaitAbandonedKernels() { _ = abandonedKernels.Wait(context.Background()) }

// Cancellation returns the error of a run that ctx has cancelled, or nil.
func Cancellation(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return status.Errorf(status.Cancelled, "the run was cancelled: %w", err)
	}
	return nil
}

// Begin says what cancels the executor's work from now on. It waits for the kernels that cancelled runs have left behind.
func (e *Executor) Begin(ctx context.Context) error {
	e.ctx, e.Unpaced = ctx, false
	if abandonedKernels.Wait(ctx) != nil {
		return Cancellation(ctx)
	}
	if !e.abandoned {
		return nil
	}
	e.abandoned, e.ahead = false, 0
	_, err := e.Queue.Finish() // A check that failed belongs to the cancelled run.
	return err
}

// End forgets the context of the last Begin.
func (e *Executor) End() { e.ctx = context.Background() }

// Cancelled returns the Cancellation of the current run.
func (e *Executor) Cancelled() error { return Cancellation(e.ctx) }

// Lock takes a lock, unless the run is cancelled first.
func (e *Executor) Lock(lock *sync.Mutex) error {
	if background.Until(e.ctx, lock.TryLock) != nil {
		return e.Cancelled()
	}
	return nil
}

// Wait waits for the queued launches, or abandons them if the run is cancelled. The executor then needs another Begin.
// Nothing that is queued may use the caller's host memory.
func (e *Executor) Wait() error {
	_, err := background.Do(e.ctx, &abandonedKernels, func(context.Context) (any, error) { return nil, e.Queue.Wait() })
	e.abandoned = status.CodeOf(err) == status.Cancelled
	if e.abandoned {
		return e.Cancelled()
	}
	return err
}

// Abandonable does work that may compile. If the run is cancelled it is left behind, in the compiler's Abandoned.
func Abandonable[T any](e *Executor, work func(context.Context) (T, error)) (T, error) {
	result, err := background.Do(e.ctx, &e.compiler.Abandoned, work)
	if status.CodeOf(err) == status.Cancelled {
		err = e.Cancelled()
	}
	return result, err
}

// A footprint is the bytes of an instance's scratch, and of the inputs and outputs that it is given on the device.
// They are kept apart because a large cache would hide the growth of a prompt.
type footprint struct{ scratch, given int }

// A timing is how long an instance's launches took when they were last paced, and its footprint then.
type timing struct {
	total, longest time.Duration
	size           footprint
}

// isTimed reports whether an instance has been paced at about its present size, and isQuick whether that took little time.
// A cache that is small beside the weights adds little time, however fast it grows.
func (in *instance) isTimed() bool {
	return in.timed.total > 0 && in.size.scratch <= 2*in.timed.size.scratch && in.size.given <= 2*in.timed.size.given+in.weightBytes
}

func (in *instance) isQuick() bool { return in.isTimed() && in.timed.total < MostAhead }

// launchCancellably queues work that isn't known to be quick a launch at a time. That also times it, so on a GPU only
// the first run at about each size pays for the waits.
func (e *Executor) launchCancellably(in *instance) error {
	size, first := in.size, !in.launched
	in.launched = true
	if e.Unpaced || size.scratch+size.given+in.weightBytes < leastPacedBytes {
		if err := in.recording.Replay(in.frame); err != nil || !first {
			return err
		}
		return e.Wait() // Some drivers finish compiling a kernel at its first launch.
	}
	known, quick := in.isTimed(), in.isQuick()
	if !quick || e.ahead > MostAhead {
		if err := e.Finish(); err != nil {
			return err
		}
	}
	if quick {
		e.ahead += in.timed.total
		return in.recording.Replay(in.frame)
	}
	// A wait that can be abandoned costs a change of thread, which short launches aren't worth.
	wait := e.Wait
	if known && in.timed.longest < MostAhead {
		wait = e.Queue.Wait
	}
	timed, start := timing{size: size}, time.Now()
	err := in.recording.Pace(in.frame, func() error {
		if err := wait(); err != nil {
			return err
		}
		sofar := time.Since(start)
		timed.total, timed.longest = sofar, max(timed.longest, sofar-timed.total)
		return e.Cancelled()
	})
	if err == nil {
		in.timed = timed
	}
	return err
}
