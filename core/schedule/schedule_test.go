package schedule

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ort-cl/ort_cl/core/state"
)

// A simulation runs a scheduler over a model whose cache holds, for each token, a hash of all the tokens up to it. A
// row that finds anything else where it looks has been given a page that was overwritten, or never written.
type simulation struct {
	*testing.T
	*Scheduler
	random *rand.Rand
	cache  map[[2]int]uint64
	// slots holds the last of those hashes, as a recurrent state does.
	slots map[int32]uint64
	// inFlight is the step that has run and has yet to be committed, with what each of its parts chose.
	inFlight Step
	chosen   [][]int32
	prompts  map[*Request][]int32
	rows     int
}

func newSimulation(t *testing.T, config Config, seed uint64) *simulation {
	return &simulation{
		T: t, Scheduler: New(config), random: rand.New(rand.NewPCG(seed, 1)), cache: map[[2]int]uint64{}, prompts: map[*Request][]int32{},
		slots: map[int32]uint64{},
	}
}

func hashes(tokens []int32, regime int) []uint64 {
	all, hash := make([]uint64, len(tokens)), uint64(regime)
	for i, token := range tokens {
		hash = (hash+uint64(token)+1)*0x9e3779b97f4a7c15 ^ hash>>29
		all[i] = hash
	}
	return all
}

// next is the model: the token that follows some others.
func (s *simulation) next(tokens []int32) int32 {
	return int32(hashes(tokens, s.regimeOf(len(tokens)))[len(tokens)-1] >> 40 % 3)
}

func (s *simulation) submit(prompt []int32, answer int) *Request {
	r := &Request{Tokens: slices.Clone(prompt), Limit: len(prompt) + answer}
	s.prompts[r] = prompt
	s.Add(r)
	return r
}

// advance plans and runs a step, and then commits the one before it. It reports whether there was either.
func (s *simulation) advance() bool {
	var step Step
	s.Plan(&step)
	chosen := s.run(step)
	busy := len(step.Parts)+len(s.inFlight.Parts) > 0
	for i, part := range s.inFlight.Parts {
		if part.Samples && slices.Contains(s.Requests, part.Request) {
			s.Commit(part, s.chosen[i])
			s.finishIfFull(part.Request)
		}
	}
	for i, part := range step.Parts {
		if part.Awaited && part.Tentative && slices.Contains(s.Requests, part.Request) && s.random.IntN(3) == 0 {
			s.Withdraw(&step.Parts[i])
		}
	}
	s.inFlight, s.chosen = step, chosen
	return busy
}

func (s *simulation) finishIfFull(r *Request) {
	if len(r.Tokens) < r.Limit {
		return
	}
	want := slices.Clone(s.prompts[r])
	for len(want) < r.Limit {
		want = append(want, s.next(want))
	}
	if !slices.Equal(r.Tokens, want) {
		s.Fatalf("got %v, want %v", r.Tokens, want)
	}
	s.Remove(r)
}

func (s *simulation) run(step Step) (chosen [][]int32) {
	if step.Rows > s.Rows || s.Alone && len(step.Parts) > 1 {
		s.Fatalf("a step has %d rows in %d parts", step.Rows, len(step.Parts))
	}
	s.rows += step.Rows
	sequences, written := make([][]int32, len(step.Parts)), map[int32]*Request{}
	for i, part := range step.Parts {
		sequences[i] = s.tokensOf(part)
		for position, hash := range hashes(sequences[i], step.Regime) {
			if position >= part.Start {
				page := part.Pages[position/state.PageTokens]
				s.cache[[2]int{int(page), position % state.PageTokens}], written[page] = hash, part.Request
			}
		}
	}
	for page, writer := range written {
		for _, r := range s.Requests {
			if page == state.Spare || r != writer && slices.Contains(r.table.Pages, page) {
				s.Fatalf("page %d is written while it is shared", page)
			}
		}
	}
	for i, part := range step.Parts {
		s.checkReads(part, hashes(sequences[i], step.Regime))
		if s.recurs() {
			s.carry(step, part, hashes(sequences[i], step.Regime))
		}
		var tokens []int32
		for length := part.Start + part.Count; part.Samples && length <= len(sequences[i]); length++ {
			if s.regimeOf(length) != step.Regime {
				s.Fatalf("a length of %d is computed in regime %d", length, step.Regime)
			}
			tokens = append(tokens, s.next(sequences[i][:length]))
			if length < len(sequences[i]) && sequences[i][length] != tokens[len(tokens)-1] {
				break
			}
		}
		chosen = append(chosen, tokens)
	}
	return chosen
}

