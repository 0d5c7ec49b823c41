package ir

import (
	"math"

	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// AttentionOp is softmax(Scale * Q K^T + bias) V. A query that may see no key gives zeros.
type AttentionOp struct {
	Scale float32
	// SoftCap, when not 0, squashes scores into ±SoftCap with tanh, before the bias.
	SoftCap float32
	// Window, when not 0, is how many keys a causal query sees, its own included.
	Window int
	// Half allows the operands to be rounded to float16.
	Half bool
}

// The operands of an Attention, whose result is [batch, queries, heads, value size].
const (
	AttentionQ     = iota // [batch, heads, queries, size]
	AttentionK            // [batch, KV heads, capacity, size]; adjacent heads share a KV head
	AttentionV            // [batch, KV heads, capacity, value size]
	AttentionStart        // optional int32 [batch], at most capacity-queries: query i sees the keys up to start+i
	AttentionBias         // optional [batch, heads, queries, capacity]
)

// CacheAppendOp writes new rows into a cache [batch, heads, capacity, size]. Rows before them are the past's.
type CacheAppendOp struct {
	// InPlace says that the result is the past's own memory. Later rows then keep what they held, and otherwise are 0.
	InPlace bool
}

// The operands of a CacheAppend.
const (
	CachePast  = iota // [batch, heads, any length, size]
	CacheRows         // [batch, heads, rows, size]
	CacheStart        // int32 [batch], at most capacity-rows
)

// Name implements Primitive.
func (AttentionOp) Name() string { return "Attention" }

// Name implements Primitive.
func (CacheAppendOp) Name() string { return "CacheAppend" }

// Attention attends with the operands described above.
func Attention(op AttentionOp, q, k, v, start, bias Value) Value {
	if q.Rank() != 4 || k.Rank() != 4 || v.Rank() != 4 || !k.Shape[:3].Equal(v.Shape[:3]) ||
		!q.Dim(0).Equal(k.Dim(0)) || !q.Dim(3).Equal(k.Dim(3)) || k.Dim(1).Equal(0) || q.Dim(1).Fix()%k.Dim(1).Fix() != 0 {
		invalid("queries %v, keys %v and values %v don't fit together", q.Shape, k.Shape, v.Shape)
	}
	if bias.Exists() {
		bias = bias.Expand(q.Shape.With(3, k.Dim(2)))
	}
	op.Half = q.Type == tensor.Float16
	shape := sym.Shape{q.Dim(0), q.Dim(2), q.Dim(1), v.Dim(3)}
	return New(Node{Type: q.Type, Shape: shape, Op: op, Operands: []Value{q, k, v, start, bias}})
}

// Decompose implements Composite.
func (op AttentionOp) Decompose(v Value) Value {
	q, keys, values := v.Operands[AttentionQ], v.Operands[AttentionK], v.Operands[AttentionV]
	start, bias := v.Operands[AttentionStart], v.Operands[AttentionBias]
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
		return q.At(With(at, 3, d[0])...).Mul(keys.At(at[0], at[1].Div(group), at[3], d[0]))
	}).Mul(op.Scale)
	if op.SoftCap != 0 {
		scores = scores.Div(op.SoftCap).Apply(Tanh).Mul(op.SoftCap)
	}
	if bias.Exists() {
		scores = scores.Add(bias)
	}
	masked := Map(q.Type, scores.Shape, func(at []Expr) Expr {
		return Select(visible(at[0], at[2], at[3]), scores.At(at...), math.Inf(-1))
	})
	weights := masked.Reduce(Max, 3).Apply(Equal, math.Inf(-1)).Where(0, masked.Softmax())
	return Reduce(sum, v.Type, v.Shape, keys.Shape[2:3], func(at, key []Expr) Expr {
		term := weights.At(at[0], at[2], at[1], key[0]).Mul(values.At(at[0], at[2].Div(group), key[0], at[3]))
		return Select(visible(at[0], at[1], key[0]), term, 0) // Unwritten rows of a cache may hold NaN.
	})
}

// CacheAppend returns a cache of the given capacity that holds past, and rows from position start on.
func CacheAppend(past, rows, start Value, capacity sym.Dim) Value {
	if past.Type != rows.Type || past.Rank() != 4 || !past.Shape.With(2, 0).Equal(rows.Shape.With(2, 0)) {
		invalid("can't append %v %v to a cache of %v %v", rows.Type, rows.Shape, past.Type, past.Shape)
	}
	shape := rows.Shape.With(2, capacity)
	return New(Node{Type: rows.Type, Shape: shape, Op: CacheAppendOp{}, Operands: []Value{past, rows, start}})
}

// Decompose implements Composite.
func (CacheAppendOp) Decompose(v Value) Value {
	past, rows, start := v.Operands[CachePast], v.Operands[CacheRows], v.Operands[CacheStart]
	return Map(v.Type, v.Shape, func(at []Expr) Expr {
		row := at[2].Sub(start.At(at[0]))
		old := Select(row.Less(0).And(at[2].Less(past.Dim(2))), past.At(at...), 0)
		return Select(row.Within(rows.Dim(2)), rows.At(With(at, 2, row)...), old)
	})
}
