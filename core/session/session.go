// Package session binds tensors to a model and runs it. A graph is compiled at its first run, and again only for
// inputs that break an assumption made then.
//
// A run goes from Session.Run, which checks it against the model (model.go), to a Worker. That finds a variant of the
// Program (program.go) or traces one (trace.go, compile.go), goes through its segments (segment.go), and has package execute
// queue each one's work.
package session

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/ort-cl/ort_cl/core/compile"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/execute"
	"github.com/ort-cl/ort_cl/core/lower"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/weights"
	"github.com/ort-cl/ort_cl/internal/recent"
)

// Session is a model on a device. It is safe for concurrent use, except for Close.
type Session struct {
	model    *onnx.Model
	device   device.Device
	options  options.Options
	compiler *compile.Compiler
	weights  *weights.Store
	draws    atomic.Int64
	// compiling adds up nanoseconds.
	compiling atomic.Int64

	lock     sync.Mutex
	programs recent.List[namedProgram]
	idle     []*Worker
	last     execute.Activity
}

// New checks that every node is supported. The model and the device must outlive the session.
func New(model *onnx.Model, dev device.Device, opts options.Options) (*Session, error) {
	if err := lower.Check(model); err != nil {
		return nil, err
	}
	compiler := &compile.Compiler{Device: dev, Options: opts}
	s := &Session{model: model, device: dev, options: opts, compiler: compiler, weights: weights.NewStore(compiler, model.CheckFiles)}
	s.last.Reset()
	return s, nil
}

// Model returns the session's model.
func (s *Session) Model() *onnx.Model { return s.model }

// Device returns the device that it runs on.
func (s *Session) Device() device.Device { return s.device }

// Close frees the device's memory, apart from the values that callers hold. It waits for what cancelled runs have left.
func (s *Session) Close() {
	_ = s.compiler.Abandoned.Wait(context.Background())
	for _, worker := range s.idle {
		worker.Release()
	}
	s.idle = nil
	s.weights.Release()
}
