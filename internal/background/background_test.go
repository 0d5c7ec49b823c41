package background

import (
	"context"
	"errors"
	"testing"

	"github.com/ort-cl/ort_cl/core/status"
)

func TestAbandonedWorkIsToldAndCounted(t *testing.T) {
	var g Group
	ctx, cancel := context.WithCancel(t.Context())
	told, release := make(chan struct{}), make(chan struct{})
	_, err := Do(ctx, &g, func(own context.Context) (int, error) {
		cancel()
		<-own.Done()
		close(told)
		<-release
		return 1, nil
	})
	<-told
	if !errors.Is(err, context.Canceled) || g.Wait(ctx) == nil || All.Wait(ctx) == nil {
		t.Errorf("got %v, or the work isn't counted while it runs", err)
	}
	close(release)
	if err := errors.Join(g.Wait(t.Context()), All.Wait(ctx)); err != nil {
		t.Error(err)
	}
}

func TestWhatWorkThrowsIsItsError(t *testing.T) {
	_, err := Do(t.Context(), new(Group), func(context.Context) (int, error) {
		status.Throw(status.OutOfMemory, "no room")
		return 0, nil
	})
	if status.CodeOf(err) != status.OutOfMemory {
		t.Errorf("got %v", err)
	}
}
