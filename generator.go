package ortcl

import (
	"context"
	"slices"
	"sync"

	"github.com/ort-cl/ort_cl/core/generate"
	"github.com/ort-cl/ort_cl/core/status"
)

// Sampling says how tokens are chosen, and when to stop. A zero turns a setting off, so the zero value is greedy, and
// stops only when the context is full.
type Sampling = generate.Sampling

// Generator continues prompts with a language model. It serves one stream at a time.
type Generator struct {
	session  *Session
	config   GeneratorConfig
	defaults Sampling

	lock sync.Mutex
	// engine is nil once closed.
	engine  *generate.Generator
	current *Stream
}

// Config returns the configuration in use. A zero was left to the graph.
func (g *Generator) Config() GeneratorConfig { return g.config }

// Defaults returns the sampling that the model's files recommend.
func (g *Generator) Defaults() Sampling {
	defaults := g.defaults
	defaults.EndTokens = slices.Clone(defaults.EndTokens)
	return defaults
}

// Stats returns counted facts, in which the last run is the last token.
func (g *Generator) Stats() (Stats, error) { return g.session.Stats() }

// Start begins to continue a prompt, and makes any earlier stream fail. ctx applies to the whole stream.
func (g *Generator) Start(ctx context.Context, prompt []int32, sampling Sampling) (*Stream, error) {
	return g.StartBatch(ctx, [][]int32{prompt}, sampling)
}

// StartBatch is Start for prompts of any lengths, which are continued together. Read its stream with NextBatch.
func (g *Generator) StartBatch(ctx context.Context, prompts [][]int32, sampling Sampling) (*Stream, error) {
	g.lock.Lock()
	defer g.lock.Unlock()
	if err := g.claim(); err != nil {
		return nil, err
	}
	sampling.EndTokens = slices.Clone(sampling.EndTokens)
	engine, err := g.engine.StartBatch(ctx, prompts, sampling)
	if err != nil {
		return nil, err
	}
	g.current = &Stream{generator: g, rows: len(prompts), engine: engine}
	return g.current, nil
}

// Logits returns the logits after the prompt and after each forced step, from the kernels that generation uses. It
// makes any earlier stream fail.
func (g *Generator) Logits(ctx context.Context, prompt, steps []int32) ([][]float32, error) {
	g.lock.Lock()
	defer g.lock.Unlock()
	if err := g.claim(); err != nil {
		return nil, err
	}
	return g.engine.Logits(ctx, prompt, steps)
}

// claim takes the cache away from the current stream.
func (g *Generator) claim() error {
	if g.engine == nil {
		return errClosed("generator")
	}
	if g.current != nil {
		g.current.end(status.Errorf(Fail, "the stream's generator has moved on to another prompt; it serves one at a time"))
	}
	return nil
}

// Close waits for the token in progress, and frees the model.
func (g *Generator) Close() {
	g.lock.Lock()
	defer g.lock.Unlock()
	if g.engine == nil {
		return
	}
	if g.current != nil {
		g.current.end(errClosed("generator"))
	}
	g.engine.Close()
	g.engine = nil
	g.session.Close()
}

// Ended stands for the token of a prompt whose continuation has ended.
const Ended = generate.Ended

// Stream is the continuation of one prompt, or of a batch.
type Stream struct {
	generator *Generator
	rows      int
	// The generator's lock guards these. Once the stream has ended, engine is nil and err says why.
	engine *generate.Stream
	err    error
}

// Next waits for a token. ok is false once the stream has ended; an end token ends it, and isn't returned.
func (s *Stream) Next() (token int32, ok bool, err error) {
	var tokens [1]int32
	ok, err = s.NextBatch(tokens[:])
	return tokens[0], ok, err
}

// NextBatch waits for a token of each prompt, or Ended, and puts them in tokens. ok is false once all have ended.
func (s *Stream) NextBatch(tokens []int32) (ok bool, err error) {
	if len(tokens) != s.rows {
		return false, status.Errorf(InvalidArgument, "the stream has %d prompts, but there is room for %d tokens", s.rows, len(tokens))
	}
	for i := range tokens {
		tokens[i] = Ended
	}
	s.generator.lock.Lock()
	defer s.generator.lock.Unlock()
	if s.engine == nil {
		return false, s.err
	}
	chosen, ok, err := s.engine.NextBatch()
	if copy(tokens, chosen); !ok {
		s.end(err)
	}
	return ok, err
}

// Close abandons the stream.
func (s *Stream) Close() {
	s.generator.lock.Lock()
	defer s.generator.lock.Unlock()
	if s.engine != nil {
		s.end(errClosed("stream"))
	}
}

func (s *Stream) end(reason error) {
	s.engine.Close()
	s.engine, s.err, s.generator.current = nil, reason, nil
}
