package cl

import (
	"bytes"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/ort-cl/ort_cl/core/status"
)

const rampSource = `
kernel void ramp(global long *out, ulong base, int step) {
	out[get_global_id(0)] = base + (long)step * get_global_id(0) + get_local_size(0);
}`

// result lets a call that returns a value and an error be checked in one expression.
type result[T any] struct {
	value T
	err   error
}

func try[T any](value T, err error) result[T] { return result[T]{value, err} }

func (r result[T]) must(t testing.TB) T {
	t.Helper()
	succeed(t, r.err)
	if owned, ok := any(r.value).(interface{ Release() }); ok {
		t.Cleanup(owned.Release)
	}
	return r.value
}

func succeed(t testing.TB, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func wantError(t *testing.T, err error, code status.Code, parts ...string) {
	t.Helper()
	if status.CodeOf(err) != code {
		t.Fatalf("got code %d (%v), want %d", status.CodeOf(err), err, code)
	}
	for _, part := range parts {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q doesn't say %q", err, part)
		}
	}
}

// rig is a device with the ramp kernel ready to launch.
type rig struct {
	context *Context
	queue   *Queue
	program *Program
	kernel  *Kernel
	buffer  *Buffer
}

const rampLength, rampGroup = 8, 4

func newRig(t testing.TB, device *Device) rig {
	t.Helper()
	var r rig
	r.context = try(device.NewContext()).must(t)
	r.queue = try(r.context.NewQueue(true)).must(t)
	r.program = try(r.context.BuildSource(rampSource, "")).must(t)
	r.kernel = try(r.program.NewKernel("ramp")).must(t)
	r.buffer = try(r.context.NewBuffer(8 * rampLength)).must(t)
	succeed(t, r.kernel.SetBuffer(0, r.buffer), r.kernel.SetUint64(1, 1<<40), r.kernel.SetInt32(2, -3))
	return r
}

func defaultRig(t testing.TB) rig {
	t.Helper()
	return newRig(t, try(Choose(try(Devices()).must(t), "", -1)).must(t))
}

// exercise calls every function of the binding, so that a wrong slot or constant shows.
func exercise(t *testing.T, r rig) {
	t.Helper()
	reloaded := try(r.context.BuildBinary(try(r.program.Binary()).must(t), "")).must(t)
	kernel := try(reloaded.NewKernel("ramp")).must(t)
	succeed(t, kernel.SetBuffer(0, r.buffer), kernel.SetUint64(1, 1<<40), kernel.SetInt32(2, -3))
	if limit := try(kernel.MaxWorkGroup()).must(t); limit < rampGroup || limit > 1<<16 {
		t.Errorf("the kernel's work-group limit is %d", limit)
	}
	launched := try(r.queue.LaunchEvent(kernel, rampLength, rampGroup)).must(t)
	pinned := try(r.context.NewPinned(r.queue, 8*rampLength)).must(t)
	read := try(r.queue.ReadEvent(r.buffer, 0, pinned.Bytes)).must(t)
	succeed(t, r.queue.Flush(), read.Wait())
	for i := range rampLength {
		if got, want := binary.LittleEndian.Uint64(pinned.Bytes[8*i:]), uint64(1<<40-3*i+rampGroup); got != want {
			t.Errorf("element %d is %d, want %d", i, got, want)
		}
	}
	if start, end, err := launched.Times(); err != nil || start == 0 || end < start {
		t.Errorf("the launch ran from %d to %d, %v", start, end, err)
	}

	other, got := try(r.context.NewBuffer(32)).must(t), make([]byte, 12)
	succeed(t, r.queue.Write(r.buffer, 2, []byte("abcdefghij"), true), r.queue.Zero(r.buffer, 5, 3), r.queue.Zero(other, 0, 32),
		r.queue.Copy(other, 17, r.buffer, 3, 8), r.queue.Read(other, 16, got, false), r.queue.Finish())
	if want := []byte("\x00bc\x00\x00\x00ghi\x00\x00\x00"); !bytes.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestEveryCallOnEveryDevice(t *testing.T) {
	for _, device := range try(Devices()).must(t) {
		t.Run(device.Name, func(t *testing.T) { exercise(t, newRig(t, device)) })
	}
}

func TestHotCallsDoNotAllocate(t *testing.T) {
	r := defaultRig(t)
	pinned, ordinary := try(r.context.NewPinned(r.queue, 8)).must(t), make([]byte, 8)
	allocations := testing.AllocsPerRun(100, func() {
		succeed(t, r.kernel.SetBuffer(0, r.buffer), r.kernel.SetUint64(1, 1<<40), r.kernel.SetInt32(2, 1000),
			r.queue.Write(r.buffer, 0, ordinary, false), r.queue.Launch(r.kernel, rampLength, rampGroup),
			r.queue.Copy(r.buffer, 8, r.buffer, 0, 8), r.queue.Zero(r.buffer, 16, 8))
		event, err := r.queue.ReadEvent(r.buffer, 0, pinned.Bytes)
		succeed(t, err, r.queue.Flush(), event.Wait(), r.queue.Finish())
		event.Release()
	})
	if allocations != 0 {
		t.Errorf("a step allocates %v times", allocations)
	}
}

func TestEmptyCommandsDoNothing(t *testing.T) {
	r := defaultRig(t)
	succeed(t, r.queue.Launch(r.kernel, 0, rampGroup), r.queue.Write(r.buffer, 0, nil, true), r.queue.Zero(r.buffer, 0, 0),
		r.queue.Copy(r.buffer, 0, r.buffer, 0, 0), try(r.queue.ReadEvent(r.buffer, 0, nil)).must(t).Wait())
	if try(r.queue.LaunchEvent(r.kernel, 0, rampGroup)).must(t) != (Event{}) {
		t.Error("an empty launch reached the driver")
	}
}

func TestErrorsNameTheCall(t *testing.T) {
	r := defaultRig(t)
	wantError(t, try(r.context.BuildSource("kernel void f() { no_such_name; }", "")).err, status.DeviceError, "clBuildProgram", "no_such_name")
	wantError(t, try(r.program.NewKernel("absent")).err, status.DeviceError, "absent", "CL_INVALID_KERNEL_NAME")
	if r.context.Device.Type == "cpu" { // NVIDIA's driver allocates at a buffer's first use.
		wantError(t, try(r.context.NewBuffer(1<<50)).err, status.OutOfMemory, "clCreateBuffer", "1125899906842624 bytes")
	}
	wantError(t, try(r.context.NewBuffer(0)).err, status.InvalidArgument, "0 bytes")
	wantError(t, r.kernel.SetInt32(3, 0), status.DeviceError, "argument 3 of kernel ramp", "CL_INVALID_ARG_INDEX")
	wantError(t, r.queue.Launch(r.kernel, 7, 4), status.InvalidArgument, "ramp", "whole groups")
	wantError(t, r.queue.Read(r.buffer, 60, make([]byte, 8), true), status.InvalidArgument, "clEnqueueReadBuffer", "buffer of 64")
	r.buffer.Release()
	wantError(t, r.kernel.SetBuffer(0, r.buffer), status.Fail, "released")
	r.queue.Release()
	wantError(t, r.queue.Finish(), status.Fail, "clFinish", "released")
}

func BenchmarkSetArgument(b *testing.B) {
	r := defaultRig(b)
	for b.Loop() {
		if err := r.kernel.SetUint64(1, 7); err != nil {
			b.Fatal(err)
		}
	}
}
