package generate

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ort-cl/ort_cl/core/status"
)

// FinishReason says why an answer ended.
type FinishReason int

// The reasons. Their numbers are part of the C API.
const (
	Unfinished FinishReason = iota // it hasn't, or it failed
	Stop                           // an end token came
	Length                         // it reached MaxNewTokens, or filled the context
)

func (r FinishReason) String() string { return [...]string{"", "stop", "length"}[r] }

// Stream is one prompt's answer. The engine adds to it without waiting for its reader. It is safe for concurrent use.
type Stream struct {
	generator *Generator
	request   *request
	ctx       context.Context //nolint:containedctx // It spans the calls to Read.
	unwatch   func() bool
	start     time.Time
	// begun says that the first token or the end has come, and ended that the engine is to add nothing more.
	begun, ended atomic.Bool
	reused       atomic.Int64
	// mask is what Allow was given, until the engine takes it.
	mask atomic.Pointer[[]int32]

	lock    sync.Mutex
	changed sync.Cond
	tokens  []int32
	// ranks has each token's Logprobs, if they were asked for.
	ranks [][]Logprob
	// read counts the tokens that have been returned, and allowed the calls of Allow.
	read, allowed int
	reason        FinishReason
	err           error
}

func newStream(ctx context.Context, g *Generator, r *request) *Stream {
	s := &Stream{generator: g, request: r, ctx: ctx, start: time.Now()}
	s.changed.L, r.stream = &s.lock, s
	s.lock.Lock()
	defer s.lock.Unlock()
	s.unwatch = context.AfterFunc(ctx, func() { s.abandon(cancelled(ctx)) })
	return s
}

// Read waits for a token, and returns all that have come, up to the room in tokens. It returns none once the answer has
// ended, and an error once it has given the tokens before a failure.
func (s *Stream) Read(tokens []int32) (int, error) {
	s.spinForFirstToken()
	s.lock.Lock()
	defer s.lock.Unlock()
	for s.read == len(s.tokens) && !s.ended.Load() {
		if s.request.Constrained && s.allowed == s.read {
			return 0, status.Errorf(status.InvalidArgument, "the stream is constrained, and hasn't been told which tokens may come next")
		}
		s.changed.Wait()
	}
	if s.read == len(s.tokens) {
		return 0, s.err
	}
	if err := cancelled(s.ctx); err != nil {
		return 0, err
	}
	count := copy(tokens, s.tokens[s.read:])
	s.read += count
	return count, nil
}

// FinishReason is Unfinished until every token has been read.
func (s *Stream) FinishReason() FinishReason {
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.read < len(s.tokens) {
		return Unfinished
	}
	return s.reason
}

// Reused returns how many of the prompt's tokens were found in the cache. It is 0 until the first token has come.
func (s *Stream) Reused() int { return int(s.reused.Load()) }

// Logprobs returns the log probability of a token that has been read, by its index, and then those of its alternatives.
func (s *Stream) Logprobs(index int) ([]Logprob, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	if !s.request.Logprobs || index < 0 || index >= s.read {
		return nil, status.Errorf(status.InvalidArgument, "token %d hasn't been read, or the stream wasn't asked for log probabilities", index)
	}
	return slices.Clone(s.ranks[index]), nil
}

// Allow says which tokens a constrained stream may choose next: token t if bit t%32 of word t/32 is set. Call it once
// before each token is read.
func (s *Stream) Allow(mask []uint32) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	words := make([]int32, min(len(mask), (s.generator.model.vocabulary+31)/32))
	copy(bytesOf(words), bytesOf(mask))
	switch {
	case !s.request.Constrained || s.allowed > s.read:
		return status.Errorf(status.InvalidArgument, "the stream isn't constrained, or its next token's mask has been given")
	case !slices.ContainsFunc(words, func(word int32) bool { return word != 0 }):
		return status.Errorf(status.InvalidArgument, "the mask allows no token")
	}
	s.allowed++
	s.mask.Store(&words)
	s.generator.wake()
	return nil
}

// Close abandons the stream, and frees its pages for others.
func (s *Stream) Close() { s.abandon(status.Errorf(status.InvalidArgument, "the stream is closed")) }

// abandon ends it at once, and drops the tokens that haven't been read.
func (s *Stream) abandon(err error) {
	s.lock.Lock()
	if s.read < len(s.tokens) || !s.ended.Load() {
		s.tokens, s.reason, s.err = s.tokens[:s.read], Unfinished, err
	}
	s.ended.Store(true)
	s.unwatch()
	s.lock.Unlock()
	s.changed.Broadcast()
	s.generator.wake()
}

// deliver adds tokens, and ends the stream if there is a reason or an error.
func (s *Stream) deliver(tokens []int32, ranks [][]Logprob, reason FinishReason, err error) {
	if !s.begun.Load() {
		s.generator.wasQuick.Store(time.Since(s.start) < quickStart)
		defer s.begun.Store(true)
	}
	defer s.changed.Broadcast()
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.ended.Load() {
		return
	}
	s.tokens, s.ranks, s.reason, s.err = append(s.tokens, tokens...), append(s.ranks, ranks...), reason, err
	if reason != Unfinished || err != nil {
		s.ended.Store(true)
		s.unwatch()
	}
}

func cancelled(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return status.Errorf(status.Cancelled, "generation was cancelled: %w", err)
	}
	return nil
}
