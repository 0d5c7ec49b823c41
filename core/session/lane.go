package session

import (
	"context"
	"time"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/status"
)

// Lane runs programs one after another, with a queue and scratch memory of its own. One goroutine uses it at a time.
type Lane struct {
	Queue device.Queue
	// Unpaced, until the next Begin, queues launches however slow they are, for a caller that queues ahead.
	Unpaced bool
	// Ahead has Prepare return while a variant's kernels are still being built, so that many variants' are built side by
	// side. Their first use without it waits for them. It must be off for Run.
	Ahead bool
	// BeforeTracing, if set, is called when a run is about to be held up by making a variant.
	BeforeTracing func()
	session       *Session

	scratch   plan.Scratch
	pool      pool
	instances recent[*instance]
	activity

	// ctx cancels the run between segments and the steps of loops, and during compilations and slow launches.
	ctx context.Context //nolint:containedctx // It spans one run.
	// abandoned says that a cancelled run has left launches in the queue.
	abandoned bool
	// lends says that the caller keeps its host values as they are until Finish, and hasLent that queued work uses some.
	lends, hasLent bool
	// ahead is how long the work that has been queued since the last wait is expected to take.
	ahead time.Duration
	// calls counts the functions that have been queued.
	calls int
	// These are kept so that the next run allocates nothing.
	spare []*run
	shape []int
}

// NewLane returns a lane, which the caller releases before closing the session.
func (s *Session) NewLane() (*Lane, error) {
	queue, err := s.device.NewQueue()
	if err != nil {
		return nil, err
	}
	return &Lane{
		Queue: queue, session: s, ctx: context.Background(),
		scratch: plan.Scratch{Device: s.device}, pool: pool{device: s.device}, activity: newActivity(),
	}, nil
}

// Release waits for the lane's work, and frees what it holds.
func (l *Lane) Release() {
	if l.abandoned {
		AwaitAbandonedKernels()
	}
	l.Queue.Release()
	for _, in := range l.instances {
		in.recording.Release()
	}
	l.scratch.Release()
	l.pool.release()
}

// Run queues a program, and sets each output's Into that is nil. Host outputs are ready after Finish. Repeating a run
// into given outputs allocates nothing.
func (l *Lane) Run(p *Program, inputs []*Value, outputs []Output) error {
	defer l.pool.recycle()
	r := l.begin(inputs)
	defer l.end(r)
	v, err := r.reachLast(p, outputs)
	if err != nil {
		return err
	}
	last := v.segments[r.done]
	for i, opaque := range last.sources {
		if opaque.Exists() {
			if err := r.deliverOpaque(opaque, &outputs[i]); err != nil {
				return err
			}
		}
	}
	return l.replay(last.work, r.env, r.slots, outputs)
}

// Prepare makes the variant that a run needs, and queues no more of it than that takes.
func (l *Lane) Prepare(p *Program, inputs []*Value, outputs []Output) error {
	defer l.pool.recycle()
	r := l.begin(inputs)
	defer l.end(r)
	_, err := r.reachLast(p, outputs)
	return err
}

// ScratchBytes returns the memory that ReleaseScratch would free.
func (l *Lane) ScratchBytes() int { return l.scratch.Bytes() }

// ReleaseScratch frees what the largest runs so far have needed.
func (l *Lane) ReleaseScratch() {
	l.scratch.Release()
	for _, in := range l.instances {
		in.placement = plan.Placement{}
	}
}

// Finish waits for all queued work, unless it has been abandoned, and reports a check that failed in it.
func (l *Lane) Finish() error {
	if l.abandoned {
		return nil
	}
	fault, err := l.Queue.Finish()
	l.ahead, l.hasLent = 0, false
	if err != nil || fault == 0 {
		return err
	}
	return status.Errorf(status.InvalidArgument, "%s", l.session.checks.Message(fault))
}
