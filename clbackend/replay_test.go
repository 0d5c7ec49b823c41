package clbackend

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/interp"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// replayAtSizes runs steps on fresh data several times for each size, and waits only then. It returns how the last run
// of each size was replayed.
func replayAtSizes(t *testing.T, b *Backend, times int, sizes ...int) (modes []string) {
	s, err := session.New(&onnx.Model{Graph: &onnx.Graph{}}, b, options.Options{})
	succeed(t, err)
	defer s.Close()
	worker, err := s.NewWorker()
	succeed(t, err)
	defer worker.Release()
	program := session.NewProgram(nil, func(_ *session.Trace, x []ir.Value) ([]ir.Value, error) { return []ir.Value{steps(x[0])}, nil })
	g := graph{random: rand.New(rand.NewPCG(3, 4))}
	for _, size := range sizes {
		var got, want []*tensor.Tensor
		for range times {
			x, outputs := g.fill(f32, []int{size}, 1), make([]session.Output, 1)
			succeed(t, worker.Run(program, []*device.Value{{Tensor: *x}}, outputs))
			right, err := interp.Evaluate(steps(ir.Constant(x)))
			succeed(t, err)
			got, want = append(got, &outputs[0].Into.Tensor), append(want, right)
		}
		succeed(t, worker.Finish())
		worker.EndRun()
		for i := range got {
			compare(t, i, got[i], want[i])
		}
		modes = append(modes, s.Stats().Replay)
	}
	return modes
}

func TestAnOutputMayOverlapAnInput(t *testing.T) {
	const length, pad = 5000, device.Alignment / 4
	s, err := session.New(&onnx.Model{Graph: &onnx.Graph{}}, cpuProfile.open(t), options.Options{})
	succeed(t, err)
	defer s.Close()
	worker, err := s.NewWorker()
	succeed(t, err)
	defer worker.Release()
	whole, err := s.Allocate(f32, []int{length + 2*pad})
	succeed(t, err)
	defer whole.Release()
	at := func(pads int) *device.Value {
		return &device.Value{Tensor: tensor.Tensor{Type: f32, Shape: []int{length}}, Region: device.Region{Buffer: whole.Region.Buffer, Offset: pads * device.Alignment}}
	}
	program := session.NewProgram(nil, func(_ *session.Trace, x []ir.Value) ([]ir.Value, error) { return []ir.Value{x[0].Flip(0)}, nil })
	g := graph{random: rand.New(rand.NewPCG(3, 4))}
	for pads := range 3 {
		x, got := g.fill(f32, []int{length}, 1), tensor.New(f32, length)
		succeed(t, worker.Queue.Write(at(1).Region, x.Data))
		succeed(t, worker.Run(program, []*device.Value{at(1)}, []session.Output{{Into: at(pads)}}))
		succeed(t, worker.Queue.Read(at(pads).Region, got.Data))
		succeed(t, worker.Finish())
		want, err := interp.Evaluate(ir.Constant(x).Flip(0))
		succeed(t, err)
		compare(t, pads, got, want)
	}
}

func TestTheDriversOwnCommandBuffers(t *testing.T) {
	needs(t, "command buffers", testDevice(t).CommandBuffers != "")
	b := cpuProfile.open(t)
	b.queues.Mode = "command_buffer"
	if modes := replayAtSizes(t, b, 1, 310, 300, 5000, 7); slices.Contains(modes, "list") {
		t.Errorf("replayed as %v", modes)
	}
	replayAtSizes(t, b, 3, 310, 5000)
}
