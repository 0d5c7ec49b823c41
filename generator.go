package ortcl

import (
	"context"
	"slices"
	"sync"

	"github.com/ort-cl/ort_cl/core/generate"
)

// Sampling says how tokens are chosen, and when to stop. A zero turns a setting off, so the zero value is greedy, and
// stops only when the context is full.
type Sampling = generate.Sampling

// GeneratorStats are counted facts about a generator, in which the last run is the last step.
type GeneratorStats struct {
	Stats
	generate.Counts
}

// Generator continues prompts with a language model. Any number of streams, from any goroutines, share its steps.
type Generator struct {
	// draft is nil unless a model drafts.
	session, draft *Session
	config         GeneratorConfig
	defaults       Sampling
	engine         *generate.Generator
	closing        sync.Once
}

// Config returns the configuration in use. A zero was left to the graph.
func (g *Generator) Config() GeneratorConfig { return g.config }

// Defaults returns the sampling that the model's files recommend.
func (g *Generator) Defaults() Sampling {
	defaults := g.defaults
	defaults.EndTokens = slices.Clone(defaults.EndTokens)
	return defaults
}

// Stats returns counted facts.
func (g *Generator) Stats() (GeneratorStats, error) {
	stats, err := g.session.Stats()
	if err == nil && g.draft != nil {
		var more Stats
		more, err = g.draft.Stats()
		stats.ProgramsBuilt += more.ProgramsBuilt
		stats.CompileSeconds += more.CompileSeconds
		stats.DeviceBytes += more.DeviceBytes
	}
	return GeneratorStats{stats, g.engine.Counts()}, err
}

// WarmUp compiles what any load will need, so that no request waits for the compiler.
func (g *Generator) WarmUp(ctx context.Context) error { return g.engine.WarmUp(ctx) }

// Start queues a prompt, and returns at once. ctx applies to the whole stream.
func (g *Generator) Start(ctx context.Context, prompt []int32, sampling Sampling) (*Stream, error) {
	return g.StartBatch(ctx, [][]int32{prompt}, sampling)
}

// StartBatch is Start for prompts of any lengths. Read its stream with NextBatch, or each Prompt's own.
func (g *Generator) StartBatch(ctx context.Context, prompts [][]int32, sampling Sampling) (*Stream, error) {
	answers, err := g.engine.Start(ctx, prompts, sampling)
	if err != nil {
		return nil, err
	}
	return &Stream{answers}, nil
}

// Logits returns the logits after the prompt and after each forced step, from the kernels that generation uses.
func (g *Generator) Logits(ctx context.Context, prompt, steps []int32) ([][]float32, error) {
	return g.engine.Logits(ctx, prompt, steps)
}

// Close ends every stream, waits for the step in progress, and frees the model.
func (g *Generator) Close() {
	g.closing.Do(func() {
		if g.engine != nil {
			g.engine.Close()
		}
		for _, s := range []*Session{g.session, g.draft} {
			if s != nil {
				s.Close()
			}
		}
	})
}