// carry checks the state that a part finds, and leaves its new ones.
func (s *simulation) carry(step Step, part Part, hashes []uint64) {
	c := part.Carry
	if part.Drafts > 0 || (part.Start == 0) != (c.From == state.Zeros) || part.Start > 0 && s.slots[c.From] != hashes[part.Start-1] {
		s.Fatalf("%d rows from %d on find the wrong state in slot %d", part.Rows(), part.Start, c.From)
	}
	write := func(slot int32, after int) {
		uses := func(p Part) bool {
			return p.Request != part.Request && (p.Carry.From == slot || p.Carry.To == slot || p.Carry.KeptIn == slot)
		}
		if slot <= state.Spare || int(slot) >= s.Pool.SlotLimit || slices.ContainsFunc(step.Parts, uses) {
			s.Fatalf("slot %d isn't the part's to write", slot)
		}
		s.slots[slot] = hashes[part.Start+after-1]
	}
	write(c.To, part.Count)
	if c.Kept > 0 {
		write(c.KeptIn, int(c.Kept))
	}
}

// tokensOf returns a part's sequence, up to its last draft.
func (s *simulation) tokensOf(part Part) []int32 {
	tokens := slices.Clone(part.Tokens)
	if part.Awaited {
		before := slices.IndexFunc(s.inFlight.Parts, func(p Part) bool { return p.Request == part.Request })
		tokens = append(tokens, s.chosen[before]...)
	}
	tokens = tokens[:part.Start+part.Count]
	for range part.Drafts {
		tokens = append(tokens, (s.next(tokens)+int32(s.random.IntN(4)/3))%3)
	}
	return tokens
}

func (s *simulation) checkReads(part Part, want []uint64) {
	oldest := 0
	if s.Window > 0 {
		oldest = max(part.Start-s.Window+1, 0)
	}
	for position := oldest; position < len(want); position++ {
		if s.cache[[2]int{int(part.Pages[position/state.PageTokens]), position % state.PageTokens}] != want[position] {
			s.Fatalf("rows from %d on find the wrong key at position %d", part.Start, position)
		}
	}
}

func (s *simulation) tokens(count int) []int32 {
	tokens := make([]int32, count)
	for i := range tokens {
		tokens[i] = s.random.Int32N(3)
	}
	return tokens
}

func (s *simulation) drain() {
	for s.advance() {
	}
	if len(s.Requests) > 0 || s.Pool.Used() > 0 {
		s.Fatalf("%d requests are left, and %d pages in use", len(s.Requests), s.Pool.Used())
	}
}

// disturb does at random what users and devices do between steps.
func (s *simulation) disturb(beginnings [][]int32) {
	if len(s.Requests) < 9 && s.random.IntN(3) == 0 {
		beginning := beginnings[s.random.IntN(len(beginnings))]
		r := s.submit(slices.Concat(beginning[:s.random.IntN(len(beginning))], s.tokens(1+s.random.IntN(20))), 1+s.random.IntN(40))
		r.Lockstep, r.Private, r.Alone = s.random.IntN(5) == 0, s.random.IntN(9) == 0, s.random.IntN(15) == 0
		r.Tentative = s.random.IntN(4) == 0
	}
	for _, r := range slices.Clone(s.Requests) {
		r.Drafts, r.Held = s.random.IntN(5), r.Lockstep && r.awaited == 0 && s.random.IntN(3) == 0
		r.Stalled = r.Held && s.random.IntN(8) == 0
		if r.Tentative {
			r.Drafts = 0
		}
		if s.random.IntN(300) == 0 {
			s.Remove(r)
		}
	}
	if s.random.IntN(200) == 0 {
		for _, part := range s.inFlight.Parts {
			delete(s.slots, part.Carry.To)
			delete(s.slots, part.Carry.KeptIn)
			for position := part.Start; position < part.Start+part.Rows() && position/state.PageTokens < len(part.table.Pages); position++ {
				delete(s.cache, [2]int{int(part.table.Pages[position/state.PageTokens]), position % state.PageTokens})
			}
		}
		s.Restart(s.inFlight.Number)
		s.inFlight.Parts = nil
	}
}

