package cl

import (
	"testing"

	"github.com/ort-cl/ort_cl/internal/standin"
)

// The extension leaves it undefined what happens if a kernel's argument is deleted before the command buffer.
func TestACommandBufferKeepsItsArguments(t *testing.T) {
	if try(Choose(try(Devices()).must(t), "", -1)).must(t).Type != "cpu" {
		t.Skip("the stand-in driver wraps a CPU runtime")
	}
	driver := standin.Open(t, standin.Settings{"command_buffer": "1.0.0"})
	r := newRig(t, try(DevicesOf(driver.Path)).must(t)[0])
	recorded := try(r.queue.Record(func(q *Queue) error {
		succeed(t, q.Launch(r.kernel, rampLength, rampGroup))
		return q.Launch(r.kernel, rampLength, rampGroup)
	})).must(t)
	r.buffer.Release()
	if retained := driver.Count("clRetainMemObject"); retained != 1 {
		t.Fatalf("the buffer was retained %d times, want once", retained)
	}
	succeed(t, recorded.Enqueue(), r.queue.Finish())
}
