package session

import (
	"context"
	"errors"
	"reflect"
	"testing"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// idleDevice computes nothing, so that the session's own work can be counted. Whatever else is asked of it panics.
type idleDevice struct {
	device.Device
	held int
	// awaited counts the builds that have been waited for, and failures is how many of the next ones fail.
	awaited, failures int
}

type idleBuffer struct {
	owner *idleDevice
	size  int
}

type idleQueue struct{ device.Queue }

type idleRecording struct{ device.Recording }

func (*idleDevice) MaxAlloc() int                                     { return 1 << 30 }
func (*idleDevice) Target() ir.Target                                 { return ir.Target{} }
func (*idleDevice) Images() device.Images                             { return device.Images{} }
func (*idleDevice) NewQueue() (device.Queue, error)                   { return idleQueue{}, nil }
func (*idleDevice) Select(ir.Value, ir.Uses) ([]device.Launch, error) { return nil, nil }

var errBuild = errors.New("the compiler was killed")

func (d *idleDevice) Await([]device.Kernel) error {
	d.awaited++
	if d.failures > 0 {
		d.failures--
		return errBuild
	}
	return nil
}

func (*idleDevice) Build(context.Context, []device.Launch, func(ir.Value) (tensor.DType, bool)) ([]device.Kernel, error) {
	return nil, nil
}

func (d *idleDevice) Alloc(bytes int) (device.Buffer, error) {
	d.held += bytes
	return &idleBuffer{d, bytes}, nil
}

func (b *idleBuffer) Size() int             { return b.size }
func (b *idleBuffer) Whole() (uintptr, int) { return reflect.ValueOf(b).Pointer(), 0 }
func (b *idleBuffer) Release()              { b.owner.held -= b.size }

func (idleQueue) Record([]device.Step) (device.Recording, error) { return idleRecording{}, nil }
func (idleRecording) Replay(device.Frame) error                  { return nil }

func TestASizeThatChangesNeitherCompilesNorAllocates(t *testing.T) {
	s, err := New(&onnx.Model{Graph: &onnx.Graph{}}, &idleDevice{}, options.Options{})
	if err != nil {
		t.Fatal(err)
	}
	worker, _ := s.NewWorker()
	traces := 0
	program := NewProgram(nil, func(t *Trace, in []ir.Value) ([]ir.Value, error) {
		traces++
		return []ir.Value{ir.Full(tensor.Int32, sym.Shape{}, t.Size(in[0]).Min(1000))}, nil
	})
	inputs, outputs := []*device.Value{{Tensor: *tensor.New(tensor.Int32)}}, []Output{{OnDevice: true}}
	step := func() {
		inputs[0].SetInt(0, inputs[0].Int(0)+1)
		if err := worker.Run(program, inputs, outputs); err != nil {
			t.Fatal(err)
		}
		worker.EndRun()
	}
	step()
	if allocations := testing.AllocsPerRun(100, step); allocations > 0 || traces != 1 {
		t.Errorf("a run made %v allocations, and there were %d traces", allocations, traces)
	}
	inputs[0].SetInt(0, 1000)
	step()
	if traces != 2 {
		t.Errorf("there were %d traces after a guard failed, want 2", traces)
	}
}

func TestARunBuildsAgainWhatFailedAhead(t *testing.T) {
	for failures, want := range map[int]error{1: nil, 2: errBuild} {
		s, err := New(&onnx.Model{Graph: &onnx.Graph{}}, &idleDevice{failures: failures}, options.Options{})
		if err != nil {
			t.Fatal(err)
		}
		program := NewProgram(nil, func(*Trace, []ir.Value) ([]ir.Value, error) {
			return []ir.Value{ir.Full(tensor.Int32, sym.Shape{}, 1)}, nil
		})
		worker, _ := s.NewWorker()
		worker.Ahead = true
		if err := worker.Prepare(program, nil, []Output{{OnDevice: true}}); err != nil {
			t.Fatal(err)
		}
		worker.Ahead = false
		if err := worker.Run(program, nil, []Output{{OnDevice: true}}); !errors.Is(err, want) {
			t.Errorf("after %d failures: got %v, want %v", failures, err, want)
		}
	}
}

func TestARunWaitsOnlyForItsOwnVariant(t *testing.T) {
	dev := &idleDevice{}
	s, err := New(&onnx.Model{Graph: &onnx.Graph{}}, dev, options.Options{})
	if err != nil {
		t.Fatal(err)
	}
	program := NewProgram(nil, func(t *Trace, in []ir.Value) ([]ir.Value, error) {
		return []ir.Value{ir.Full(tensor.Int32, sym.Shape{}, t.Size(in[0]).Fix())}, nil
	})
	worker, _ := s.NewWorker()
	inputs := []*device.Value{{Tensor: *tensor.New(tensor.Int32)}}
	for i, size := range []int64{5, 6, 5} {
		inputs[0].SetInt(0, size)
		worker.Ahead = i < 2
		if err := worker.Prepare(program, inputs, []Output{{OnDevice: true}}); err != nil {
			t.Fatal(err)
		}
	}
	if dev.awaited != 1 {
		t.Errorf("%d variants were waited for, want 1", dev.awaited)
	}
}

func TestThePoolKeepsOnlyWhatTheLastRunUsed(t *testing.T) {
	dev := &idleDevice{}
	p := pool{device: dev}
	take := func(bytes int) *device.Value {
		v, _ := p.take(tensor.Uint8, []int{bytes})
		return v
	}
	live, dead := take(1024), take(1024)
	p.sweep(0, []*tensor.Tensor{tensor.SequenceOf(tensorOf(live))})
	if again := take(1024); again.Region != dead.Region || take(1024).Region == live.Region {
		t.Error("a sweep didn't lend exactly the dead block again")
	}
	p.recycle()
	take(4096)
	p.recycle()
	if dev.held != 4096 {
		t.Errorf("%d bytes are held after a run that used 4096", dev.held)
	}
	p.release()
	if dev.held != 0 {
		t.Errorf("%d bytes are held after release", dev.held)
	}
}
