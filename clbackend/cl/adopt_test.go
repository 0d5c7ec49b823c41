package cl

import (
	"testing"

	"github.com/ort-cl/ort_cl/core/status"
)

func TestAdoptedObjectsOutliveTheirOwners(t *testing.T) {
	own, other := defaultRig(t), defaultRig(t)
	const outOfOrder = 1
	unordered := &Queue{object: try(own.context.create(createCommandQueue, own.context.handle, own.context.Device.handle, outOfOrder)).must(t)}
	defer unordered.Release()
	wantError(t, try(Adopt(own.context.handle, 0)).err, status.InvalidArgument, "both")
	wantError(t, try(Adopt(own.context.handle, other.queue.handle)).err, status.InvalidArgument, "another context")
	wantError(t, try(Adopt(own.context.handle, unordered.handle)).err, status.InvalidArgument, "out of order")

	var adopted rig
	adopted.context = try(Adopt(own.context.handle, own.queue.handle)).must(t)
	adopted.queue = try(adopted.context.NewQueue(false)).must(t)
	adopted.buffer = try(adopted.context.AdoptBuffer(own.buffer.handle)).must(t)
	if adopted.queue.handle != own.queue.handle || adopted.buffer.Size() != own.buffer.Size() {
		t.Errorf("adopted %+v, from %+v", adopted, own)
	}
	const readOnly = 1 << 2
	constant := try(own.context.newBuffer(readOnly, 8)).must(t)
	wantError(t, try(adopted.context.AdoptBuffer(constant.handle)).err, status.InvalidArgument, "CL_MEM_READ_WRITE")
	wantError(t, try(adopted.context.AdoptBuffer(other.buffer.handle)).err, status.InvalidArgument, "another context")

	own.buffer.Release()
	own.queue.Release()
	own.context.Release()
	adopted.program = try(adopted.context.BuildSource(rampSource, "")).must(t)
	exercise(t, adopted)
}
