package ortep

// #include "bridge.h"
import "C"

import (
	"context"
	"sync"
	"time"

	"github.com/ort-cl/ort_cl/core/status"
)

// Asking Python takes its interpreter's lock, which other threads may be using.
const pythonInterval = 100 * time.Millisecond

var (
	errTerminated  = status.Errorf(status.Cancelled, "its RunOptions have the terminate flag set")
	errInterrupted = status.Errorf(status.Cancelled, "Ctrl-C was pressed")
	never          = make(chan struct{})
)

var lookForTerminateFlag = sync.OnceFunc(func() {
	if !C.find_terminate_flag() {
		status.Logf(status.Warning, "with this ONNX Runtime, RunOptions.terminate takes effect only between partitions")
	}
})

// runContext is what cancels one run of a partition. ORT tells nobody when that happens, so Done never fires, and
// the engine polls Err on the thread that ORT called.
type runContext struct {
	context.Context //nolint:containedctx // It is one.
	// terminate is nil if the flag can't be seen.
	terminate *C.char
	asked     time.Time
	err       error
}

func newRunContext(terminate *C.char) *runContext {
	return &runContext{Context: context.Background(), terminate: terminate, asked: time.Now()}
}

func (*runContext) Done() <-chan struct{} { return never }

func (c *runContext) Err() error {
	switch {
	case c.err != nil:
	case c.terminate != nil && *c.terminate != 0:
		c.err = errTerminated
	case time.Since(c.asked) > pythonInterval:
		if C.python_is_interrupted() {
			c.err = errInterrupted
		}
		c.asked = time.Now()
	}
	return c.err
}
