package schedule

import (
	"cmp"
	"slices"

	"github.com/ort-cl/ort_cl/core/state"
)

// Plan fills in the next step. Every step but the last must have been committed. If it has no parts, the requests are
// held, or wait for that last step.
func (s *Scheduler) Plan(step *Step) {
	s.steps++
	*step = Step{Number: s.steps, Parts: step.Parts[:0]}
	waiting := slices.ContainsFunc(s.Requests, func(r *Request) bool { return !r.running && !r.Held })
	for _, r := range s.Requests {
		if r.running && r.awaited == 0 && (r.regime != s.regimeOf(r.length()) || r.Stalled && waiting) {
			s.stop(r)
		} else if r.running {
			s.Pool.Slide(&r.table, r.computed, s.Window)
		}
	}
	// Requests that can't share a step take turns. The first to be tried may find no pages.
	s.turns = s.turns[:0]
	for _, r := range s.Requests {
		if s.ready(r) {
			s.turns = append(s.turns, r)
		}
	}
	for len(s.turns) > 0 && len(step.Parts) == 0 {
		leader := slices.MinFunc(s.turns, func(a, b *Request) int { return cmp.Compare(a.lastTurn, b.lastTurn) })
		step.Regime = s.regimeOf(leader.length())
		joins := func(r *Request) bool {
			return s.ready(r) && (r == leader || !s.Alone && !leader.Alone && !r.Alone && s.regimeOf(r.length()) == step.Regime)
		}
		for _, r := range s.turns {
			if joins(r) {
				r.lastTurn = s.steps
			}
		}
		s.turns = slices.DeleteFunc(s.turns, joins)
		s.fill(step, joins)
	}
}

// ready reports whether a request's next row can be computed, if it has the pages.
func (s *Scheduler) ready(r *Request) bool {
	if r.awaited == 0 {
		return !r.Held
	}
	waits := r.Lockstep || r.checking || r.Tentative && s.recurs()
	return r.running && !waits && r.length() < r.Limit && r.regime == s.regimeOf(r.length())
}

func (s *Scheduler) fill(step *Step, joins func(*Request) bool) {
	for _, r := range s.Requests {
		if r.running && r.length()-r.computed == 1 && step.Rows < s.Rows && joins(r) && s.makeRoom(r, r.length()) {
			s.add(step, r, 1)
		}
	}
	decoding, rows := len(step.Parts), s.Rows
	if decoding > 0 {
		rows = min(rows, max(s.BusyRows, step.Rows+s.BusyRows/2))
	}
	s.prefill(step, rows, joins)
	if len(step.Parts) == decoding && !s.Alone && !s.recurs() {
		s.draft(step)
	}
	slices.SortStableFunc(step.Parts, func(a, b Part) int { return cmp.Compare(min(a.Count, 2), min(b.Count, 2)) })
	for i := range step.Parts {
		step.Parts[i].Pages = step.Parts[i].table.Pages
	}
}

// prefill gives prompts the rest of the rows. None starts before one that is older.
func (s *Scheduler) prefill(step *Step, rows int, joins func(*Request) bool) {
	queued := false
	for _, r := range s.Requests {
		if step.Rows >= rows {
			return
		}
		if !r.running && !r.Held {
			queued = queued || !joins(r) || !s.admit(r)
		}
		if !r.running || r.lastStep == s.steps || !joins(r) {
			continue
		}
		if count := min(r.length()-r.computed, rows-step.Rows); s.makeRoom(r, r.computed+count) {
			s.add(step, r, count)
		}
	}
}

// admit gives a request the beginning that the pool holds, if there are pages for the rest of its prompt.
func (s *Scheduler) admit(r *Request) bool {
	if s.running >= s.Running {
		return false
	}
	r.regime = s.regimeOf(r.length())
	r.table.SetKind(r.regime)
	if s.shares(r) {
		// The last token is computed in any case, for its logits.
		reused, ready := s.Pool.Reuse(&r.table, r.Tokens[:len(r.Tokens)-1], s.Window, s.steps)
		if !ready {
			return false
		}
		r.computed = reused
	}
	r.running = true
	s.running++
	// With a page to spare for each running request, a new one isn't at once made to give way.
	if needed := s.PagesHeld(len(r.Tokens)-r.computed) + s.running - 1; s.running > 1 && needed > s.Pool.Available() {
		s.stop(r)
		return false
	}
	if s.recurs() && !s.Pool.Begin(&r.table, len(r.Tokens)-1, s.steps) {
		s.stop(r)
		return false
	}
	if r.lastStep == 0 {
		r.Reused = r.computed
	}
	return true
}

// PagesHeld returns the most pages that a sequence of some length holds at once.
func (c Config) PagesHeld(length int) int {
	if c.Window > 0 {
		length = min(length, c.Window+c.Rows+state.PageTokens)
	}
	return state.PagesFor(length)
}

// makeRoom gives a request pages for a length. If there are none it takes those of newer
// requests. Failing that it gives up its own, unless it is the only one: then the pool must grow past its limit.
func (s *Scheduler) makeRoom(r *Request, length int) bool {
	for !s.Pool.Extend(&r.table, length) {
		if s.running == 1 {
			s.Pool.Limit = s.Pool.Size() + state.PagesFor(length) - len(r.table.Pages)
			continue
		}
		victim := s.victimFor(r)
		if victim == nil {
			return false
		}
		s.stop(victim)
		s.Preemptions++
		if victim == r {
			return false
		}
	}
	return true
}

// victimFor returns nil if a request should keep its pages and wait, because newer ones are in this step.
func (s *Scheduler) victimFor(r *Request) *Request {
	for _, other := range slices.Backward(s.Requests) {
		if other.running && other.lastStep == s.steps {
			return nil
		} else if other.running {
			return other
		}
	}
	return r
}

func (s *Scheduler) add(step *Step, r *Request, count int) {
	part := Part{Request: r, Start: r.computed, Count: count, Awaited: r.awaited > 0, Samples: r.computed+count == r.length()}
	if s.recurs() {
		part.Carry = s.Pool.Advance(&r.table, r.computed, r.computed+count, s.steps, s.shares(r))
	}
	step.Parts, step.Rows = append(step.Parts, part), step.Rows+count
	r.computed, r.lastStep = r.computed+count, s.steps
	if part.Samples {
		r.awaited++
	}
	s.publish(r, len(r.Tokens))
}

// draft adds drafts to a step that only decodes. They take no other request's pages, and stay within one regime.
func (s *Scheduler) draft(step *Step) {
	for i := range step.Parts {
		part := &step.Parts[i]
		r := part.Request
		drafts := min(r.Drafts, min(s.DraftRows, s.Rows)-step.Rows, r.Limit-r.length())
		if r.regime < len(s.Switches) {
			drafts = min(drafts, s.Switches[r.regime]-r.computed)
		}
		if drafts > 0 && s.Pool.Extend(&r.table, r.computed+drafts) {
			part.Drafts, step.Rows, r.checking = drafts, step.Rows+drafts, true
		}
	}
}
