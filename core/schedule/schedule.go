// Package schedule decides which tokens each step of a language model computes. It has no device and no clock, so the
// same calls always give the same steps.
//
// A step may be planned before the one before it has been committed, so that a device never waits for the host.
package schedule

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/state"
)

// Config holds a Scheduler's limits, and what it must know of the model. It may be changed between steps.
type Config struct {
	// Rows bounds a step. BusyRows bounds one that decodes too, since prompts delay those tokens. They get half of it
	// in any case.
	Rows, BusyRows int
	// DraftRows bounds a step with drafts. Beyond it more rows aren't nearly free.
	DraftRows int
	// Running bounds the requests that hold pages.
	Running int
	// Window, unless it is 0, is the most tokens that any layer looks back on.
	Window int
	// Switches lists the lengths beyond which the model computes all of a sequence differently. A sequence's regime is
	// how many of them it has passed.
	Switches []int
	// Alone gives each step to one request.
	Alone bool
}

// Scheduler holds the requests that have yet to end. Older ones come first: they decode first, and take the pages of
// newer ones, which wait and are computed again. So none starves.
type Scheduler struct {
	Config
	Pool *state.Pool
	// Requests is in order of arrival.
	Requests []*Request
	// Preemptions counts the times that a request gave its pages up.
	Preemptions int

	running, steps int
	// turns is kept so that planning allocates nothing.
	turns []*Request
}

// New returns a scheduler with an empty pool.
func New(config Config) *Scheduler { return &Scheduler{Config: config, Pool: state.NewPool()} }

// recurs reports a model with recurrent state, in which no row can be taken back.
func (s *Scheduler) recurs() bool { return s.Pool.SlotLimit > 0 }

// shares reports whether a request may use what others have computed. A model that runs alone takes no snapshots.
func (s *Scheduler) shares(r *Request) bool { return !r.Private && (!s.recurs() || !s.Alone) }

// Active counts the requests that hold pages.
func (s *Scheduler) Active() int { return s.running }

// Add queues a request.
func (s *Scheduler) Add(r *Request) { s.Requests, r.lastTurn = append(s.Requests, r), s.steps }

// Remove ends a request. Its parts in planned steps are not to be committed.
func (s *Scheduler) Remove(r *Request) {
	s.stop(r)
	s.Requests = slices.DeleteFunc(s.Requests, func(other *Request) bool { return other == r })
}

// Restart has every request computed again, because the steps from the given one on have failed.
func (s *Scheduler) Restart(failed int) {
	for _, r := range s.Requests {
		s.stop(r)
		r.awaited, r.checking = 0, false
	}
	s.Pool.ForgetSince(failed)
}

func (s *Scheduler) stop(r *Request) {
	if r.running {
		s.Pool.Release(&r.table)
		r.running, r.computed = false, 0
		s.running--
	}
}

func (s *Scheduler) regimeOf(length int) int {
	passed, _ := slices.BinarySearch(s.Switches, length)
	return passed
}

// Commit adds the tokens that a part chose: one for each of its drafts that was right, and one more.
func (s *Scheduler) Commit(p Part, tokens []int32) {
	r := p.Request
	r.Tokens, r.awaited = append(r.Tokens, tokens...), r.awaited-1
	if p.Drafts > 0 {
		r.checking = false
	}
	if r.running {
		r.computed += len(tokens) - 1
		if r.Tentative {
			s.publish(r, len(r.Tokens)-1) // Its last row may be written again.
		} else {
			s.publish(r, len(r.Tokens))
		}
	}
}

// Withdraw takes back a tentative request's awaited part in the newest step, once the step before is committed. The
// part then chooses nothing, and its row will be computed again.
func (s *Scheduler) Withdraw(p *Part) {
	p.Samples = false
	p.awaited--
	p.computed--
}

// publish offers others the pages of a request's first tokens, as far as they are computed.
func (s *Scheduler) publish(r *Request, tokens int) {
	if s.shares(r) {
		s.Pool.Publish(&r.table, r.Tokens[:min(r.computed, tokens)], s.steps)
	}
}
