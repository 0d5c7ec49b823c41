package generate

import (
	"runtime"
	"time"
)

// Waking a thread takes about 0.1 ms, which is several percent of a small model's prompt. So the engine and a reader
// spin for a moment before they sleep.
const (
	// quickStart is the longest wait for a first token in which that shows.
	quickStart = 5 * time.Millisecond
	// quickReturn is long enough for a caller to take one answer and ask for the next.
	quickReturn = time.Millisecond
)

// spinForFirstToken keeps one reader awake, if the last first token was quick.
func (s *Stream) spinForFirstToken() {
	if !s.begun.Load() && s.generator.wasQuick.Swap(false) {
		spinUntil(s.start.Add(quickStart), s.begun.Load)
	}
}

// spinForOrders keeps the engine awake once it has nothing to do.
func (g *Generator) spinForOrders() {
	spinUntil(time.Now().Add(quickReturn), func() bool { return len(g.woken) > 0 })
}

// spinUntil returns at once unless there are cores to spare.
func spinUntil(deadline time.Time, ready func() bool) {
	if runtime.GOMAXPROCS(0) <= 2 {
		return
	}
	for !ready() && time.Until(deadline) > 0 { //nolint:revive // It spins.
	}
}
