package session

import (
	"context"
	"time"
)

const (
	// mostAhead is about the most work that is queued at once for a run that may be cancelled.
	mostAhead = 200 * time.Millisecond
	// Work on fewer bytes than this is quick on any device.
	leastPacedBytes = 4 << 20
)

// A timing is how long an instance's launches took when they were last paced, and the scratch that they had then.
type timing struct {
	took    time.Duration
	scratch int
}

// SetContext says what cancels the lane's runs from now on.
func (l *Lane) SetContext(ctx context.Context) { l.ctx = ctx }

// queueLaunches replays an instance. If the run may be cancelled, work that isn't known to be quick goes a launch at
// a time. That also times it, so on a GPU only the first run at about each size pays for the waits.
func (l *Lane) queueLaunches(in *instance) error {
	if l.ctx == nil || l.ctx.Done() == nil {
		return in.recording.Replay(in.frame)
	}
	scratch := 0
	for _, need := range in.needs {
		scratch += need
	}
	if scratch+in.weightBytes < leastPacedBytes {
		return in.recording.Replay(in.frame)
	}
	quick := in.timed.took > 0 && in.timed.took < mostAhead && scratch <= 2*in.timed.scratch
	if !quick || l.ahead > mostAhead {
		if err := l.Finish(); err != nil {
			return err
		}
	}
	if quick {
		l.ahead += in.timed.took
		return in.recording.Replay(in.frame)
	}
	start := time.Now()
	err := in.recording.Pace(in.frame, func() error { return cancellation(l.ctx) })
	if err == nil {
		in.timed = timing{time.Since(start), scratch}
	}
	return err
}
