package clbackend

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/ort-cl/ort_cl/clbackend/dispatch"
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/trial"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/generate"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/model"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// An offline device selects kernels as a Backend does, and then only keeps their source. Its queues do nothing.
type offline struct {
	*Backend
	lock    sync.Mutex
	kernels map[string]*dispatch.Launch // by source
}

func newOffline(t *testing.T, dev impl.Device) *offline {
	context, err := testDevice(t).SharedContext()
	succeed(t, err)
	b, err := newBackend(context, dev, options.Options{Storage: "buffer"})
	succeed(t, err)
	t.Cleanup(b.Close)
	return &offline{Backend: b, kernels: map[string]*dispatch.Launch{}}
}

func (o *offline) Build(_ context.Context, launches []device.Launch, storage func(ir.Value) (tensor.DType, bool)) ([]device.Kernel, error) {
	o.lock.Lock()
	defer o.lock.Unlock()
	for _, l := range launches {
		o.kernels[l.(*dispatch.Launch).Kernel.Source(emit.Storage(storage))] = l.(*dispatch.Launch)
	}
	return make([]device.Kernel, len(launches)), nil
}

func (*offline) Await([]device.Kernel) error     { return nil }
func (*offline) NewQueue() (device.Queue, error) { return idle{}, nil }

// idle is a queue, and its recordings.
type idle struct{}

func (idle) Write(device.Region, []byte) error                           { return nil }
func (idle) Read(device.Region, []byte) error                            { return nil }
func (idle) Copy(_, _ device.Region, _ int) error                        { return nil }
func (idle) Zero(device.Region, int) error                               { return nil }
func (idle) Record([]device.Step) (device.Recording, error)              { return idle{}, nil }
func (idle) Finish() (int, error)                                        { return 0, nil }
func (idle) Wait() error                                                 { return nil }
func (idle) Post(int, device.Region, int) error                          { return nil }
func (idle) Collect(int, []byte) (bool, error)                           { return false, nil }
func (idle) Replay(device.Frame) error                                   { return nil }
func (idle) Pace(device.Frame, func() error) error                       { return nil }
func (idle) Profile(device.Frame, func() error) ([]time.Duration, error) { return nil, nil }
func (idle) Launches() map[string]int                                    { return nil }
func (idle) Mode() string                                                { return "list" }
func (idle) Release()                                                    {}

// The kernels of one layer serve all. Its heads are Llama's, and the rest is large enough for the largest tiles.
const layerConfig = `{"model_type": "llama", "hidden_size": 2048, "intermediate_size": 5632, "num_attention_heads": 16, "num_key_value_heads": 4,
	"num_hidden_layers": 1, "vocab_size": 4096, "max_position_embeddings": 4096, "rms_norm_eps": 1e-5}`

// languageModel returns the path of an int4 model with random weights.
func languageModel(t *testing.T) string {
	config := filepath.Join(t.TempDir(), "config.json")
	succeed(t, os.WriteFile(config, []byte(layerConfig), 0o600))
	m, err := model.Open(config, "", model.Choice{Precision: "int4"})
	succeed(t, err)
	defer m.Close()
	path, err := m.Convert(t.Context(), t.TempDir(), model.Conversion{Random: true})
	succeed(t, err)
	return path
}

// generate reads a prompt of 512 tokens, and decodes.
func (o *offline) generate(t *testing.T, path string) {
	graph, err := onnx.Open(path)
	succeed(t, err)
	defer graph.Close()
	s, err := session.New(graph, o, options.Options{})
	succeed(t, err)
	defer s.Close()
	g, err := generate.New(s, generate.Config{HeadSize: 128, ContextLength: 4096})
	succeed(t, err)
	defer g.Close()
	streams, err := g.Start(t.Context(), [][]int32{make([]int32, 512)}, generate.Sampling{MaxNewTokens: 3, Temperature: 1, TopP: 0.9, RepetitionPenalty: 1})
	for count := 1; count > 0 && err == nil; {
		count, err = streams[0].Read(make([]int32, 3))
	}
	succeed(t, err)
}

func weights(t tensor.DType, shape ...int) ir.Value { return ir.Constant(trial.MadeUp(t, shape...)) }

