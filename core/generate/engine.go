package generate

import (
	"context"
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/schedule"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/background"
)

const (
	// mostRows bounds a step's scratch memory. Tensor cores are already saturated at half of it, which is therefore
	// the most while requests wait for their tokens. A few rows more would cost a whole row of tiles.
	mostRows, busyRows = 1024, 512
	// mostRunning bounds a step's choices, whose logits are kept.
	mostRunning = 256
)

// An engine is the part of a Generator that only its own goroutine changes.
type engine struct {
	// draft is nil unless a model drafts.
	model, draft *runner
	speculate    int
	scheduler    *schedule.Scheduler
	requests     map[*schedule.Request]*request
	// flying has been queued and has yet to be collected, unless it has no parts. next is being prepared.
	flying, next *step
	// traced says that a variant has been made since the memory was budgeted.
	traced bool
	// met marks the numbers of rows that steps have had.
	met [mostRows + 1]bool
	// These are the most that there is room for, unless a shortage says less.
	pageBudget, rowBudget int
	shortage              shortage
	counts                Counts
}

// A step is what the scheduler planned, as it goes to the device and comes back.
type step struct {
	schedule.Step
	spans []span
	// hasPages says that the cache has grown as far as it needs.
	hasPages bool
	// posted is its number for the runner.
	posted  int
	choices []int32
	ranks   []Logprob
	// vocabulary is the length of its logits, which the next step may have freed.
	vocabulary int
	// err is the failure that collecting it met.
	err error
	// tokens holds the spans'.
	tokens []int32
}

func (g *Generator) open(s *session.Session, config Config) (err error) {
	if g.model, err = newRunner(s, config); err != nil {
		return err
	}
	if d := config.Draft; d != nil && config.Speculate > 0 {
		if g.draft, err = newRunner(d.Session, Config{HeadSize: d.HeadSize, ContextLength: d.ContextLength}); err != nil {
			g.model.close()
			return err
		}
	}
	if g.draft != nil && (g.model.recurs() || g.draft.recurs()) {
		g.model.close()
		g.draft.close()
		return status.Errorf(status.InvalidArgument, "a model with recurrent layers can't take back a wrong draft, so it can neither draft nor be drafted for; leave the draft model out")
	}
	limits := schedule.Config{Rows: mostRows, BusyRows: busyRows, DraftRows: ir.LongestRun, Running: mostRunning}
	for _, s := range g.model.switches {
		limits.Switches = append(limits.Switches, s.length)
	}
	g.scheduler, g.speculate, g.requests = schedule.New(limits), config.Speculate, map[*schedule.Request]*request{}
	g.flying, g.next, g.rowBudget = &step{}, &step{}, mostRows
	for _, r := range g.runners() {
		// No token waits for a compilation that it doesn't need.
		r.worker.BeforeTracing = func() {
			g.traced = true
			g.land()
		}
	}
	return nil
}

func (e *engine) runners() []*runner {
	if e.draft != nil {
		return []*runner{e.model, e.draft}
	}
	return []*runner{e.model}
}

// serve is the engine's goroutine.
func (g *Generator) serve() {
	defer close(g.stopped)
	background.OnAbandon()
	for g.closing.Err() == nil {
		select {
		case <-g.woken:
			g.work()
			g.spinForOrders()
		case <-g.closing.Done():
		}
	}
	g.takeOrders()
	g.failAll(errClosed)
	for _, r := range g.runners() {
		r.close()
	}
}

// work runs steps until there is none to run.
func (g *Generator) work() {
	ctx, done := background.Begin(g.closing)
	defer done()
	for busy := true; busy && ctx.Err() == nil; {
		g.takeOrders()
		if err := status.Attempt(func() { busy = g.advance(ctx) }); err != nil {
			g.failAll(err)
		}
		g.publishCounts()
	}
	if g.closing.Err() == nil && ctx.Err() != nil {
		g.failAll(status.Errorf(status.Cancelled, "the process is exiting"))
	}
}

