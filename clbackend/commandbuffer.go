package clbackend

import (
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

const (
	// Under replay=auto, a command buffer waits for this many launches, and for this many replays with no change.
	fewestRecorded, settledAfter = 4, 2
	commandBuffersPay            = "command buffers are no slower"
)

// A recorder keeps a recording's launches in a command buffer, which holds their buffers and numbers of work-groups.
// Sizes that kernels read from the parameter block may change under it.
type recorder struct {
	// groups has the index of each step's number of work-groups among the parameters.
	groups []int
	// patience is how many replays go by before it records, and unchanged how many have.
	patience, unchanged int

	buffer *cl.CommandBuffer
	// pendingUntil is the value of the queue's finishes at which buffer has certainly run.
	pendingUntil int
	used         atomic.Bool
}

// newRecorder returns nil if steps are better launched from their list.
func (b *Backend) newRecorder(steps []device.Step) (r *recorder, err error) {
	r, wanted := &recorder{}, b.replay == "command_buffer"
	if !b.context.CanRecord() {
		if wanted {
			b.warnOnce("replay", "replay=command_buffer uses the launch list, since the driver has no cl_khr_command_buffer")
		}
		return nil, nil
	}
	// A resident kernel waits on the host for other queues' ones, which can't be recorded.
	if slices.ContainsFunc(steps, func(step device.Step) bool { return kernelOf(step).chain != nil }) {
		return nil, nil
	}
	if b.replay == "auto" && !b.capabilities.AvoidCommandBuffers && len(steps) >= fewestRecorded {
		var gains string
		gains, err = b.findings.Find(program.Speeds, commandBuffersPay, b.raceReplays)
		r.patience, wanted = settledAfter, gains == "true"
	}
	if !wanted {
		return nil, err
	}
	for _, step := range steps {
		r.groups = append(r.groups, step.Groups)
	}
	r.groups = slices.Compact(slices.Sorted(slices.Values(r.groups)))
	return r, nil
}

// raceReplays times many short launches both ways.
func (b *Backend) raceReplays() (string, error) {
	const launches, replays, rounds, noise = 64, 4, 5, 1.05
	v := ir.Constant(madeUp(tensor.Float32, 256))
	for range launches {
		v = v.Mul(0.5)
	}
	t, err := b.favouring("generic/map").try(v)
	defer t.release()
	var list, recorded time.Duration
	if err == nil {
		list, err = t.fastest(replays, rounds)
	}
	if err == nil {
		t.backend.replay = "command_buffer"
		t.recording.(*recording).recorder, _ = t.backend.newRecorder(t.plan.Steps)
		recorded, err = t.fastest(replays, rounds)
	}
	return strconv.FormatBool(err == nil && t.recording.Mode() == "command_buffer" && float64(recorded) <= noise*float64(list)), err
}

// follow begins any run of the launches, and drops the command buffer if it doesn't fit the next frame.
func (c *recorder) follow(last, next device.Frame) {
	c.used.Store(false)
	resized := func(i int) bool { return last.Params[i] != next.Params[i] }
	if len(last.Params) == 0 || !slices.Equal(last.Places, next.Places) || slices.ContainsFunc(c.groups, resized) {
		c.release()
	}
}

// enqueue reports whether it has queued a bound recording's launches. If not, the list must.
func (c *recorder) enqueue(r *recording, frame device.Frame) (queued bool, err error) {
	q := r.queue
	if c.unchanged++; c.buffer == nil && c.unchanged > c.patience && !q.cannotRecord &&
		slices.ContainsFunc(c.groups, func(i int) bool { return frame.Params[i] > 0 }) {
		c.pendingUntil = 0
		if c.buffer, err = q.cl.Record(func(to *cl.Queue) error { return r.launchAll(to, frame) }); err != nil {
			q.cannotRecord = true
			q.backend.warnOnce("replay", "launches are replayed from a list, since recording them failed: %v", err)
		}
	}
	queued = c.buffer != nil && (c.buffer.Pipelined() || q.finishes >= c.pendingUntil)
	if c.used.Store(queued); !queued {
		return false, nil
	}
	c.pendingUntil = q.finishes + 1
	if err := c.buffer.Enqueue(); err != nil || q.backend.capabilities.FlushEvery == 0 {
		return true, err
	}
	return true, q.cl.Flush()
}

func (c *recorder) release() {
	if c.unchanged = 0; c.buffer != nil {
		c.buffer.Release()
		c.buffer = nil
	}
}
