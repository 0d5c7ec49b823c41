package clbackend

import (
	"fmt"
	"math"
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

const f16, bf16, f32 = tensor.Float16, tensor.BFloat16, tensor.Float32

// A product is x [m, k] times n rows of weights, with what a language model puts around one.
type product struct {
	dtype                        tensor.DType
	m, n, k, bits, block         int
	zeros, norm, gated, residual bool
}

func (p product) weigh(g *graph, x ir.Value) ir.Value {
	scale := 1 / math.Sqrt(float64(p.k))
	if p.bits == 0 {
		return ir.MatMul(x, g.constant(p.dtype, scale, p.n, p.k))
	}
	blocks := (p.k + p.block - 1) / p.block
	var zeros ir.Value
	if p.zeros {
		zeros = g.constant(tensor.Uint8, float64(int(1)<<p.bits), p.n, blocks)
	}
	packed := g.constant(tensor.Uint8, 256, p.n, blocks*p.block*p.bits/8)
	return ir.QuantisedMatMul(ir.MatMulOp{Bits: p.bits, Block: p.block}, x, packed, g.constant(p.dtype, scale/float64(p.bits), p.n, blocks), zeros)
}

func (p product) apply(g *graph, x ir.Value) ir.Value {
	if p.norm {
		x = x.Norm(ir.NormOp{Epsilon: 1e-5}).Mul(g.constant(p.dtype, 1, p.k))
	}
	y := p.weigh(g, x)
	if p.gated {
		y = y.Apply(ir.Tanh).Mul(p.weigh(g, x))
	}
	if p.residual {
		y = y.Add(g.constant(p.dtype, 1, p.n)).Add(g.input(p.dtype, varying(p.m), p.n))
	}
	return y
}

func (p product) test(uses string) testCase {
	return testCase{fmt.Sprint(p), uses, func(g *graph) []ir.Value { return []ir.Value{p.apply(g, g.input(p.dtype, varying(p.m), p.k))} }}
}

// An experts is a product's weights for each of count experts, of which every row chooses some.
type experts struct {
	product
	count, choices int
}

func (e experts) test(uses string) testCase {
	return one(fmt.Sprint(e), uses, func(g *graph) ir.Value {
		x, r := g.input(e.dtype, varying(e.m), e.k), ir.Route(g.input(f32, varying(e.m), e.count).Choose(e.choices), e.count)
		if e.norm {
			x = x.Norm(ir.NormOp{Epsilon: 1e-5}).Mul(g.constant(e.dtype, 1, e.k))
		}
		all, spread := e.product, r.Spread(x)
		all.n *= e.count
		weigh := func() ir.Value {
			dense := all.weigh(g, x)
			weights := dense.Operands[ir.MatMulB]
			if op := dense.Op.(ir.MatMulOp); op.Bits > 0 {
				weights = op.Quantised(dense).Dequantise(e.dtype, x.Dim(1))
			}
			return r.Multiply(spread, weights, g.constant(e.dtype, 1, e.count, e.n))
		}
		y := weigh()
		if e.gated {
			y = y.Apply(ir.Tanh).Mul(weigh())
		}
		return ir.Map(y.Type, sym.ShapeOf(r.Chosen.Shape, e.n), func(at []ir.Expr) ir.Expr { return r.At(y, at[0], at[1], at[2]) })
	})
}

// An attention appends to a cache that holds past rows, or with no capacity, attends to everything.
type attention struct {
	dtype                                                tensor.DType
	batch, heads, kvHeads, size, queries, past, capacity int
	window                                               int
	biased, sinks                                        bool
}

func (a attention) apply(g *graph, q, k, v ir.Value) []ir.Value {
	op, keys := ir.AttentionOp{Scale: float32(1 / math.Sqrt(float64(a.size))), Window: a.window}, max(a.capacity, a.queries)
	var start, bias, sink ir.Value
	if a.sinks {
		sink = g.constant(a.dtype, 3, a.heads)
	}
	if a.biased {
		op.SoftCap, bias = 4, g.input(a.dtype, 1, a.heads, varying(a.queries), varying(keys))
	}
	if a.capacity == 0 {
		return []ir.Value{ir.Attention(op, q, k, v, start, bias).WithSink(sink)}
	}
	// Rows after the first are shorter, and their lengths are data.
	starts := tensor.New(tensor.Int32, a.batch)
	for row := range a.batch {
		starts.SetInt(row, int64(a.past/(row+1)))
	}
	start = ir.Full(tensor.Int32, sym.ShapeOf(1), a.past)
	if a.batch > 1 {
		start = g.feed(starts, onnx.Dim{Size: a.batch})
	}
	appended := func(rows ir.Value) ir.Value {
		cache := g.input(a.dtype, a.batch, a.kvHeads, varying(a.capacity), a.size)
		for i := range g.inputs[len(g.inputs)-1].Len() {
			if i/a.size%a.capacity >= int(starts.Int(i/a.size/a.capacity/a.kvHeads)) {
				g.inputs[len(g.inputs)-1].SetFloat(i, 0)
			}
		}
		return ir.CacheAppend(cache, rows, start, cache.Dim(2))
	}
	k, v = appended(k), appended(v)
	return []ir.Value{ir.Attention(op, q, k, v, start, bias).WithSink(sink), k, v}
}

func (a attention) test(uses string) testCase {
	return testCase{fmt.Sprint(a), uses, func(g *graph) []ir.Value {
		heads := func(count int) ir.Value {
			return g.input(a.dtype, a.batch, varying(a.queries), count, a.size).Transpose(0, 2, 1, 3)
		}
		return a.apply(g, heads(a.heads), heads(a.kvHeads), heads(a.kvHeads))
	}}
}

// A pagedStep has a sequence for each span, which gives its past and its new tokens. Its pages are shuffled.
type pagedStep struct {
	dtype                        tensor.DType
	heads, kvHeads, size, window int
	tiled                        bool
	spans                        [][2]int
}

func (s pagedStep) test(uses string) testCase {
	const pageLength = 16
	return testCase{fmt.Sprint(s), uses, func(g *graph) []ir.Value {
		var positions, firstPages, earlier, tiles []int
		pages, singles, longest := 0, 0, 0
		for _, span := range s.spans {
			for i := range span[1] {
				if span[1] == 1 {
					singles++
				} else if i%ir.TileRows == 0 {
					tiles = append(tiles, len(positions), min(span[1]-i, ir.TileRows))
				}
				positions, firstPages, earlier = append(positions, span[0]+i), append(firstPages, pages), append(earlier, i)
			}
			pages, longest = pages+(span[0]+span[1]+pageLength-1)/pageLength, max(longest, span[0]+span[1])
		}
		list := func(numbers []int) ir.Value {
			return g.feed(tensor.Of(tensor.Int32, []int{len(numbers)}, numbers...), onnx.Dim{Size: -1, Name: "size"})
		}
		p := ir.Paging{
			Positions: list(positions), Pages: list(g.random.Perm(pages)), FirstPage: list(firstPages), Earlier: list(earlier), Longest: sym.Const(longest),
		}
		if s.tiled {
			p.Tiles, p.Singles = g.feed(tensor.Of(tensor.Int32, []int{len(tiles) / 2, 2}, tiles...)), sym.Const(singles)
		}
		rows := func(heads int) ir.Value { return g.input(s.dtype, varying(len(positions)), heads, 1, s.size) }
		pool := func() ir.Value {
			return p.Append(g.input(s.dtype, varying(pages), s.kvHeads, pageLength, s.size), rows(s.kvHeads))
		}
		op := ir.AttentionOp{Scale: float32(1 / math.Sqrt(float64(s.size))), Window: s.window, AllowFP16: s.dtype == f16}
		keys, values := pool(), pool()
		return []ir.Value{p.Attend(op, rows(s.heads), keys, values), keys, values}
	}}
}

// A recurrence has a run for each count of rows. The first starts from zeros, and the last reads a slot that isn't its
// own and leaves a snapshot. Without heads it is a convolution.
type recurrence struct {
	heads, size, valueSize, decays int
	counts                         []int
}

func (r recurrence) test(uses string) testCase {
	return testCase{fmt.Sprint(r), uses, func(g *graph) []ir.Value {
		var runs, runOf []int
		for run, count := range r.counts {
			runs = append(runs, len(runOf), count, run, run, 0, 0)
			runOf = append(runOf, slices.Repeat([]int{run}, count)...)
		}
		last, rows, slots := runs[len(runs)-ir.RunFields:], varying(len(runOf)), len(r.counts)+1
		runs[ir.RunFrom], last[ir.RunFrom], last[ir.RunKept], last[ir.RunKeptIn] = -1, 0, (last[ir.RunCount]+1)/2, slots-1
		var y, final ir.Value
		if r.heads == 0 {
			y, final = ir.CausalConv(ir.CausalConvOp{Dilation: 1}, g.input(f32, 1, 3, r.size), g.input(f32, rows, r.size), g.constant(f32, 1, r.size, 4))
		} else {
			op, keys := ir.LinearAttentionOp{Scale: 2, Epsilon: 1e-6}, func() ir.Value { return g.input(f32, rows, 1, r.size) }
			y, final = ir.LinearAttention(op, g.input(f32, 1, r.heads, r.size, r.valueSize), keys(), keys(), g.input(f32, rows, r.heads, r.valueSize),
				g.input(f32, rows, r.heads, r.decays).Apply(ir.Abs).Mul(-0.1), g.input(f32, rows, r.heads).Apply(ir.Tanh).Apply(ir.Abs))
		}
		tables := []ir.Value{
			g.input(f32, slots, final.Shape.Count().Fix()), g.feed(tensor.Of(tensor.Int32, []int{len(r.counts), ir.RunFields}, runs...)),
			g.feed(tensor.Of(tensor.Int32, []int{len(runOf)}, runOf...), onnx.Dim{Size: -1, Name: "size"}),
		}
		final = final.With(func(n *ir.Node) { copy(n.Operands, tables); n.Shape = tables[0].Shape })
		return []ir.Value{y.With(func(n *ir.Node) { copy(n.Operands, append(tables, final)) }), final}
	}}
}

// layers is a decoding step. Its branches are small beside the residual, so that one operator's tolerance still applies.
func layers(count, hidden, bits int, a attention) testCase {
	return testCase{fmt.Sprint("layers", count, hidden, bits, a), "nvidia/persistent", func(g *graph) []ir.Value {
		x := g.input(a.dtype, a.batch, hidden)
		project := func(x ir.Value, n int, norm, gated bool) ir.Value {
			return product{dtype: a.dtype, m: a.batch, n: n, k: x.Dim(1).Fix(), bits: bits, block: 32, norm: norm, gated: gated}.apply(g, x)
		}
		var caches []ir.Value
		for range count {
			all := project(x, (a.heads+2*a.kvHeads)*a.size, true, false).Mul(0.25).Reshape(a.batch, a.heads+2*a.kvHeads, 1, a.size)
			results := a.apply(g, all.Slice(1, 0, a.heads), all.Slice(1, a.heads, a.kvHeads), all.Slice(1, a.heads+a.kvHeads, a.kvHeads))
			x, caches = x.Add(project(results[0].Reshape(a.batch, a.heads*a.size), hidden, false, false).Mul(0.25)), append(caches, results[1:]...)
			x = x.Add(project(project(x, 2*hidden, true, true), hidden, false, false).Mul(0.125))
		}
		return append(caches, x)
	}}
}

// normedLayers is a decoding step with norms on its queries and keys, and between its products a norm and a reversal.
func normedLayers(hidden int, a attention) testCase {
	return testCase{fmt.Sprint("normed layers", hidden, a), "nvidia/persistent", func(g *graph) []ir.Value {
		x := g.input(a.dtype, a.batch, hidden)
		project := func(x ir.Value, n int) ir.Value {
			return product{dtype: a.dtype, m: a.batch, n: n, k: x.Dim(1).Fix()}.apply(g, x)
		}
		normed := func(x ir.Value) ir.Value {
			return x.Norm(ir.NormOp{Epsilon: 1e-5}).Mul(g.constant(a.dtype, 0.25, x.Dim(-1).Fix()))
		}
		heads := func(count int) ir.Value { return project(x, count*a.size).Reshape(a.batch, count, 1, a.size) }
		results := a.apply(g, normed(heads(a.heads)).Flip(3), normed(heads(a.kvHeads)), heads(a.kvHeads))
		y := project(results[0].Reshape(a.batch, a.heads*a.size), hidden)
		y = project(y.Add(y.Flip(1).Apply(ir.Tanh)).WithOp(ir.MapOp{Stored: true}), hidden)
		return append(results[1:], x.Add(project(x.Add(normed(y)), hidden).Mul(0.25)))
	}}
}

// A convolution has a square kernel, and is followed by a bias and a ReLU.
type convolution struct {
	dtype                                                tensor.DType
	channels, outputs, groups, size, kernel, stride, pad int
}

func (c convolution) test(uses string) testCase {
	return one(fmt.Sprint(c), uses, func(g *graph) ir.Value {
		x := g.input(c.dtype, varying(2), c.channels, varying(c.size), c.size+1)
		w := g.constant(c.dtype, 1, c.outputs, c.channels/c.groups, c.kernel, c.kernel)
		axis := ir.Sliding{Stride: c.stride, Dilation: 1, Pad: sym.Const(c.pad)}
		size := func(axis int) sym.Dim { return x.Dim(axis).Add(2*c.pad - c.kernel).Div(c.stride).Add(1) }
		y := ir.Conv(x, w, c.groups, []ir.Sliding{axis, axis}, sym.Shape{size(2), size(3)})
		return y.Add(g.constant(c.dtype, 1, c.outputs, 1, 1)).Apply(ir.Max, 0)
	})
}

func one(name, uses string, build func(*graph) ir.Value) testCase {
	return testCase{name, uses, func(g *graph) []ir.Value { return []ir.Value{build(g)} }}
}