func (g *Generator) takeOrders() {
	g.lock.Lock()
	orders := g.orders
	g.orders = nil
	g.lock.Unlock()
	for _, order := range orders {
		order()
	}
	for i := len(g.scheduler.Requests) - 1; i >= 0; i-- {
		if r := g.requests[g.scheduler.Requests[i]]; r.stream.ended.Load() {
			g.remove(r)
		} else if r.Held {
			r.takeMask()
		}
	}
}

func (g *Generator) admit(requests []*request) {
	for _, r := range requests {
		g.requests[&r.Request] = r
		g.scheduler.Add(&r.Request)
		r.Drafts = g.draftsFor(r)
	}
}

func (g *Generator) remove(r *request) {
	g.scheduler.Remove(&r.Request)
	delete(g.requests, &r.Request)
	g.countEnd()
}

// end removes a request and then tells its reader, who thus finds the counts up to date.
func (g *Generator) end(r *request, tokens []int32, ranks [][]Logprob, reason FinishReason, err error) {
	g.remove(r)
	g.publishCounts()
	r.stream.deliver(tokens, ranks, reason, err)
}

func (g *Generator) publishCounts() {
	s, stats := g.scheduler, g.counts
	stats.Preemptions, stats.RequestsRunning, stats.RequestsWaiting = s.Preemptions, s.Active(), len(s.Requests)-s.Active()
	stats.Pages, stats.PagesUsed, stats.CacheBytes = g.model.cache.pages, s.Pool.Used(), g.model.cache.bytes()+g.model.slots.bytes()
	stats.Unshared = g.model.unshared
	g.lock.Lock()
	defer g.lock.Unlock()
	g.published = stats
}

// advance queues a step, and then waits for the one before, so that the device never waits for the host. What a step
// holds doesn't depend on how long any took. It reports whether there may be more to do.
func (g *Generator) advance(ctx context.Context) bool {
	next, wasFlying := g.next, len(g.flying.Parts) > 0
	g.scheduler.Plan(&next.Step)
	var err error
	if len(next.Parts) > 0 {
		err = g.launch(ctx, next)
	}
	g.land()
	switch {
	case g.flying.err != nil:
		g.recover(g.flying, g.flying.err)
	case err != nil:
		g.recover(next, err)
	default:
		g.flying, g.next = next, g.flying
		g.afterTracing()
		return wasFlying || len(next.Parts) > 0
	}
	return true
}

func (g *Generator) launch(ctx context.Context, s *step) error {
	g.listSpans(s)
	ctx = stepContext{ctx, s.spans}
	err := g.reservePages(ctx, s)
	s.hasPages = err == nil
	if err != nil {
		return err
	}
	if g.draft != nil {
		if err := g.runDraftModel(s); err != nil {
			return err
		}
	}
	model := g.model
	model.describe(s.spans, s.Regime)
	for _, span := range s.spans {
		span.request.lastChoice = int32(span.firstChoice)
	}
	if !g.met[s.Rows] {
		g.met[s.Rows] = true
		if err := g.orderAhead(s.Regime); err != nil {
			return err
		}
	}
	if s.posted, err = model.queue(func() bool { return g.gatherMasks(s) }); err != nil {
		return err
	}
	choices := model.logits.Shape[0]
	s.vocabulary = model.logits.Shape[1]
	s.choices, s.ranks = slices.Grow(s.choices[:0], choices)[:choices], nil
	if model.batch.ranks {
		s.ranks = make([]Logprob, choices*rankedTokens)
	}
	g.counts.Steps++
	g.counts.TokensComputed += int(model.batch.sizes[sizeRows])
	return g.readLogits(s)
}

// listSpans gives each of a step's parts its tokens. A draft model's are filled in later.
func (g *Generator) listSpans(s *step) {
	s.spans, s.tokens = s.spans[:0], slices.Grow(s.tokens[:0], s.Rows)
	for _, part := range s.Parts {
		r, first := g.requests[part.Request], len(s.tokens)
		if part.Awaited {
			s.tokens = append(s.tokens, ^r.lastChoice)
		} else {
			s.tokens = append(s.tokens, r.Tokens[part.Start:][:part.Count]...)
		}
		for i := range part.Drafts {
			s.tokens = append(s.tokens, r.drafter.at(r.Tokens, part.Start+part.Count+i))
		}
		next := span{tokens: s.tokens[first:], start: part.Start, pages: part.Pages, carry: part.Carry, request: r}
		if part.Samples {
			next.choices = 1 + part.Drafts
		}
		s.spans = append(s.spans, next)
	}
}

