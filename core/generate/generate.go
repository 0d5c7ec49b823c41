// Package generate continues prompts with a language model. Any number of requests share its steps. The KV cache and the
// sampling stay on the device, and only the chosen tokens come back.
//
// One goroutine, the engine (engine.go), asks the scheduler for each step, describes it (batch.go), and has a runner
// queue it (runner.go) before it waits for the step before. Readers only meet it at their streams (stream.go).
package generate

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/status"
)

// Config is what a graph may not say about itself, and how to generate with it.
type Config struct {
	// A zero leaves these to the graph.
	HeadSize, ContextLength int
	Rules                   Rules
	// Speculate is the most tokens that are drafted for a request's step, up to MaxDrafts.
	Speculate int
	// Draft, if not nil, drafts them. Otherwise they are looked up in the request's own text.
	Draft *Draft
}

// Draft is a smaller model with the same tokenizer.
type Draft struct {
	Session                 *session.Session
	HeadSize, ContextLength int
}

// MaxDrafts bounds Config.Speculate, and MaxPrompts a batch.
const MaxDrafts, MaxPrompts = ir.LongestRun - 1, 1024

// Generator is a model and its cache. It is safe for concurrent use.
type Generator struct {
	engine
	rules Rules
	// closing is cancelled by Close, which then waits for stopped.
	closing context.Context //nolint:containedctx // It spans the generator's life.
	close   context.CancelFunc
	stopped chan struct{}
	// longest is the most tokens of one sequence that the memory could hold.
	longest atomic.Int64
	// wasQuick says that the last first token came within quickStart, and that no reader has spun since.
	wasQuick atomic.Bool

	lock sync.Mutex
	// orders are for the engine to carry out between steps. A value in woken says that there is something to look at.
	orders    []func()
	woken     chan struct{}
	published Counts
}

// Counts are counted since a generator was made, except those that describe it now.
type Counts struct {
	// Steps counts the runs of the model, however many requests shared each, and TokensComputed their rows.
	Steps          int `json:"steps"`
	TokensComputed int `json:"tokens_computed"`
	// TokensReused counts the tokens of prompts that were found in the cache.
	TokensReused   int `json:"tokens_reused"`
	TokensDrafted  int `json:"tokens_drafted"`
	TokensAccepted int `json:"tokens_accepted"`
	// Preemptions counts the times that a request gave up its pages, to be computed again.
	Preemptions int `json:"preemptions"`

	RequestsRunning int `json:"requests_running"`
	RequestsWaiting int `json:"requests_waiting"`
	// Pages is the size of the pool, which takes CacheBytes, and PagesUsed is how many of them requests hold.
	Pages      int `json:"pages"`
	PagesUsed  int `json:"pages_used"`
	CacheBytes int `json:"cache_bytes"`
	// Unshared, if not empty, is the reason why each step holds only one request.
	Unshared string `json:"unshared,omitempty"`
}

var errClosed = status.Errorf(status.InvalidArgument, "the generator is closed")

// New checks that the session's model is a decoder with a KV cache. The sessions must outlive the generator.
func New(s *session.Session, config Config) (*Generator, error) {
	if config.Speculate < 0 || config.Speculate > MaxDrafts {
		return nil, status.Errorf(status.InvalidArgument, "speculate is %d, want from 0 to %d", config.Speculate, MaxDrafts)
	}
	g := &Generator{rules: config.Rules, stopped: make(chan struct{}), woken: make(chan struct{}, 1)}
	if err := g.open(s, config); err != nil {
		return nil, err
	}
	g.closing, g.close = context.WithCancel(context.Background())
	g.budgetMemory()
	go g.serve()
	return g, nil
}

// Close ends every stream, and frees the cache.
func (g *Generator) Close() {
	g.lock.Lock()
	g.close()
	g.lock.Unlock()
	<-g.stopped
}

// Counts returns them as of the last step.
func (g *Generator) Counts() Counts {
	g.lock.Lock()
	defer g.lock.Unlock()
	return g.published
}

// do has the engine carry out an order, unless it has stopped.
func (g *Generator) do(order func()) bool {
	g.lock.Lock()
	defer g.lock.Unlock()
	if g.closing.Err() != nil {
		return false
	}
	g.orders = append(g.orders, order)
	g.wake()
	return true
}

func (g *Generator) wake() {
	select {
	case g.woken <- struct{}{}:
	default:
	}
}

// Start queues prompts, all or none, and returns a stream for each. ctx applies to the whole of them.
func (g *Generator) Start(ctx context.Context, prompts [][]int32, sampling Sampling) ([]*Stream, error) {
	if len(prompts) == 0 || len(prompts) > MaxPrompts {
		return nil, status.Errorf(status.InvalidArgument, "got %d prompts, want from 1 to %d", len(prompts), MaxPrompts)
	}
	if err := sampling.check(g.model.vocabulary); err != nil {
		return nil, err
	}
	sampling.EndTokens = slices.Clone(sampling.EndTokens)
	requests, copies := make([]*request, len(prompts)), map[string]uint64{}
	for i, prompt := range prompts {
		if err := g.checkPrompt(prompt, nil); err != nil {
			return nil, err
		}
		// Copies of a prompt are there to be answered differently.
		const spread = 0x9e3779b97f4a7c15
		own, text := sampling, string(bytesOf(prompt))
		own.Seed += copies[text] * spread
		copies[text]++
		if sampling.RandomSeed {
			own.Seed = rand.Uint64()
		}
		requests[i] = newRequest(prompt, own, &g.rules, g.model.context)
	}
	return g.submit(ctx, requests)
}

func (g *Generator) submit(ctx context.Context, requests []*request) ([]*Stream, error) {
	if err := cancelled(ctx); err != nil {
		return nil, err
	}
	for _, r := range requests {
		if err := g.checkFits(r); err != nil {
			return nil, err
		}
	}
	streams := make([]*Stream, len(requests))
	for i, r := range requests {
		streams[i] = newStream(ctx, g, r)
	}
	if !g.do(func() { g.admit(requests) }) {
		for _, s := range streams {
			s.Close()
		}
		return nil, errClosed
	}
	return streams, nil
}

// Logits returns the logits after a prompt and after each forced step, from the kernels that generation uses.
func (g *Generator) Logits(ctx context.Context, prompt, steps []int32) ([][]float32, error) {
	if err := g.checkPrompt(prompt, steps); err != nil {
		return nil, err
	}
	r := newRequest(prompt, Sampling{MaxNewTokens: len(steps) + 1}, &Rules{}, g.model.context)
	r.forced, r.Lockstep, r.Private = append(slices.Clone(steps), 0), true, true
	streams, err := g.submit(ctx, []*request{r})
	for count, room := 1, make([]int32, len(r.forced)); count > 0 && err == nil; {
		count, err = streams[0].Read(room)
	}
	if err != nil {
		return nil, err
	}
	return r.logits, nil
}

func (g *Generator) checkPrompt(prompt, steps []int32) error {
	switch length := len(prompt) + len(steps); {
	case len(prompt) == 0:
		return status.Errorf(status.InvalidArgument, "the prompt is empty")
	case length > g.model.context:
		return status.Errorf(status.InvalidArgument, "%d tokens don't fit the model's context of %d; shorten the prompt", length, g.model.context)
	}
	for _, token := range slices.Concat(prompt, steps) {
		if vocabulary := min(g.model.vocabulary, mostTokens); token < 0 || int(token) >= vocabulary {
			return status.Errorf(status.InvalidArgument, "token %d is outside the vocabulary of %d", token, vocabulary)
		}
	}
	return nil
}