func TestRandomLoads(t *testing.T) {
	preemptions := 0
	for seed := range uint64(96) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			config := Config{Rows: 8 << (seed % 4), BusyRows: 12, DraftRows: 16, Running: 6, Window: int(seed / 4 % 3 * 19), Alone: seed%7 == 0}
			if seed%5 == 0 {
				config.Switches = []int{24, 70}
			}
			s := newSimulation(t, config, seed)
			limit := []int{10, 14, 1000}[seed/12%3]
			s.Pool.Limit, s.Pool.SlotLimit = limit, []int{0, 2, 0, 4, 0, 9, 100}[seed/5%7]
			beginnings := [][]int32{s.tokens(70), s.tokens(70)}
			var oldest *Request
			length, since := 0, 0
			for now := range 600 {
				s.disturb(beginnings)
				s.advance()
				if len(s.Requests) == 0 || s.Requests[0].Stalled { // Its own reader has then cost it its pages.
					since = now
				} else if r := s.Requests[0]; r != oldest || len(r.Tokens) != length {
					oldest, length, since = r, len(r.Tokens), now
				}
				// It may have to be computed again, 8 rows at a time, in turns with eight others, and once more after a failure.
				if now-since > 2*9*130/8 {
					t.Fatal("the oldest request starves")
				}
			}
			for _, r := range s.Requests {
				r.Held, r.Stalled = false, false
			}
			s.drain()
			if s.Pool.Size() > limit+2 {
				t.Errorf("the pool has %d pages, and a limit of %d", s.Pool.Size(), limit)
			}
			preemptions += s.Preemptions
		})
	}
	if preemptions == 0 {
		t.Error("no pool was small enough to run out")
	}
}

var roomy = Config{Rows: 1024, BusyRows: 512, DraftRows: 16, Running: 64}

func TestARecurrentStateIsReusedFromSnapshots(t *testing.T) {
	s := newSimulation(t, roomy, 0)
	s.Pool.SlotLimit = 100
	first := s.submit(s.tokens(1100), 70)
	s.drain()
	for _, c := range []struct{ shared, want int }{{1170, 1168}, {1100, 1088}, {1150, 1088}, {1080, 0}} {
		r := s.submit(append(slices.Clone(first.Tokens[:c.shared]), 3), 1)
		s.drain()
		if r.Reused != c.want {
			t.Errorf("of %d tokens that are the same, %d were reused, want %d", c.shared, r.Reused, c.want)
		}
	}
}

func TestPromptsAreNotPadded(t *testing.T) {
	s := newSimulation(t, roomy, 0)
	s.submit(s.tokens(200), 1)
	for range 15 {
		s.submit(s.tokens(4), 1)
	}
	s.drain()
	if s.rows != 260 {
		t.Errorf("computed %d rows, want 260", s.rows)
	}
}

func TestABeginningIsComputedOnce(t *testing.T) {
	s := newSimulation(t, roomy, 0)
	beginnings := [][]int32{s.tokens(96), s.tokens(96)}
	for range 3 { // Some at once, and some in turns.
		for _, beginning := range beginnings {
			for range 4 {
				s.submit(slices.Concat(beginning, s.tokens(3)), 1)
			}
			s.drain()
		}
	}
	if want := 2*96 + 24*3; s.rows != want {
		t.Errorf("computed %d rows, want %d", s.rows, want)
	}
}

func TestAWindowFreesThePagesBehindIt(t *testing.T) {
	config := roomy
	config.Rows, config.Window = 32, 40
	s := newSimulation(t, config, 0)
	s.submit(s.tokens(300), 300)
	for s.advance() {
		if s.Pool.Used() > config.PagesHeld(600) || config.PagesHeld(600) > 6 {
			t.Fatalf("%d pages are in use", s.Pool.Used())
		}
	}
}

func TestAStalledRequestGivesWay(t *testing.T) {
	s := newSimulation(t, roomy, 0)
	s.Pool.Limit = 8
	stalled := s.submit(s.tokens(90), 9)
	stalled.Lockstep = true
	s.advance()
	s.advance()
	stalled.Held, stalled.Stalled = true, true
	s.submit(s.tokens(90), 9)
	for s.advance() {
	}
	if len(s.Requests) != 1 {
		t.Fatalf("%d requests are left, want the stalled one", len(s.Requests))
	}
	stalled.Held, stalled.Stalled = false, false
	s.drain()
}

func TestALongPromptLeavesRoomForDecoding(t *testing.T) {
	s := newSimulation(t, roomy, 0)
	decoding := s.submit(s.tokens(4), 100)
	s.advance()
	s.submit(s.tokens(4000), 1)
	for range 7 {
		s.advance()
		if s.inFlight.Parts[0].Request != decoding || s.inFlight.Rows != roomy.BusyRows {
			t.Fatalf("a step has %d rows", s.inFlight.Rows)
		}
	}
}
