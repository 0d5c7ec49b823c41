package replay

import (
	"slices"
	"sync/atomic"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/core/device"
)

const (
	// Under replay=auto, a command buffer waits for this many launches, and for this many replays with no change.
	fewestRecorded, settledAfter = 4, 2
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
func (s *Settings) newRecorder(steps []device.Step) (r *recorder, err error) {
	r, wanted := &recorder{}, s.Mode == "command_buffer"
	if !s.Context.CanRecord() {
		if wanted {
			s.Warn("replay", "replay=command_buffer uses the launch list, since the driver has no cl_khr_command_buffer")
		}
		return nil, nil
	}
	// A kernel whose work-groups run together waits on the host for other queues' ones, which can't be recorded.
	if slices.ContainsFunc(steps, func(step device.Step) bool { return kernelOf(step).Persistent != nil || kernelOf(step).Together }) {
		return nil, nil
	}
	if s.Mode == "auto" && !s.AvoidCommandBuffers && len(steps) >= fewestRecorded {
		r.patience = settledAfter
		wanted, err = s.CommandBuffersPay()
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
	c.unchanged++
	if c.buffer == nil && c.unchanged > c.patience && !q.cannotRecord &&
		slices.ContainsFunc(c.groups, func(i int) bool { return frame.Params[i] > 0 }) {
		c.pendingUntil = 0
		if c.buffer, err = q.cl.Record(func(to *cl.Queue) error { return r.launchAll(to, frame) }); err != nil {
			q.cannotRecord = true
			q.Warn("replay", "launches are replayed from a list, since recording them failed: %v", err)
		}
	}
	queued = c.buffer != nil && (c.buffer.Pipelined() || q.finishes >= c.pendingUntil)
	c.used.Store(queued)
	if !queued {
		return false, nil
	}
	c.pendingUntil = q.finishes + 1
	if err := c.buffer.Enqueue(); err != nil || q.FlushEvery == 0 {
		return true, err
	}
	return true, q.cl.Flush()
}

func (c *recorder) release() {
	c.unchanged = 0
	if c.buffer != nil {
		c.buffer.Release()
		c.buffer = nil
	}
}
