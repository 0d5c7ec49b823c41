package generate

import (
	"cmp"

	"github.com/ort-cl/ort_cl/core/ir"
)

// A shortage holds the limits that were lowered because a step ran out of memory. They don't last: the cause may have
// been one long request, the loading of weights, or another program.
type shortage struct {
	// A zero is no limit.
	rows, pages, slots int
	// left counts the requests that must end before the limits are lifted, from patience. That doubles whenever memory
	// runs out again, since finding out costs the whole cache.
	left, patience int
}

func (g *Generator) mostPages() int { return min(g.pageBudget, cmp.Or(g.shortage.pages, g.pageBudget)) }

// makeDoWithLess frees all memory after a step has run out of it, and lowers a limit. It reports whether another try
// could succeed.
func (g *Generator) makeDoWithLess(failed *step) bool {
	s, short, needed := g.scheduler, &g.shortage, 0
	for _, span := range failed.spans {
		needed = max(needed, g.pagesNeeded(span.start+len(span.tokens), len(span.tokens)))
	}
	certain := g.certainPages(failed)
	needed = max(needed, certain)
	pages := max(g.model.cache.pages, g.model.cache.target, s.Pool.Size())
	lowered, tooLong := false, needed > g.mostPages()
	if pages > needed {
		short.pages, lowered = max(needed, pages*3/4), true
	}
	if slots := s.Pool.Slots(); slots > fewestSlots {
		short.slots, lowered = max(fewestSlots, slots*3/4), true
	}
	// Fewer rows take less scratch memory, and behind a sliding window fewer pages.
	rowsMatter := failed.hasPages || !lowered && (s.Window > 0 || !g.hasRun())
	if rowsMatter && (failed.Rows > ir.LongestRun || failed.Rows > 1 && !lowered) {
		short.rows, lowered = failed.Rows/2, true
	}
	// With the memory freed, one more try may be enough.
	for _, span := range failed.spans {
		if r := span.request; !lowered && r.retriedAt < len(r.Tokens) {
			r.retriedAt, lowered = len(r.Tokens), true
		}
	}
	// An answer of open length that has outgrown the memory would be computed again for every further page.
	outgrown := tooLong && !failed.hasPages && certain > 0 && needed > certain && failed.Rows <= ir.LongestRun

	switch {
	case short.left > 0:
	case tooLong:
		short.left = 1
	default:
		short.patience = max(2*short.patience, len(s.Requests))
		short.left = short.patience
	}
	s.Pool.Empty()
	for _, r := range g.runners() {
		r.releaseMemory()
	}
	g.budgetMemory()
	return lowered && !outgrown
}

// countEnd lifts a shortage's limits once enough requests have ended.
func (g *Generator) countEnd() {
	if g.shortage.left == 0 {
		return
	}
	g.shortage.left--
	if g.shortage.left == 0 {
		g.shortage = shortage{patience: g.shortage.patience}
		g.budgetMemory()
	}
}
