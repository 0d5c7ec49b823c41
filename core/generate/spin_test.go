package generate

import (
	"runtime"
	"testing"
	"time"
)

func TestSpinningNeedsSpareCores(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	for _, c := range []struct {
		cores int
		wait  time.Duration
		looks int
	}{{2, time.Hour, 0}, {3, time.Hour, 5}, {3, -time.Second, 1}} {
		runtime.GOMAXPROCS(c.cores)
		looks := 0
		spinUntil(time.Now().Add(c.wait), func() bool {
			looks++
			return looks == 5
		})
		if looks != c.looks {
			t.Errorf("with %d cores and %v left it looked %d times, want %d", c.cores, c.wait, looks, c.looks)
		}
	}
}
