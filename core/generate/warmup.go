package generate

import (
	"context"
	"errors"
	"slices"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/state"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/background"
)

// WarmUp compiles what any load will need. Requests wait until it is done.
func (g *Generator) WarmUp(ctx context.Context) error {
	done := make(chan error, 1)
	if !g.do(func() { done <- g.warmUp(ctx) }) {
		return errClosed
	}
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return cancelled(ctx)
	}
}

func (g *Generator) warmUp(ctx context.Context) (err error) {
	own, done := background.Begin(g.closing)
	defer done()
	own, cancel := context.WithCancel(own)
	defer cancel()
	defer context.AfterFunc(ctx, cancel)()
	g.land()
	if g.flying.err != nil {
		g.recover(g.flying, g.flying.err)
	}
	for _, r := range g.runners() {
		if thrown := status.Attempt(func() { err = g.warmUpRunner(own, r) }); thrown != nil {
			err = thrown
		}
		if reason := (unshareable{}); errors.As(err, &reason) && r == g.model {
			g.recover(&step{}, err)
			return g.warmUp(ctx)
		}
		if err != nil {
			return err
		}
	}
	g.afterTracing()
	return nil
}

// warmUpRunner goes through every number of rows in each kind of step. Most need no new variant, and take microseconds.
func (g *Generator) warmUpRunner(ctx context.Context, r *runner) error {
	if err := r.worker.Begin(ctx); err != nil {
		return err
	}
	if r.cache.pages == 0 {
		r.cache.target = 2
		if err := r.cache.grow(r.session, r.worker, 1); err != nil {
			r.cache.release()
			return err
		}
	}
	// The first round only orders the kernels, so that they are all built side by side.
	defer func() { r.worker.Ahead = false }()
	for _, r.worker.Ahead = range []bool{true, false} {
		if err := g.warmUpSteps(r); err != nil {
			return err
		}
	}
	return r.worker.Finish()
}

func (g *Generator) warmUpSteps(r *runner) error {
	for regime := range len(r.switches) + 1 {
		for rows := 1; rows <= g.scheduler.Rows; rows++ {
			for _, spans := range r.stepsOf(rows) {
				r.describe(spans, regime)
				if err := g.warmUpStep(r); status.CodeOf(err) == status.OutOfMemory && rows > 1 {
					status.Logf(status.Info, "steps now have at most %d tokens, because %v", rows/2, err)
					g.rowBudget, g.scheduler.Rows = rows/2, rows/2
					r.worker.ReleaseScratch()
					break
				} else if err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// stepsOf returns a step of each kind that has so many rows. They all use the spare page.
func (r *runner) stepsOf(rows int) [][]span {
	tokens, pages := make([]int32, rows), slices.Repeat([]int32{state.Spare}, state.PagesFor(rows+shortestPast))
	spanOf := func(start, length int) span {
		return span{tokens: tokens[:length], start: start, pages: pages, choices: 1}
	}
	var steps [][]span
	if r.unshared != "" {
		for start := 0; start <= shortestPast && start+rows <= r.context; start++ {
			steps = append(steps, []span{spanOf(start, rows)})
		}
		return steps
	}
	if rows <= mostRunning {
		steps = append(steps, slices.Repeat([]span{spanOf(min(shortestPast, r.context-1), 1)}, rows))
	}
	if rows > ir.LongestRun {
		var prompts []span
		for chunk := range slices.Chunk(tokens, min(r.context, ir.TileRows)) {
			prompts = append(prompts, spanOf(0, len(chunk)))
			prompts[len(prompts)-1].choices = 0
		}
		slices.Reverse(prompts)
		last := len(prompts) - 1
		mixed := slices.Concat([]span{spanOf(0, 1)}, prompts[:last], []span{spanOf(0, len(prompts[last].tokens)-1)})
		steps = append(steps, prompts, mixed)
	}
	return steps
}

// warmUpStep runs whatever a step needs that is new, since some drivers finish compiling a kernel at its first launch.
func (g *Generator) warmUpStep(r *runner) error {
	ifNew := func(p *session.Program, inputs []*device.Value, outputs []session.Output) error {
		traced := g.traced
		defer func() { g.traced = g.traced || traced }()
		g.traced = false
		if err := r.worker.Prepare(p, inputs, outputs); err != nil || !g.traced || r.worker.Ahead {
			return err
		}
		if err := r.send(); err != nil {
			return err
		}
		return r.worker.Run(p, inputs, outputs)
	}
	if err := r.reserveInputs(); err != nil {
		return err
	}
	if err := r.runModel(ifNew); err != nil {
		return err
	}
	for _, kind := range []samplerKind{{false, false}, {false, true}, {true, false}, {true, true}} {
		r.batch.sampler, r.batch.ranks = kind, kind == samplerKind{}
		if err := r.sample(ifNew); err != nil {
			return err
		}
	}
	return nil
}
