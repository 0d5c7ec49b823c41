package generate

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Stream is the continuation of a batch of prompts.
type Stream struct {
	generator *Generator
	ctx       context.Context //nolint:containedctx // It spans the calls to NextBatch.
	sampling  Sampling
	sampler   *session.Program
	arguments step
	owned     []*session.Value

	longest int
	// queued and taken count tokens of each row.
	queued, taken int
	chosen        *tensor.Tensor
	tokens        []int32
	// quick says that the last step was short. Otherwise queueing ahead gains nothing, and would hold up cancelling.
	quick bool
}

// Ended stands for a token of a row that has met an end token.
const Ended = -1

const (
	// One posted read holds a token of each prompt.
	maxBatch = device.MaxPost / 4
	// The next step is queued before this one's token is read, so the device never waits for the host.
	stepsInFlight = 2
	// Room for this many new tokens is made at once, and for more when they come.
	expectedTokens = 1024
)

// StartBatch continues prompts of any lengths together.
func (g *Generator) StartBatch(ctx context.Context, prompts [][]int32, sampling Sampling) (*Stream, error) {
	if len(prompts) == 0 || len(prompts) > maxBatch {
		return nil, status.Errorf(status.InvalidArgument, "got %d prompts, want from 1 to %d", len(prompts), maxBatch)
	}
	s := &Stream{generator: g, ctx: ctx, sampling: sampling, chosen: tensor.New(tensor.Int32, len(prompts)), tokens: make([]int32, len(prompts))}
	for _, prompt := range prompts {
		if err := cmp.Or(g.checkPrompt(prompt, len(prompt)), sampling.check(), cancelled(ctx)); err != nil {
			return nil, err
		}
		s.longest = max(s.longest, len(prompt))
	}
	err := g.readPrompts(ctx, prompts, min(cmp.Or(sampling.MaxNewTokens, expectedTokens), expectedTokens))
	if err == nil {
		err = s.prepareSampler(prompts)
	}
	if err == nil {
		err = s.queue()
	}
	if err != nil {
		s.Close()
		return nil, g.abandon(err)
	}
	if len(prompts) == 1 {
		g.held = append(make([]int32, 0, g.cache.capacity), prompts[0]...)
	}
	return s, nil
}

func (s *Stream) prepareSampler(prompts [][]int32) error {
	g, kind := s.generator, s.sampling.kind()
	floats, integers := s.sampling.settings()
	s.sampler = g.sampler(kind)
	s.arguments.inputs = []*session.Value{inLogits: g.logits, inSettings: {Tensor: *floats}, inIntegers: {Tensor: *integers}, inStep: scalar(), inSeen: scalar()}
	s.arguments.outputs = []session.Output{{Into: g.tokens}}
	if kind == (samplerKind{}) {
		return nil
	}
	seen := tensor.New(tensor.Bool, g.logits.Shape...)
	for row, prompt := range prompts {
		for _, token := range prompt {
			seen.SetInt(row*seen.Shape[1]+min(int(token), seen.Shape[1]-1), 1)
		}
	}
	for input, host := range map[int]*tensor.Tensor{inSettings: floats, inIntegers: integers, inSeen: seen} {
		v, err := g.session.Upload(host)
		if err != nil {
			return err
		}
		s.arguments.inputs[input], s.owned = v, append(s.owned, v)
	}
	if kind.penalises {
		s.arguments.outputs = append(s.arguments.outputs, session.Output{Into: s.arguments.inputs[inSeen]})
	}
	return nil
}

// queue adds the work for one more token of each row.
func (s *Stream) queue() error {
	g := s.generator
	defer g.lane.EndRun()
	if s.queued > 0 {
		g.lane.Unpaced = true // NextBatch paces whole steps.
		if err := g.decode(s.longest, s.queued-1); err != nil {
			return err
		}
	}
	s.arguments.inputs[inStep].SetInt(0, int64(s.queued))
	s.queued++
	if err := g.lane.Run(s.sampler, s.arguments.inputs, s.arguments.outputs); err != nil {
		return err
	}
	return g.lane.Queue.Post(s.queued-1, g.tokens.Region, g.tokens.Bytes())
}

// NextBatch waits for a token of each row, in a slice that the next call overwrites. ok is false once every row has
// ended, or after a failure. Running out of context is one.
func (s *Stream) NextBatch() (tokens []int32, ok bool, err error) {
	g := s.generator
	wanted, room := cmp.Or(s.sampling.MaxNewTokens, math.MaxInt), g.context-s.longest+1
	switch {
	case s.taken == wanted || slices.Max(s.tokens) == Ended:
		return nil, false, nil
	case s.taken == room:
		return nil, false, status.Errorf(status.InvalidArgument, "the model's context of %d tokens is full; start again with a shorter prompt", g.context)
	}
	inFlight, start := 1, time.Now()
	if s.quick {
		inFlight = stepsInFlight
	}
	err = cancelled(s.ctx)
	// The first token isn't kept waiting behind the next step, which may have to be compiled.
	for err == nil && s.taken > 0 && s.queued < min(s.taken+inFlight, wanted, room) {
		err = s.queue()
	}
	if err == nil && s.taken > 0 && !s.quick {
		err = g.lane.Wait()
	}
	if err == nil {
		err = s.collect()
	}
	// The first token has waited for the prompt, and not for a step.
	s.quick = s.taken > 1 && time.Since(start) < session.MostAhead
	if err != nil {
		return nil, false, g.abandon(err)
	}
	return s.tokens, slices.Max(s.tokens) != Ended, nil
}

func (s *Stream) collect() error {
	g := s.generator
	faulted, err := g.lane.Queue.Collect(s.taken, s.chosen.Data)
	if faulted {
		err = g.lane.Finish()
	}
	if err != nil {
		return err
	}
	if s.taken > 0 && g.held != nil {
		g.held = append(g.held, s.tokens[0])
	}
	s.taken++
	for row := range s.tokens {
		if token := int32(s.chosen.Int(row)); s.tokens[row] == Ended || slices.Contains(s.sampling.EndTokens, token) {
			s.tokens[row] = Ended
		} else {
			s.tokens[row] = token
		}
	}
	return nil
}

// Close waits for the steps that were queued ahead.
func (s *Stream) Close() {
	if err := s.generator.lane.Finish(); err != nil {
		s.generator.held = nil // Nobody asked for the step that failed.
	}
	release(s.owned...)
}
