package session

import (
	"context"
	"slices"
	"time"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Lane runs programs one after another, with a queue and scratch memory of its own. One goroutine uses it at a time.
type Lane struct {
	Queue   device.Queue
	session *Session

	scratch   plan.Scratch
	pool      pool
	instances recent[*instance]
	activity

	// ctx, if not nil, cancels the run between segments, the steps of loops, and slow launches.
	ctx context.Context //nolint:containedctx // It spans one run.
	// ahead is how long the work that has been queued since the last wait is expected to take.
	ahead time.Duration
	// calls counts the functions that have been queued.
	calls int
	// These are kept so that the next run allocates nothing.
	spare []*run
	shape []int
}

// An instance is a segment's work as one lane runs it.
type instance struct {
	*work
	recording device.Recording
	frame     device.Frame
	placement plan.Placement
	// needs holds the scratch that each tensor takes in this run.
	needs []int

	weightBytes int
	timed       timing
}

// NewLane returns a lane, which the caller releases before closing the session.
func (s *Session) NewLane() (*Lane, error) {
	queue, err := s.device.NewQueue()
	if err != nil {
		return nil, err
	}
	return &Lane{Queue: queue, session: s, scratch: plan.Scratch{Device: s.device}, pool: pool{device: s.device}, activity: newActivity()}, nil
}

// Release waits for the lane's work, and frees what it holds.
func (l *Lane) Release() {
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

// Finish waits for all queued work, and reports a check that failed in it.
func (l *Lane) Finish() error {
	fault, err := l.Queue.Finish()
	l.ahead = 0
	if err != nil || fault == 0 {
		return err
	}
	return status.Errorf(status.InvalidArgument, "%s", l.session.checks.Message(fault))
}

func (l *Lane) replay(v *work, env sym.Env, inputs []*Value, outputs []Output) error {
	in, err := l.instanceOf(v)
	if err != nil {
		return err
	}
	for i := range outputs {
		if err := l.prepare(v.outputs[i], env, &outputs[i]); err != nil {
			return err
		}
	}
	if err := l.place(in, env, inputs, outputs); err != nil {
		return err
	}
	for i, h := range v.homes {
		if h.input >= 0 && !inputs[h.input].OnDevice() {
			if err := l.Queue.Write(in.frame.Places[i], inputs[h.input].Data); err != nil {
				return err
			}
		}
	}
	for i, dim := range v.plan.Params {
		in.frame.Params[i] = int64(dim.Eval(env))
	}
	if err := l.launch(in, env); err != nil {
		return err
	}
	if l.replays[in.recording]++; v.plan.Images > 0 && l.replays[in.recording] == 1 {
		l.images += v.plan.Images
	}
	for i, output := range outputs {
		if err := l.deliver(output.Into, in.frame.Places[v.plan.Outputs[i]]); err != nil {
			return err
		}
	}
	return nil
}

func (l *Lane) deliver(to *Value, from device.Region) error {
	switch {
	case to.Region == from || to.Bytes() == 0:
		return nil
	case to.OnDevice():
		return l.Queue.Copy(to.Region, from, to.Bytes())
	}
	return l.Queue.Read(from, to.Data)
}

func (l *Lane) instanceOf(v *work) (*instance, error) {
	if in, found := l.instances.find(func(in *instance) bool { return in.work == v }); found {
		return in, nil
	}
	recording, err := l.Queue.Record(v.plan.Steps)
	if err != nil {
		return nil, err
	}
	in := &instance{work: v, recording: recording, needs: make([]int, len(v.homes))}
	in.frame = device.Frame{Places: make([]device.Region, len(v.homes)), Params: make([]int64, len(v.plan.Params))}
	for _, t := range v.plan.Tensors {
		if t.Value.IsConstant() {
			in.weightBytes += bytesOf(t.Value)
		}
	}
	for _, old := range l.instances.add(in, mostInstances) {
		old.recording.Release()
	}
	return in, nil
}

// prepare makes the value for an output, or checks the one that was given.
func (l *Lane) prepare(v ir.Value, env sym.Env, output *Output) (err error) {
	t := v.Type
	l.shape = v.Shape.Eval(l.shape[:0], env)
	switch into := output.Into; {
	case into == nil && output.OnDevice:
		output.Into, err = l.session.Allocate(t, slices.Clone(l.shape))
	case into == nil:
		output.Into = &Value{Tensor: *tensor.New(t, slices.Clone(l.shape)...)}
	case into.Type != t || !slices.Equal(into.Shape, l.shape):
		return status.Errorf(status.InvalidArgument, "output %q is %s, but the tensor given for it is %s",
			output.Name, describe(t, l.shape), describe(into.Type, into.Shape))
	}
	return err
}
