// Package execute queues compiled work on a device: it places each tensor, replays the launches, and delivers the outputs.
package execute

import (
	"context"
	"time"

	"github.com/ort-cl/ort_cl/core/compile"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/profile"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
	"github.com/ort-cl/ort_cl/internal/recent"
)

// Executor is a queue with scratch memory of its own. One goroutine uses it at a time.
type Executor struct {
	Queue device.Queue
	// Unpaced, until the next Begin, queues launches however slow they are, for a caller that queues ahead.
	Unpaced bool
	// Lends says that the caller keeps its host values as they are until Finish, so the device may use them in place.
	Lends bool
	// Activity adds up what has been queued.
	Activity Activity

	compiler  *compile.Compiler
	scratch   plan.Scratch
	instances recent.List[*instance]

	// ctx cancels the run between segments and the steps of loops, and during compilations and slow launches.
	ctx context.Context //nolint:containedctx // It spans one run.
	// abandoned says that a cancelled run has left launches in the queue.
	abandoned bool
	// hasLent says that queued work uses the caller's host memory.
	hasLent bool
	// ahead is how long the work that has been queued since the last wait is expected to take.
	ahead time.Duration
}

// Activity is what a run did.
type Activity struct {
	// Replays counts each recording's.
	Replays map[device.Recording]int
	// HostNodes holds the operator types that the caller has computed on the host.
	HostNodes map[string]bool
	// Kernels is filled under the option profile.
	Kernels []profile.Kernel
	// Images counts the tensors that were images.
	Images int
}

// Reset empties an activity, or makes a zero one ready for use.
func (a *Activity) Reset() {
	if a.Replays == nil {
		a.Replays, a.HostNodes = map[device.Recording]int{}, map[string]bool{}
	}
	clear(a.Replays)
	clear(a.HostNodes)
	a.Kernels, a.Images = nil, 0
}

// New returns an executor of a compiler's work, which the caller releases.
func New(compiler *compile.Compiler) (*Executor, error) {
	queue, err := compiler.Device.NewQueue()
	if err != nil {
		return nil, err
	}
	e := &Executor{Queue: queue, compiler: compiler, ctx: context.Background(), scratch: plan.Scratch{Device: compiler.Device}}
	e.Activity.Reset()
	return e, nil
}

// Release waits for the queued work, and frees what the executor holds.
func (e *Executor) Release() {
	if e.abandoned {
		AwaitAbandonedKernels()
	}
	e.Queue.Release()
	for _, in := range e.instances {
		in.recording.Release()
	}
	e.scratch.Release()
}

// Finish waits for all queued work, unless it has been abandoned, and reports a check that failed in it.
func (e *Executor) Finish() error {
	if e.abandoned {
		return nil
	}
	fault, err := e.Queue.Finish()
	e.ahead, e.hasLent = 0, false
	if err != nil || fault == 0 {
		return err
	}
	return status.Errorf(status.InvalidArgument, "%s", e.compiler.Checks.Message(fault))
}

// ScratchBytes returns the memory that ReleaseScratch would free.
func (e *Executor) ScratchBytes() int { return e.scratch.Bytes() }

// ReleaseScratch frees what the largest runs so far have needed.
func (e *Executor) ReleaseScratch() {
	e.scratch.Release()
	for _, in := range e.instances {
		in.placement = plan.Placement{}
	}
}

// Contents waits for a device value, and returns a host one as it is.
func (e *Executor) Contents(v *device.Value) (*tensor.Tensor, error) {
	if !v.OnDevice() {
		return &v.Tensor, nil
	}
	host := tensor.New(v.Type, v.Shape...)
	if err := e.Queue.Read(v.Region, host.Data); err != nil {
		return nil, err
	}
	return host, e.Finish()
}
