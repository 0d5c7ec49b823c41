// Package background lets a cancelled caller walk away from work that can't be interrupted, such as a driver's
// compilation or a running kernel.
//
// Contexts are polled, on the caller's goroutine. So one whose Done never fires still works, if it isn't nil.
package background

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ort-cl/ort_cl/core/status"
)

const pollInterval = 10 * time.Millisecond

// Group counts work that has been abandoned and hasn't ended.
type Group struct{ running atomic.Int64 }

// All is the work of every group.
var All Group

// OnAbandon is called whenever work is abandoned, or may be left running at exit. Set it before any begins.
var OnAbandon = func() {}

// Do returns what work does, or else ctx's error soon after there is one. The work then goes on with a context that is
// cancelled, and its result is dropped. So it must not touch the caller's memory, or return what needs releasing.
func Do[T any](ctx context.Context, g *Group, work func(context.Context) (T, error)) (T, error) {
	var zero T
	if ctx.Done() == nil {
		return work(ctx)
	}
	own, cancel := context.WithCancel(context.Background())
	defer cancel()
	var result T
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		if thrown := status.Attempt(func() { result, err = work(own) }); thrown != nil {
			err = thrown
		}
	}()
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-done:
			return result, err
		case <-ticker.C:
		}
	}
	g.abandon(done)
	return zero, ctx.Err()
}

func (g *Group) abandon(done <-chan struct{}) {
	g.running.Add(1)
	All.running.Add(1)
	OnAbandon()
	go func() {
		<-done
		All.running.Add(-1)
		g.running.Add(-1)
	}()
}

// begun holds a function that cancels each piece of work from Begin.
var begun sync.Map

// Begin counts work that no caller waits for, until done is called. Its context is cancelled by that, and by StopAll.
func Begin(parent context.Context) (ctx context.Context, done func()) {
	ctx, cancel := context.WithCancel(parent)
	All.running.Add(1)
	begun.Store(ctx, cancel)
	return ctx, func() {
		cancel()
		begun.Delete(ctx)
		All.running.Add(-1)
	}
}

// StopAll cancels the work from Begin, since the process is about to exit.
func StopAll() {
	for _, cancel := range begun.Range {
		cancel.(context.CancelFunc)()
	}
}

// Wait returns once the group is empty, which it nearly always is.
func (g *Group) Wait(ctx context.Context) error {
	return Until(ctx, func() bool { return g.running.Load() == 0 })
}

// Until returns once ready does, or else with ctx's error.
func Until(ctx context.Context, ready func() bool) error {
	for !ready() {
		if err := ctx.Err(); err != nil {
			return err
		}
		time.Sleep(pollInterval)
	}
	return nil
}
