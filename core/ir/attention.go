package ir

import (
	"math"

	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// AttentionOp is softmax(Scale * Q K^T + bias) V.
type AttentionOp struct {
	Scale float32
	// SoftCap, when not 0, squashes scores into ±SoftCap with tanh, before the bias.
	SoftCap float32
	// Window, when not 0, is how many keys a causal query sees, its own included.
	Window int
	// AllowFP16 allows the operands to be rounded to float16.
	AllowFP16 bool
	// Zeroes says which queries get weights of 0 where the softmax would give NaN.
	Zeroes Zeroes
	// Singles and Longest are those of its Paging.
	Singles, Longest sym.Dim
}

// Zeroes is a way to treat a softmax that isn't defined.
type Zeroes int

// The choices of Zeroes.
const (
	BlindQueries Zeroes = iota // those whose scores are all minus infinity, as in the fused operators
	NoQueries                  // as in a plain Softmax
	AllQueries                 // also those with a score of NaN or infinity, as in PyTorch's exports
)

// The operands of an Attention, whose result is [batch, queries, heads, value size].
const (
	AttentionQ      = iota // [batch, heads, queries, size]
	AttentionK             // [batch, KV heads, capacity, size], or a pool of pages; adjacent heads share a KV head
	AttentionV             // [batch, KV heads, capacity, value size], or a pool of pages
	AttentionStart         // optional int32 [batch], at most capacity-queries: query i sees the keys up to start+i
	AttentionBias          // optional [batch, heads, queries, capacity]
	AttentionKeep          // optional bool, like the bias: where it is false, the score is the bias alone
	AttentionSink          // optional [heads]: the score of one more key, whose value is zeros
	attentionPaging        // the tables of a Paging, if there is one
)

// Name implements Primitive.
func (AttentionOp) Name() string { return "Attention" }

// Attention attends with the operands described above.
func Attention(op AttentionOp, q, k, v, start, bias Value) Value {
	if q.Rank() != 4 || k.Rank() != 4 || v.Rank() != 4 || !k.Shape[:3].Equal(v.Shape[:3]) ||
		!q.Dim(0).Equal(k.Dim(0)) || !q.Dim(3).Equal(k.Dim(3)) || k.Dim(1).Equal(0) || q.Dim(1).Fix()%k.Dim(1).Fix() != 0 {
		invalid("queries %v, keys %v and values %v don't fit together", q.Shape, k.Shape, v.Shape)
	}
	if bias.Exists() {
		bias = bias.Expand(q.Shape.With(3, k.Dim(2)))
	}
	op.AllowFP16 = q.Type == tensor.Float16
	shape := sym.Shape{q.Dim(0), q.Dim(2), q.Dim(1), v.Dim(3)}
	return New(Node{Type: q.Type, Shape: shape, Op: op, Operands: []Value{q, k, v, start, bias, {}, {}}})
}

// WithSink gives the Attention v the operand AttentionSink, which may be absent.
func (v Value) WithSink(sink Value) Value {
	return v.With(func(n *Node) { n.Operands[AttentionSink] = sink })
}

// Decompose implements Composite.
func (op AttentionOp) Decompose(v Value) Value {
	q, keys, values := v.Operands[AttentionQ], v.Operands[AttentionK], v.Operands[AttentionV]
	start, bias, keep := v.Operands[AttentionStart], v.Operands[AttentionBias], v.Operands[AttentionKeep]
	if paging, paged := PagingOf(v); paged {
		keys, values = paging.Gather(keys), paging.Gather(values)
	}
	group := q.Dim(1).Div(keys.Dim(1))
	visible := func(batch, query, key Expr) Expr {
		if !start.Exists() {
			return Literal(Truth, true)
		}
		age := start.At(batch).Add(query).Sub(key)
		if op.Window > 0 {
			return age.Within(op.Window)
		}
		return age.AtLeast(0)
	}
	sum := ReduceOp{Combine: Add}
	scores := Reduce(sum, q.Type, q.Shape.With(3, keys.Dim(2)), q.Shape[3:], func(at, d []Expr) Expr {
		return q.At(With(at, 3, d[0])...).Mul(keys.Load(at[0], at[1].Div(group), at[3], d[0]))
	}).Mul(op.Scale)
	if op.SoftCap != 0 {
		scores = scores.Div(op.SoftCap).Apply(Tanh).Mul(op.SoftCap)
	}
	if keep.Exists() {
		scores = keep.Where(scores, 0)
	}
	if bias.Exists() {
		scores = scores.Add(bias)
	}
	masked := Map(q.Type, scores.Shape, func(at []Expr) Expr {
		return Select(visible(at[0], at[2], at[3]), scores.At(at...), math.Inf(-1))
	})
	if sink := v.Operands[AttentionSink]; sink.Exists() {
		masked = Concat(3, masked, sink.Cast(q.Type).Reshape(q.Dim(1), 1, 1).Expand(q.Shape.With(3, 1)))
	}
	weights := masked.Softmax()
	switch op.Zeroes {
	case BlindQueries:
		weights = masked.Reduce(Max, 3).Apply(Equal, math.Inf(-1)).Where(0, weights)
	case AllQueries:
		weights = weights.Each(func(x Expr) Expr { return Select(x.IsNaN(), 0, x) })
	}
	return Reduce(sum, v.Type, v.Shape, keys.Shape[2:3], func(at, key []Expr) Expr {
		term := weights.At(at[0], at[2], at[1], key[0]).Mul(values.Load(at[0], at[2].Div(group), key[0], at[3]))
		return Select(visible(at[0], at[1], key[0]), term, 0) // Unwritten rows of a cache may hold NaN.
	})
}
