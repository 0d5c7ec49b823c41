package selfcheck

import (
	"sync"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/trial"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A Sample is a problem that the host computes in a few milliseconds. Every implementation must accept at least one.
type Sample struct {
	Name  string
	Value ir.Value
}

// Samples returns them all. No size fills a tile, so that both its inside and its edges are used.
var Samples = sync.OnceValue(func() []Sample {
	const f16, f32 = tensor.Float16, tensor.Float32
	data := func(t tensor.DType, shape ...int) ir.Value { return ir.Constant(trial.MadeUp(t, shape...)) }
	dense := func(t tensor.DType, m, n, k int) ir.Value { return ir.MatMul(data(t, m, k), data(t, n, k)) }
	centred := func(t tensor.DType, rows, length int) ir.Value {
		return ir.Zip(tensor.Int32, func(e ...ir.Expr) ir.Expr { return e[0].Cast(tensor.Int32).Sub(e[1].Cast(tensor.Int32)) }, data(t, rows, length), data(t, rows, 1))
	}
	packed := func(m, n, k int, bytes bool) ir.Value {
		op := ir.MatMulOp{Bits: 4, Block: 32, AllowInt8: bytes}
		return ir.QuantisedMatMul(op, data(f16, m, k), data(tensor.Uint8, n, k/2), data(f16, n, k/op.Block), ir.Value{})
	}
	start := func(position int) ir.Value { return ir.Full(tensor.Int32, sym.ShapeOf(1), position) }
	attention := func(heads, queries, keys, size int) ir.Value {
		q, k, v := data(f16, 1, heads, queries, size), data(f16, 1, 1, keys, size), data(f16, 1, 1, keys+1, size).Slice(2, 1, keys)
		if queries == 1 {
			v = k // Kernels for one query read a cache as it is.
		}
		return ir.Attention(ir.AttentionOp{Scale: 2}, q, k, v, start(keys-queries), ir.Value{})
	}
	layers := data(f16, 1, 64)
	for range emit.FewestSteps {
		layers = ir.MatMul(layers, data(f16, 64, 64))
	}
	normed := data(f32, 3, 2056).Norm(ir.NormOp{Epsilon: 1e-5}).With(func(n *ir.Node) {
		n.Epilogue = ir.Result(f32, 0).Mul(data(f32, 2056).Load(ir.Axis(1)))
	})
	pair := func(t tensor.DType, first, second float64) ir.Value {
		return ir.Constant(tensor.Of(t, []int{2}, first, second))
	}
	empty := ir.Constant(tensor.New(f16, 1, 2, 9, 8))
	convolved, _ := ir.CausalConv(ir.CausalConvOp{Dilation: 1}, data(f32, 2, 3, 12), data(f32, 10, 12), data(f32, 12, 4))
	keys := data(f32, 6, 1, 11)
	recalled, _ := ir.LinearAttention(ir.LinearAttentionOp{Scale: 2}, data(f32, 2, 2, 11, 5), keys, keys, data(f32, 6, 2, 5), data(f32, 6, 2, 1), data(f32, 6, 2))
	prompt := data(f32, 38, 1, 12)
	chunked, _ := ir.LinearAttention(ir.LinearAttentionOp{Scale: 2, Epsilon: 1e-6}, data(f32, 2, 1, 12, 12), prompt, prompt, prompt,
		data(f32, 38, 1, 1).Apply(ir.Abs).Mul(-0.1), data(f32, 38, 1).Apply(ir.Abs).Apply(ir.Tanh))
	window, corners := ir.Sliding{Stride: 1, Dilation: 1, Pad: sym.Const(1)}, data(f32, 1, 40, 2)
	next := ir.Result(f32, ir.CellSums).Add(ir.Result(f32, ir.CellInputs)).Apply(ir.Tanh)
	cell := ir.CellOp{Stages: [2]ir.CellStage{{Gates: 1, Next: [ir.CellSlots]ir.Expr{next}}}}
	return []Sample{
		{"elementwise", data(f16, 5, 67).Mul(data(f16, 67)).Apply(ir.Tanh)},
		{"sums", data(f32, 3, 301).Reduce(ir.Add, 1)},
		{"long sums", data(f32, 2, 20004).Reduce(ir.Add, 1)},
		{"positions of maxima", data(f32, 301, 3).ArgReduce(ir.Max, ir.First, 0)},
		{"norm", data(f32, 3, 264).Norm(ir.NormOp{Epsilon: 1e-5, Center: true})},
		{"long RMS norm", normed},
		{"softmax", data(f32, 3, 77).Softmax()},
		{"vector product", dense(f32, 1, 21, 264)},
		{"4-bit vector product", packed(2, 21, 160, false)},
		{"long 4-bit vector product", packed(1, 9, 2080, false)},
		{"float16 vector products", layers},
		{"matrix product", dense(f32, 35, 36, 40)},
		{"float16 matrix product", dense(f16, 67, 20, 72)},
		{"4-bit matrix product", packed(35, 12, 96, false)},
		{"product that allows int8 activations", packed(19, 12, 96, true)},
		{"int8 product", ir.MatMul(centred(tensor.Uint8, 19, 80), centred(tensor.Int8, 20, 80))},
		{"decoding attention", attention(2, 1, 70, 64)},
		{"decoding attention for one head", attention(1, 1, 70, 64)},
		{"prompt attention", attention(2, 19, 70, 16)},
		{"cache", ir.CacheAppend(empty, data(f16, 1, 2, 3, 8), start(4), empty.Dim(2)).WithOp(ir.CacheAppendOp{InPlace: true})},
		{"choosing experts", data(f32, 3, 70).Choose(4)},
		{"grouping rows", ir.Route(data(f32, 37, 5).Choose(2), 5).Counts.Inputs()[0]},
		{"causal convolution", convolved},
		{"linear attention", recalled},
		{"linear attention of a prompt", chunked},
		{"depthwise convolution", ir.Depthwise([2]ir.Sliding{window, window}, data(f32, 1, 3, 7, 8), data(f32, 3, 3, 8), sym.ShapeOf(3, 7))},
		{"recurrent cell", ir.Cell(cell, data(f32, 1, 3, 2, 40), data(f32, 1, 40, 40), data(f32, 1, 1, 2, 40), data(f32, 1, 3, 40), ir.Value{})},
		{"Fourier transform", ir.Fourier(ir.FourierOp{}, data(f32, 2, 48, 2), sym.Const(25))},
		{"sorting", data(f32, 1, 1100).Order(1, ir.Descending)},
		{"scattering", data(f32, 3, 4).Scatter(ir.Iota(sym.ShapeOf(150), 0).Div(140), data(f32, 150, 4), ir.Add)},
		{"suppression", ir.Suppress(ir.Concat(2, corners, corners.Add(0.5)), data(f32, 1, 2, 40), corners.Like(0.25), sym.Const(6))},
		{"sampling", ir.TopP(data(f32, 2, 70), pair(f32, 1, 3), pair(tensor.Int32, 20, 70), pair(f32, 0.8, 0.6), pair(f32, 9, 9))},
		{"wide recurrent cell", ir.Cell(cell, data(f32, 1, 2, 1, 196), data(f32, 1, 196, 196), data(f32, 1, 1, 1, 196), data(f32, 1, 3, 196), ir.Value{})},
	}
})