// resNet50 has the first two blocks of each stage, whose kernels serve the rest.
var resNet50 = one("ResNet-50", "", func(g *graph) ir.Value {
	conv := func(x ir.Value, outputs, kernel, stride int) ir.Value {
		axis, size := ir.Sliding{Stride: stride, Dilation: 1, Pad: sym.Const(kernel / 2)}, x.Dim(2).Div(stride)
		y := ir.Conv(x, weights(f16, outputs, x.Dim(1).Fix(), kernel, kernel), 1, []ir.Sliding{axis, axis}, sym.Shape{size, size})
		return y.Add(weights(f16, outputs, 1, 1))
	}
	relu := func(x ir.Value) ir.Value { return x.Apply(ir.Max, 0) }
	stem := relu(conv(g.input(f16, 1, 3, 224, 224), 64, 7, 2))
	x := ir.Reduce(ir.ReduceOp{Combine: ir.Max}, f16, sym.ShapeOf(1, 64, 56, 56), sym.ShapeOf(3, 3), func(at, tap []ir.Expr) ir.Expr {
		return stem.At(at[0], at[1], at[2].Mul(2).Add(tap[0]).Sub(1).Max(0), at[3].Mul(2).Add(tap[1]).Sub(1).Max(0))
	})
	for stage, width := range []int{64, 128, 256, 512} {
		block := func(x ir.Value, stride int) ir.Value {
			return conv(relu(conv(relu(conv(x, width, 1, 1)), width, 3, stride)), 4*width, 1, 1)
		}
		stride := min(stage+1, 2)
		x = relu(block(x, stride).Add(conv(x, 4*width, 1, stride)))
		x = relu(block(x, 1).Add(x))
	}
	return ir.MatMul(x.Mean(2, 3).Reshape(1, 2048), weights(f16, 1000, 2048)).Add(weights(f16, 1000))
})

// vit is ViT-B/16 with one layer, whose kernels serve the rest.
var vit = one("ViT", "", func(g *graph) ir.Value {
	const tokens, width, heads = 197, 768, 12
	linear := func(x ir.Value, n int) ir.Value {
		return ir.MatMul(x, weights(f16, n, x.Dim(-1).Fix())).Add(weights(f16, n))
	}
	norm := func(x ir.Value) ir.Value {
		return x.Norm(ir.NormOp{Epsilon: 1e-6, Center: true}).Mul(weights(f16, width)).Add(weights(f16, width))
	}
	axis := ir.Sliding{Stride: 16, Dilation: 1, Pad: sym.Const(0)}
	patches := ir.Conv(g.input(f16, 1, 3, 224, 224), weights(f16, width, 3, 16, 16), 1, []ir.Sliding{axis, axis}, sym.ShapeOf(14, 14))
	x := ir.Concat(0, weights(f16, 1, width), patches.Reshape(width, tokens-1).Swap(0, 1)).Add(weights(f16, tokens, width))
	all := linear(norm(x), 3*width).Reshape(1, tokens, 3*heads, width/heads).Transpose(0, 2, 1, 3)
	mixed := ir.Attention(ir.AttentionOp{Scale: 0.125}, all.Slice(1, 0, heads), all.Slice(1, heads, heads), all.Slice(1, 2*heads, heads), ir.Value{}, ir.Value{})
	x = x.Add(linear(mixed.Reshape(tokens, width), width))
	hidden := linear(norm(x), 4*width)
	x = x.Add(linear(hidden.Mul(hidden.Mul(0.70710678).Apply(ir.Erf).Add(1)).Mul(0.5), width))
	return linear(norm(x).Slice(0, 0, 1), 1000)
})

// int8Layers are a language model's product that allows int8 activations, and an int8 ViT's.
var int8Layers = testCase{"int8", "", func(g *graph) []ir.Value {
	op := ir.MatMulOp{Bits: 4, Block: 32, AllowInt8: true}
	scaled := ir.QuantisedMatMul(op, g.input(f32, varying(512), 2048), weights(tensor.Uint8, 5632, 1024), weights(f32, 5632, 64), ir.Value{})
	return append(integerProduct{tensor.Int32, tensor.Uint8, tensor.Int8, 197, 3072, 768}.test("").build(g), scaled)
}}
