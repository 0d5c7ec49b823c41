package ortep

// #include "bridge.h"
import "C"

import (
	"context"
	"time"

	"github.com/ort-cl/ort_cl/core/status"
)

// Asking Python takes its interpreter's lock, which other threads may be using.
const pythonInterval = 100 * time.Millisecond

var (
	errInterrupted = status.Errorf(status.Cancelled, "Ctrl-C was pressed")
	never          = make(chan struct{})
)

// runContext is what cancels one run of a partition. Python tells nobody of Ctrl-C, so Done never fires, and the engine
// polls Err on the thread that ORT called. ORT has no function that reads RunOptions.terminate.
type runContext struct {
	context.Context //nolint:containedctx // It is one.
	asked           time.Time
	err             error
}

func newRunContext() *runContext {
	return &runContext{Context: context.Background(), asked: time.Now()}
}

func (*runContext) Done() <-chan struct{} { return never }

func (c *runContext) Err() error {
	if c.err == nil && time.Since(c.asked) > pythonInterval {
		if C.python_is_interrupted() {
			c.err = errInterrupted
		}
		c.asked = time.Now()
	}
	return c.err
}