// readLogits copies out the logits of the requests that are for those.
func (g *Generator) readLogits(s *step) error {
	for _, span := range s.spans {
		if r, logits := span.request, &g.model.logits; r.forced != nil && span.choices > 0 {
			row := make([]float32, logits.Shape[1])
			r.logits = append(r.logits[:len(r.Tokens)-r.prompt], row)
			if err := g.model.worker.Queue.Read(logits.Part(span.firstChoice, logits.Shape[0]), bytesOf(row)); err != nil {
				return err
			}
			if err := g.model.worker.Finish(); err != nil {
				return err
			}
		}
	}
	return nil
}

// A stepContext is cancelled once none of a step's requests is wanted. Workers poll it.
type stepContext struct {
	context.Context //nolint:containedctx // It is a context.
	spans           []span
}

func (c stepContext) Err() error {
	if !slices.ContainsFunc(c.spans, func(s span) bool { return !s.request.stream.ended.Load() }) {
		return context.Canceled
	}
	return c.Context.Err()
}

// land waits for the step that is flying, if there is one, and hands its tokens to their requests.
func (g *Generator) land() {
	s := g.flying
	if len(s.Parts) == 0 || s.err != nil {
		return
	}
	if s.err = g.model.collect(s.posted, s.choices, s.ranks); s.err != nil {
		return
	}
	for i, part := range s.Parts {
		if part.Samples && g.requests[part.Request] != nil {
			g.commit(s, part, s.spans[i])
		}
	}
	s.Parts = s.Parts[:0]
}

// commit takes a part's choices as far as the drafts before them were right. Each is the token that the request would
// have chosen without drafts, since its draw depends only on its position.
func (g *Generator) commit(s *step, part schedule.Part, span span) {
	r, drafts, choices := span.request, span.tokens[part.Count:], s.choices[span.firstChoice:][:span.choices]
	if len(r.Tokens) == r.prompt {
		g.counts.TokensReused += r.Reused
		r.stream.reused.Store(int64(r.Reused))
	}
	if r.forced != nil {
		choices = r.forced[len(r.Tokens)-r.prompt:][:1]
	} else if choices[0] == 0 && r.forbids(0) { // That is the highest of scores that are all minus infinity.
		g.end(r, nil, nil, Unfinished, errNoToken)
		return
	}
	accepted := 0
	for accepted < len(drafts) && drafts[accepted] == choices[accepted] && !slices.Contains(r.EndTokens, choices[accepted]) {
		accepted++
	}
	g.counts.TokensDrafted += len(drafts)
	g.counts.TokensAccepted += accepted
	tokens, reason := choices[:accepted+1], Unfinished
	g.scheduler.Commit(part, tokens)
	if slices.Contains(r.EndTokens, tokens[accepted]) {
		tokens, reason = tokens[:accepted], Stop
	} else if len(r.Tokens) == r.Limit {
		reason = Length
	}

	var ranks [][]Logprob
	for i := 0; i < len(tokens) && r.Logprobs; i++ {
		alternatives := min(r.Alternatives, s.vocabulary)
		ranks = append(ranks, slices.Clone(s.ranks[(span.firstChoice+i)*rankedTokens:][:1+alternatives]))
	}
	if reason != Unfinished {
		g.end(r, tokens, ranks, reason, nil)
		return
	}
	if r.Constrained {
		g.holdForMask(r)
	}
	r.stream.deliver(tokens, ranks, Unfinished, nil)
	for _, token := range tokens {
		r.adjustments.answered(token, &r.Sampling)
	}
	r.drafter.judge(len(drafts), accepted)
	r.Drafts = g.draftsFor(r)
}
