package ortcl_test

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"testing"
	"time"

	"github.com/ort-cl/ort_cl/clbackend"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A builder writes a graph from x, which is float32 [batch,8].
type builder struct{ onnx.Graph }

func (b *builder) node(op string, inputs ...string) string {
	name := fmt.Sprint("v", len(b.Nodes))
	b.Nodes = append(b.Nodes, &onnx.Node{Op: op, Inputs: inputs, Outputs: []string{name}})
	return name
}

func (b *builder) constant(t *tensor.Tensor) string {
	name := fmt.Sprint("w", len(b.Initializers))
	b.Initializers[name] = t
	return name
}

func (b *builder) weights(shape ...int) string {
	return b.constant(ramp(len(b.Initializers), shape...))
}

func ramp(start int, shape ...int) *tensor.Tensor {
	t := tensor.New(tensor.Float32, shape...)
	for i := range t.Len() {
		t.SetFloat(i, float64((start+i)%97)/97-0.4)
	}
	return t
}

// A layer adds some nodes, and returns its result.
type layer func(b *builder, x string) string

var layers = map[string]layer{
	"elementwise": func(b *builder, x string) string { return b.node("Tanh", b.node("Add", x, b.weights(8))) },
	"residual": func(b *builder, x string) string {
		product := b.node("MatMul", b.node("LayerNormalization", x, b.weights(8)), b.weights(8, 8))
		return b.node("Add", x, b.node("Relu", b.node("Add", product, b.weights(8))))
	},
	"shape arithmetic": func(b *builder, x string) string {
		return b.node("Softmax", b.node("Reshape", x, b.node("Abs", b.node("Shape", x))))
	},
	"sizes read back": func(b *builder, x string) string {
		one := b.node("CastLike", b.node("Sign", b.node("ReduceL1", x)), b.node("Shape", x))
		shape := b.node("Mul", b.node("Squeeze", one), b.constant(tensor.Of(tensor.Int64, []int{2}, -1, 8)))
		return b.node("Reshape", b.node("Cos", x), shape)
	},
}

func twoSegments(b *builder, x string) string {
	return layers["residual"](b, layers["sizes read back"](b, x))
}

func stack(repeated layer, nodes int) *onnx.Model {
	b, x := &builder{}, "x"
	b.Initializers = map[string]*tensor.Tensor{}
	for len(b.Nodes) < nodes {
		x = repeated(b, x)
	}
	b.Inputs = []onnx.ValueInfo{{Name: "x", Type: onnx.Type{HasShape: true, Shape: []onnx.Dim{{Size: -1}, {Size: 8}}}}}
	b.Outputs = []onnx.ValueInfo{{Name: x}}
	return &onnx.Model{Graph: &b.Graph, Opsets: map[string]int{"": 21}}
}

// load returns a function that runs the model on a batch, and one that closes it.
func load(tb testing.TB, model *onnx.Model, cache string) (run func(batch int) []byte, release func()) {
	tb.Helper()
	opts := must(options.Parse(map[string]string{"cache_dir": cache}))
	backend := must(clbackend.Open(opts))
	s := must(session.New(model, backend, opts))
	outputs := []session.Output{{Name: model.Graph.Outputs[0].Name}}
	run = func(batch int) []byte {
		results := must(s.Run(tb.Context(), map[string]*device.Value{"x": {Tensor: *ramp(batch, batch, 8)}}, outputs))
		s.Stats()
		return results[0].Data
	}
	return run, func() {
		s.Close()
		backend.Close()
	}
}

// This is for the race detector. tests/test_load.py has more kinds of model.
func TestThreadsGetTheSerialBits(t *testing.T) {
	const threads, runs = 8, 30
	model := stack(twoSegments, 1)
	cache := t.TempDir() + "/cache"
	serial, release := load(t, model, cache)
	defer release()
	var want [threads][]byte
	for i := range want {
		want[i] = serial(1 + i)
	}
	shared, releaseShared := load(t, model, cache)
	defer releaseShared()
	var running sync.WaitGroup
	for thread := range threads {
		running.Go(func() {
			own, releaseOwn := load(t, model, cache)
			defer releaseOwn()
			for i := thread; i < thread+runs; i++ {
				if !bytes.Equal(shared(1+i%threads), want[i%threads]) || !bytes.Equal(own(1+i%threads), want[i%threads]) {
					t.Errorf("thread %d got other bits for a batch of %d", thread, 1+i%threads)
				}
			}
		})
	}
	running.Wait()
}

// Runs are cancelled at ever later moments, beside one another, until one gets through.
func TestThreadsThatCancelLeaveTheSessionRight(t *testing.T) {
	model := stack(twoSegments, 1)
	cache := t.TempDir() + "/cache"
	opts := must(options.Parse(map[string]string{"cache_dir": cache}))
	backend := must(clbackend.Open(opts))
	defer backend.Close()
	s := must(session.New(model, backend, opts))
	defer s.Close()
	got := make([][]byte, 4)
	var running sync.WaitGroup
	for thread := range got {
		running.Go(func() {
			for patience := time.Microsecond; got[thread] == nil; patience *= 2 {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				inputs := map[string]*device.Value{"x": {Tensor: *ramp(2, 2, 8)}}
				results, err := s.Run(ctx, inputs, []session.Output{{Name: model.Graph.Outputs[0].Name}})
				cancel()
				if err == nil {
					got[thread] = results[0].Data
				} else if status.CodeOf(err) != status.Cancelled {
					t.Error(err)
					return
				}
			}
		})
	}
	running.Wait()
	serial, release := load(t, model, cache)
	defer release()
	for thread, data := range got {
		if !bytes.Equal(data, serial(2)) {
			t.Errorf("thread %d got other bits", thread)
		}
	}
}

// Allocation stands for time, which BenchmarkFirstRun measures.
func TestLoadingAllocatesInProportionToTheNodes(t *testing.T) {
	// A real stack of 512 MB then serves the limit of a million nodes.
	defer debug.SetMaxStack(debug.SetMaxStack(4 << 20))
	cache := t.TempDir() + "/cache"
	for name, repeated := range layers {
		allocated := func(nodes int) float64 {
			var before, after runtime.MemStats
			model := stack(repeated, nodes)
			runtime.ReadMemStats(&before)
			run, release := load(t, model, cache)
			defer release()
			run(3)
			runtime.ReadMemStats(&after)
			return float64(after.TotalAlloc - before.TotalAlloc)
		}
		if ratio := allocated(8000) / allocated(800); ratio > 12 {
			t.Errorf("%s: ten times the nodes allocate %.1f times as much", name, ratio)
		}
	}
}

func BenchmarkFirstRun(b *testing.B) {
	for name, repeated := range layers {
		for _, nodes := range []int{2000, 20_000} {
			b.Run(fmt.Sprint(name, "/", nodes), func(b *testing.B) {
				model, cache := stack(repeated, nodes), b.TempDir()+"/cache"
				first := func() {
					run, release := load(b, model, cache)
					defer release()
					run(3)
				}
				first() // which leaves the driver nothing to compile
				b.ReportAllocs()
				for b.Loop() {
					first()
				}
			})
		}
	}
}
