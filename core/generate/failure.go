package generate

import (
	"errors"
	"slices"

	"github.com/ort-cl/ort_cl/core/status"
)

// recover deals with a step that failed, and with any that was queued after it. Requests keep their tokens, and are
// computed again. One fails only if it can't be helped.
func (g *Generator) recover(failed *step, err error) {
	defer g.dropSteps()
	var involved []*request
	for _, part := range failed.Parts {
		if r := g.requests[part.Request]; r != nil {
			involved = append(involved, r)
		}
	}
	if status.CodeOf(err) == status.Cancelled {
		// Nobody wants its requests, so the others can go on as they are.
		g.scheduler.Pool.ForgetSince(failed.Number)
		return
	}
	for _, r := range g.runners() {
		_ = r.worker.Finish() // The first failure is the one to report.
	}
	g.scheduler.Restart(failed.Number)

	var reason unshareable
	switch code := status.CodeOf(err); {
	case errors.As(err, &reason):
		status.Logf(status.Info, "each step will hold one request, because %v", reason)
		g.model.stopSharing(reason)
		g.scheduler.Alone, g.scheduler.Window = true, 0
		return
	case code == status.OutOfMemory && g.makeDoWithLess(failed):
		status.Logf(status.Info, "steps now have at most %d tokens, and the cache %d pages, because %v", g.scheduler.Rows, g.scheduler.Pool.Limit, err)
		return
	case code == status.InvalidArgument && len(failed.Parts) > 1:
		for _, r := range involved {
			r.Alone = true // to find the one that is to blame
		}
		return
	case code != status.OutOfMemory && (g.model.cache.pages < g.scheduler.Pool.Size() || g.model.slots.grown > 0):
		g.forgetCache()
	}
	for _, r := range involved {
		g.end(r, nil, nil, Unfinished, err)
	}
}

func (g *Generator) dropSteps() {
	for _, s := range []*step{g.flying, g.next} {
		s.Parts, s.err = s.Parts[:0], nil
	}
}

// forgetCache starts again from an empty one. No request may hold pages.
func (g *Generator) forgetCache() {
	g.scheduler.Pool.Empty()
	for _, r := range g.runners() {
		r.cache.release()
		r.slots.release()
	}
}

// failAll ends every request, once the device has done what was queued.
func (g *Generator) failAll(err error) {
	for _, r := range g.runners() {
		_ = r.worker.Finish() // Nobody will see those steps.
	}
	g.dropSteps()
	for _, r := range slices.Clone(g.scheduler.Requests) {
		g.end(g.requests[r], nil, nil, Unfinished, err)
	}
	g.forgetCache()
}
