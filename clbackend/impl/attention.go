package impl

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Float is the type that written kernels compute in.
const Float = tensor.Float32

// Attention is an attention with its sizes.
type Attention struct {
	Problem[ir.AttentionOp]
	Q, K, V, Start, Bias     ir.Value
	Batch, Queries, Capacity sym.Dim
	// Group is how many heads share a KV head.
	KVHeads, Group, Size, ValueSize int
}

// ForAttention makes an Implementation of attention.
func ForAttention(name string, plan func(Attention, Device) (Plan, error)) Implementation {
	return For(name, func(p Problem[ir.AttentionOp], dev Device) (Plan, error) {
		o := p.Operands
		a := Attention{
			Problem: p, Q: o[ir.AttentionQ], K: o[ir.AttentionK], V: o[ir.AttentionV], Start: o[ir.AttentionStart], Bias: o[ir.AttentionBias],
		}
		a.Batch, a.Queries, a.Capacity = a.Q.Dim(0), a.Q.Dim(2), a.K.Dim(2)
		a.KVHeads, a.Size, a.ValueSize = a.K.Dim(1).Fix(), a.Q.Dim(3).Fix(), a.V.Dim(3).Fix()
		if a.Q.Type.Compute() != Float || a.Size == 0 || a.Capacity.Equal(0) {
			return Decline("it needs float queries and keys that aren't empty")
		}
		a.Group = a.Q.Dim(1).Fix() / a.KVHeads
		return plan(a, dev)
	})
}

// Describe gives a kernel the sizes, load_start(a, batch), and score(a, batch, head, query, key, product), which scales,
// caps and biases a product.
func (p Attention) Describe(k *emit.Kernel) {
	k.Define(emit.Macros{
		"QUERIES": p.Queries, "CAPACITY": p.Capacity, "KV_HEADS": p.KVHeads, "GROUP": p.Group, "SIZE": p.Size,
		"VALUE_SIZE": p.ValueSize, "CAUSAL": p.Start.Exists(), "WINDOW": p.Op.Window,
	})
	start := ir.Coord(0)
	if p.Start.Exists() {
		start = p.Start.Load(ir.Axes(p.Start.Shape)...)
	}
	k.Function("load_start", 1, 1, start)
	score := ir.Result(Float, 0).Mul(p.Op.Scale)
	if p.Op.SoftCap != 0 {
		score = score.Div(p.Op.SoftCap).Apply(ir.Tanh).Mul(p.Op.SoftCap)
	}
	if p.Bias.Exists() {
		score = score.Add(p.Bias.Load(ir.Axes(p.Bias.Shape)...))
	}
	k.Function("score", 4, 1, score)
}

// CanAppend reports whether a kernel may write the new key and value itself: there is one query, and they are appended
// in place for it alone.
func (p Attention) CanAppend() bool {
	appends := func(cache ir.Value) bool {
		return cache.Op == (ir.CacheAppendOp{InPlace: true}) && len(p.Uses.Readers(cache)) == 1 &&
			cache.Operands[ir.CacheStart] == p.Start && cache.Operands[ir.CacheRows].Dim(2).Is(1)
	}
	return p.Queries.Is(1) && appends(p.K) && appends(p.V)
}

// AppendRows defines an accessor that copies the element at of a CacheAppend's new rows into the cache.
func AppendRows(k *emit.Kernel, name string, cache ir.Value, at []ir.Expr, rank, width int) {
	position := cache.Operands[ir.CacheStart].Load(at[0]).Add(at[2])
	k.Put(name, rank, width, cache, ir.With(at, 2, position), cache.Operands[ir.CacheRows].Load(at...))
}
