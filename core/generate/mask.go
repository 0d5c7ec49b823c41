package generate

import (
	"slices"
	"time"

	"github.com/ort-cl/ort_cl/core/schedule"
)

// A constrained request's reader needs one token to work out the mask for the next. The model's step doesn't need that
// mask, so it is queued first, and only its sampling waits.
const (
	// Sampling waits this long for masks in a step that holds other requests, and in one that doesn't.
	sharedPatience, ownPatience = time.Millisecond, 20 * time.Millisecond
	// After a mask has come too late, so many of the request's steps wait for theirs before they are planned.
	stepsInLockstep = 32
	// After this long without a mask, others may have the request's pages.
	stallAfter = time.Second
)

// A constraint is a constrained request's state.
type constraint struct {
	// allowed has a bit for each token that may come next.
	allowed []int32
	stall   *time.Timer
	// lockstepUntil, unless it is 0, is the length at which a request that was late leaves lockstep.
	lockstepUntil int
}

// holdForMask keeps a request from choosing until its reader has said which tokens may come next.
func (g *Generator) holdForMask(r *request) {
	r.allowed, r.Held = nil, true
	if r.stall == nil {
		r.stall = time.AfterFunc(stallAfter, func() { g.do(func() { r.Stalled = r.Held }) })
	}
	r.stall.Reset(stallAfter)
	if len(r.Tokens) == r.lockstepUntil {
		r.Lockstep, r.lockstepUntil = false, 0
	}
}

// takeMask releases a held request if its mask has come.
func (r *request) takeMask() {
	if mask := r.stream.mask.Swap(nil); mask != nil {
		r.allowed, r.Held, r.Stalled = *mask, false, false
	}
}

// gatherMasks gets the masks that a step's choices lack, while its model runs, and reports whether there were any.
// A request whose mask is late chooses nothing, and its row is computed again by the same kernels if it is alone.
func (g *Generator) gatherMasks(s *step) bool {
	if !slices.ContainsFunc(s.Parts, func(p schedule.Part) bool { return p.Awaited && p.Tentative }) {
		return false
	}
	g.land()
	if g.flying.err != nil {
		return false
	}
	patience := ownPatience
	if len(g.requests) > 1 {
		patience = sharedPatience
	}
	timer := time.NewTimer(patience)
	defer timer.Stop()
	late := false
	for i := range s.Parts {
		part, span := &s.Parts[i], s.spans[i]
		r := span.request
		if !part.Awaited || g.requests[part.Request] == nil {
			continue
		}
		span.tokens[0] = r.Tokens[part.Start] // The penalties have counted it now.
		for r.takeMask(); r.Held && !late && !r.stream.ended.Load(); r.takeMask() {
			select {
			case <-g.woken:
			case <-timer.C:
				late = true
			}
		}
		if r.Held {
			g.scheduler.Withdraw(part)
			r.Lockstep, r.lockstepUntil = true, len(r.Tokens)+stepsInLockstep
		}
	}
	g.model.describe(s.spans, s.Regime)
	return true
}
