package generate

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/state"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/background"
)

const (
	// Room for this many of an answer's tokens is made with its prompt, and for more when they come.
	expectedTokens = 1024
	// Growing holds up every request, so it is done in large steps, and in larger ones up to this many bytes.
	smallCache = 64 << 20
	// While answers are being decoded and there are pages left, it is spread over up to this many steps.
	growthSteps = 16
	// One sequence needs its own slot, beside the spare one. Slots may take this share of the room, since each is also a
	// request that can run.
	fewestSlots, slotsShare = 2, 3
)

// budgetMemory works out how many pages there is room for, beside the weights that have been loaded, and gives the
// scheduler its limits.
func (g *Generator) budgetMemory() {
	limit, ceiling := math.MaxInt32, math.MaxInt32
	for _, r := range g.runners() {
		dev, c := r.session.Device(), &r.cache
		room, most := dev.Memory()-dev.Counters().Bytes+c.bytes(), c.mostPages(dev.MaxAlloc())
		growing, least := room, room
		if r.recurs() {
			each := r.slots.pageBytes()
			room += r.slots.bytes()
			slots := max(min(cmp.Or(g.shortage.slots, 3*mostRunning+2), r.slots.mostPages(dev.MaxAlloc()), room/slotsShare/each), fewestSlots)
			g.scheduler.Pool.SlotLimit, growing, least = slots, room-slots*each, room-fewestSlots*each
		}
		// A tenth is left for larger steps, and a pool's worth for growing.
		limit = min(limit, most, growing/10*9/(len(c.infos)+1)*len(c.infos)/c.pageBytes())
		ceiling = min(ceiling, most, (least+r.worker.ScratchBytes()+r.logits.capacity())/c.pageBytes())
	}
	g.pageBudget = limit
	g.scheduler.Pool.Limit = g.mostPages()
	g.scheduler.Rows = min(g.rowBudget, cmp.Or(g.shortage.rows, g.rowBudget))
	longest := (ceiling - 1) * state.PageTokens
	if !g.hasRun() || g.scheduler.Window > 0 && g.scheduler.Window+2*state.PageTokens <= longest {
		longest = math.MaxInt32
	}
	g.longest.Store(int64(longest))
}

// hasRun reports whether the weights are loaded and the window is known.
func (g *Generator) hasRun() bool { return g.counts.Steps > 0 }

// afterTracing allows for what tracing has shown of the model, and for the weights that it has loaded.
func (g *Generator) afterTracing() {
	if !g.traced {
		return
	}
	g.traced = false
	if g.draft == nil {
		g.scheduler.Window = g.model.window
	}
	if g.counts.Steps == 1 {
		g.shortage = shortage{} // Loading the weights takes memory that no later step needs.
	}
	g.budgetMemory()
	for _, waiting := range slices.Clone(g.scheduler.Requests) {
		r := g.requests[waiting]
		if err := g.checkFits(r); err != nil {
			g.end(r, nil, nil, Unfinished, err)
		}
	}
	// Handlers run at exit in reverse order, so this one comes before the destructors of the driver's compiler.
	background.OnAbandon()
}

// checkFits refuses a request that can never have its pages.
func (g *Generator) checkFits(r *request) error {
	if longest := int(g.longest.Load()); r.certainLength() > longest {
		return status.Errorf(status.OutOfMemory, "%d tokens can never fit: beside the model there is memory for at most %d; "+
			"shorten the prompt or the answer, or raise memory_limit", r.certainLength(), max(longest, 0))
	}
	return nil
}

// reservePages begins a step on each worker, and gives the caches the pages that the scheduler has numbered.
func (g *Generator) reservePages(ctx context.Context, s *step) error {
	wanted, needed := g.pagesWanted(s), g.scheduler.Pool.Size()
	for _, r := range g.runners() {
		if err := r.worker.Begin(ctx); err != nil {
			return err
		}
		if err := r.reserveSlots(g.scheduler.Pool.Slots()); err != nil {
			return err
		}
		c, shares := &r.cache, 1
		if c.grown == 0 || needed > c.target {
			c.target, c.grown = wanted, 0
		}
		if needed <= c.pages && s.Parts[0].Count == 1 {
			stepsLeft, sharesLeft := (c.pages-needed)/state.PagesFor(s.Rows), growthSteps-c.grown*growthSteps/len(c.infos)
			shares = min(1+stepsLeft, sharesLeft)
		}
		if c.target > c.pages {
			if c.target > g.mostPages() { // It is taking the share that was left for larger steps.
				if err := r.releaseScratch(); err != nil {
					return err
				}
			}
			if err := c.grow(r.session, r.worker, shares); err != nil {
				return err
			}
		}
	}
	return nil
}

// pagesWanted returns how many pages the caches should have for a step. They grow when it needs more, or begins answers
// that will.
func (g *Generator) pagesWanted(s *step) int {
	pool, have := g.scheduler.Pool, g.model.cache.pages
	soon := pool.Size()
	// Beyond the limit there is no room for copying, so a request that is sure to go there gets its pages at once.
	if certain := g.certainPages(s); certain > pool.Limit && g.scheduler.Active() == 1 {
		return max(certain, soon, have)
	}
	if len(s.Parts) > 1 { // Starting early leaves time to spread the work.
		soon = max(soon, min(soon+have/3, pool.Kept()))
	}
	if soon <= have && s.Rows <= len(s.Parts)*ir.LongestRun {
		return have
	}
	expected := 1 + pool.Used()
	for _, part := range s.Parts {
		expected += g.scheduler.PagesHeld(min(part.Limit, len(part.Tokens)+expectedTokens)) - g.scheduler.PagesHeld(part.Start+part.Rows())
	}
	if max(expected, soon) <= have {
		return have
	}
	larger := 2 * have
	if g.model.cache.bytes() < smallCache {
		larger *= 2
	}
	wanted := max(expected, min(larger, max(pool.Kept(), have+have/4)))
	if !g.hasRun() && pool.Limit < 4*wanted {
		return pool.Size() // Until the weights are loaded, the limit is too high to go by.
	}
	return max(min(wanted, pool.Limit), pool.Size())
}

// certainPages returns how many pages a step's only request is sure to need. It is 0 for several, or with no known window.
func (g *Generator) certainPages(s *step) int {
	if len(s.spans) != 1 || !g.hasRun() {
		return 0
	}
	return g.pagesNeeded(s.spans[0].request.certainLength(), ir.LongestRun)
}

// pagesNeeded returns the least pool in which the last rows of a sequence of some length can be computed.
func (g *Generator) pagesNeeded(length, rows int) int {
	if window := g.scheduler.Window; window > 0 {
		length = min(length, window+rows+state.PageTokens)
	}
	return 1 + state.PagesFor(length)
}
