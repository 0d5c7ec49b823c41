// Package session binds tensors to a model and runs it. A graph is compiled at its first run, and again only for
// inputs that break an assumption made then.
package session

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/lower"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/background"
)

// Session is a model on a device. It is safe for concurrent use, except for Close.
type Session struct {
	model   *onnx.Model
	device  device.Device
	options options.Options
	checks  plan.Checks
	draws   atomic.Int64
	// abandoned counts the compilations that cancelled runs have left behind.
	abandoned background.Group

	// compiling guards weights.
	compiling sync.Mutex
	weights   weightStore

	lock     sync.Mutex
	programs recent[namedProgram]
	idle     []*Lane
	last     activity
}

// New checks that every node is supported. The model and the device must outlive the session.
func New(model *onnx.Model, dev device.Device, opts options.Options) (*Session, error) {
	if err := lower.Check(model); err != nil {
		return nil, err
	}
	return &Session{model: model, device: dev, options: opts, last: newActivity(), weights: weightStore{places: map[string]storedWeight{}}}, nil
}

// Model returns the session's model.
func (s *Session) Model() *onnx.Model { return s.model }

// Close frees the device's memory, apart from the values that callers hold. It waits for what cancelled runs have left.
func (s *Session) Close() {
	_ = s.abandoned.Wait(context.Background())
	for _, lane := range s.idle {
		lane.Release()
	}
	s.idle = nil
	s.weights.release()
}

// withLane lends a lane, so that concurrent runs share nothing that changes.
func (s *Session) withLane(ctx context.Context, use func(*Lane) error) (err error) {
	var lane *Lane
	s.lock.Lock()
	if last := len(s.idle) - 1; last >= 0 {
		lane, s.idle = s.idle[last], s.idle[:last]
	}
	s.lock.Unlock()
	if lane == nil {
		if lane, err = s.NewLane(); err != nil {
			return err
		}
	}
	defer func() {
		s.lock.Lock()
		defer s.lock.Unlock()
		lane.ctx, s.idle = context.Background(), append(s.idle, lane)
	}()
	if err := lane.Begin(ctx); err != nil {
		return err
	}
	// Queued work may use the caller's memory, so it must end even after a failure.
	err = lane.attempt(use)
	if finished := lane.Finish(); err == nil {
		err = finished
	}
	return err
}

func (l *Lane) attempt(use func(*Lane) error) (err error) {
	defer status.Catch(&err)
	return use(l)
}

// recent is a bounded list, with the most recently used entry first.
type recent[T any] []T

const mostRecent = 64

// mostInstances is higher, because one run may replay many segments.
const mostInstances = 512

func (r recent[T]) find(matches func(T) bool) (entry T, found bool) {
	i := slices.IndexFunc(r, matches)
	if i < 0 {
		return entry, false
	}
	entry = r[i]
	copy(r[1:], r[:i])
	r[0] = entry
	return entry, true
}

// add returns the entries that no longer fit.
func (r *recent[T]) add(entry T, limit int) []T {
	all := slices.Insert(*r, 0, entry)
	*r = all[:min(len(all), limit)]
	return all[len(*r):]
}
