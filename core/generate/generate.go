// Package generate continues prompts with a language model. The cache and the sampling stay on the device, and only
// the chosen tokens come back.
package generate

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Config is what a graph may not say about itself. A zero leaves it to the graph.
type Config struct{ HeadSize, ContextLength int }

// Generator holds a model's cache. One goroutine uses it at a time, and each prompt ends the stream of the last.
type Generator struct {
	session *session.Session
	lane    *session.Lane
	model   *decoder
	context int

	cache    cache
	samplers map[samplerKind]*session.Program
	// held lists the tokens in the cache of a batch of one, so that the next prompt can start from what it shares.
	held []int32
	// logits and tokens have a row for each prompt, and lengths holds each prompt's length.
	logits, tokens, lengths *session.Value
	// lastLogits is one prompt's.
	lastLogits *session.Value
	step       step
}

// promptChunk bounds the scratch memory of a prompt. Tensor cores are already saturated at half of it.
const promptChunk = 1024

// New checks that the session's model is a decoder with a KV cache.
func New(s *session.Session, config Config) (*Generator, error) {
	model, err := inspect(s.Model(), config)
	if err != nil {
		return nil, err
	}
	lane, err := s.NewLane()
	if err != nil {
		return nil, err
	}
	context := min(cmp.Or(config.ContextLength, math.MaxInt32), cmp.Or(model.positions, math.MaxInt32))
	return &Generator{session: s, lane: lane, model: model, context: context, samplers: map[samplerKind]*session.Program{}}, nil
}

// Close frees the cache.
func (g *Generator) Close() {
	g.lane.Release()
	g.cache.release()
	release(g.logits, g.tokens, g.lengths, g.lastLogits)
}

func release(values ...*session.Value) {
	for _, v := range values {
		if v != nil {
			v.Release()
		}
	}
}

// Logits returns the logits after a prompt and after each forced step, from the kernels that generation uses.
func (g *Generator) Logits(ctx context.Context, prompt, steps []int32) ([][]float32, error) {
	g.held = nil
	if err := g.checkPrompt(slices.Concat(prompt, steps), len(prompt)); err != nil {
		return nil, err
	}
	err := g.readPrompts(ctx, [][]int32{prompt}, len(steps))
	var rows [][]float32
	for i := 0; err == nil; i++ {
		host := tensor.New(tensor.Float32, g.logits.Shape...)
		if err = cmp.Or(g.lane.Queue.Read(g.logits.Region, host.Data), g.lane.Finish(), cancelled(ctx)); err != nil {
			break
		}
		row := make([]float32, host.Len())
		for j := range row {
			row[j] = float32(host.Float(j))
		}
		if rows = append(rows, row); i == len(steps) {
			return rows, nil
		}
		err = cmp.Or(g.lane.Queue.Write(g.tokens.Region, int32s(steps[i]).Data), g.decode(len(prompt), i))
		g.lane.EndRun()
	}
	return nil, g.abandon(err)
}

// abandon waits for what a failure left queued.
func (g *Generator) abandon(err error) error {
	g.held = nil
	_ = g.lane.Finish() // The first failure is the one to report.
	return err
}

// checkPrompt checks tokens, of which the first length are the prompt.
func (g *Generator) checkPrompt(tokens []int32, length int) error {
	switch {
	case length == 0:
		return status.Errorf(status.InvalidArgument, "the prompt is empty")
	case len(tokens) > g.context:
		return status.Errorf(status.InvalidArgument, "%d tokens don't fit the model's context of %d; shorten the prompt", len(tokens), g.context)
	}
	for _, token := range tokens {
		if vocabulary := cmp.Or(g.model.vocabulary, math.MaxInt32); token < 0 || int(token) >= vocabulary {
			return status.Errorf(status.InvalidArgument, "token %d is outside the vocabulary of %d", token, vocabulary)
		}
	}
	return nil
}

func cancelled(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return status.Errorf(status.Cancelled, "generation was cancelled: %w", err)
	}
	return nil
}

func int32s(values ...int32) *tensor.Tensor {
	return tensor.Of(tensor.Int32, []int{len(values)}, values...)
}
