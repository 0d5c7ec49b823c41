package refcount

import (
	"sync"
	"sync/atomic"
	"testing"
)

func TestDestroysWhenTheLastUserLeaves(t *testing.T) {
	// Each letter is a call: Acquire, an acquire that must Fail, reTain, Release, Close. Only the last may destroy.
	for _, calls := range []string{"C", "ARC", "ACR", "ACCR", "ACFR", "ACTRR", "TACRR"} {
		destroyed := 0
		count := New(func() { destroyed++ })
		for i, call := range calls {
			if destroyed != 0 {
				t.Fatalf("%s: destroyed before call %d", calls, i)
			}
			switch call {
			case 'A', 'F':
				if got := count.Acquire(); got != (call == 'A') {
					t.Errorf("%s: call %d returned %v", calls, i, got)
				}
			case 'T':
				count.Retain()
			case 'R':
				count.Release()
			case 'C':
				count.Close()
			}
		}
		count.Close()
		if destroyed != 1 {
			t.Errorf("%s: destroyed %d times", calls, destroyed)
		}
	}
}

func TestCloseRacesWithUsers(t *testing.T) {
	var destroyed atomic.Int32
	count := New(func() { destroyed.Add(1) })
	var started, users sync.WaitGroup
	for range 8 {
		started.Add(1)
		users.Go(func() {
			for started.Done(); count.Acquire(); count.Release() {
				if destroyed.Load() != 0 {
					t.Error("destroyed while in use")
				}
			}
		})
	}
	started.Wait()
	count.Close()
	users.Wait()
	if destroyed.Load() != 1 {
		t.Errorf("destroyed %d times", destroyed.Load())
	}
}
