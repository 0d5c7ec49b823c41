package clbackend

import (
	"context"
	"testing"

	"github.com/ort-cl/ort_cl/clbackend/trial"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/tensor"
)

func TestHostMemoryIsSharedWhereThatIsSafe(t *testing.T) {
	const count = 1 << 18
	m := misbehave(t, nil)
	if !m.device.UnifiedMemory {
		t.Skip("this device has memory of its own")
	}
	declared := func(name string) []onnx.ValueInfo {
		return []onnx.ValueInfo{{Name: name, Type: onnx.Type{HasShape: true, Elem: f32, Shape: []onnx.Dim{{Size: count}}}}}
	}
	// An output that overwrote its input early would show.
	node := &onnx.Node{Op: "Softmax", Inputs: []string{"x"}, Outputs: []string{"y"}}
	s, err := session.New(&onnx.Model{Opsets: map[string]int{"": 13}, Graph: &onnx.Graph{Inputs: declared("x"), Outputs: declared("y"), Nodes: []*onnx.Node{node}}},
		m.open(t, cpuProfile.device, options.Options{}), options.Options{})
	succeed(t, err)
	defer s.Close()
	// Each is a float's offset in one array, and the copies that it takes.
	var want *tensor.Tensor
	for _, c := range []struct{ x, y, copies int }{{1, 2*count + 1, 2}, {0, 2 * count, 0}, {1, 2 * count, 1}, {0, 16, 1}} {
		memory := tensor.New(f32, 4*count).Data
		at := func(offset int) *device.Value {
			return &device.Value{Tensor: tensor.Tensor{Type: f32, Shape: []int{count}, Data: memory[4*offset:][:4*count]}}
		}
		copy(at(c.x).Data, trial.MadeUp(f32, count).Data)
		m.Set(t, nil)
		_, err := s.Run(context.Background(), map[string]*device.Value{"x": at(c.x)}, []session.Output{{Name: "y", Into: at(c.y)}})
		succeed(t, err)
		if want == nil {
			want = &at(c.y).Tensor
		}
		compare(t, 0, &at(c.y).Tensor, want)
		if got := m.Count("clEnqueueWriteBuffer") + m.Count("clEnqueueReadBuffer"); c.copies < 2 && got != c.copies {
			t.Errorf("%+v made %d copies", c, got)
		}
	}
}
