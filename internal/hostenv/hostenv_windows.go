package hostenv

import (
	"os"
	"sync/atomic"

	"github.com/ort-cl/ort_cl/core/status"
)

var level atomic.Value

func init() { level.Store(os.Getenv(status.LevelVariable)) }

// Refresh only follows the log's level, since on Windows Go reads the process's own variables.
func Refresh() {
	if now := os.Getenv(status.LevelVariable); level.Swap(now) != now {
		status.SetLevelFromEnvironment()
	}
}
