package lower

import (
	"math"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var attentionOps = operators{
	"com.microsoft.GroupQueryAttention": many(groupQueryAttention,
		"do_rotary kv_num_heads local_window_size num_heads rotary_interleaved scale smooth_softmax softcap"),
	"com.microsoft.RotaryEmbedding": one(contribRotaryEmbedding, "interleaved num_heads rotary_embedding_dim"),
}

// splitHeads turns [batch, length, heads*size] into [batch, heads, length, size].
func splitHeads(x ir.Value, heads int) ir.Value {
	if x.Rank() != 3 || heads <= 0 {
		invalid("can't split %v into %d heads", x.Shape, heads)
	}
	return x.Reshape(x.Shape[:2], heads, x.Dim(2).Fix()/heads).Transpose(0, 2, 1, 3)
}

// joinHeads turns [batch, length, heads, size] into [batch, length, heads*size].
func joinHeads(x ir.Value) ir.Value { return x.Reshape(x.Shape[:2], x.Shape[2:].Count()) }

func groupQueryAttention(n *Node) []ir.Value {
	if n.Has(11) || n.Int("smooth_softmax", 0) == 1 {
		unsupported("an attention sink")
	}
	for i := 12; i < len(n.inputs); i++ {
		if n.Has(i) {
			unsupported("input %d, which quantises the cache or normalises Q and K,", i)
		}
	}
	q, k, v := n.groupedHeads()
	batch, length, total := q.Dim(0), q.Dim(2), n.Size(6)
	if !total.AtLeast(length) {
		invalid("total_sequence_length is %d, but there are %d new tokens", total.Example(), length.Example())
	}
	pastK, pastV := k.Slice(2, 0, 0), v.Slice(2, 0, 0)
	if n.Has(3) {
		pastK, pastV = n.Ranked(3, 4), n.Ranked(4, 4)
	}

	// A first prompt starts at 0 however it is padded. Later tokens end at each row's own length.
	start := ir.Full(tensor.Int32, sym.Shape{batch}, 0)
	if !total.Equal(length) {
		start = n.Input(5).Reshape(batch).Each(func(last ir.Expr) ir.Expr {
			first := last.Sub(length.Sub(1))
			valid := first.Within(total.Sub(length).Add(1)).And(first.AtMost(pastK.Dim(2)))
			return ir.Select(valid, first, n.Fault(first, "seqlens_k doesn't fit total_sequence_length and the past"))
		})
	}
	if n.Flag("do_rotary", false) {
		position := func(row, token ir.Expr) ir.Expr { return start.At(row).Add(token) }
		if n.Has(9) {
			position = n.positions(9, batch, length)
		}
		angles := n.rotaryTable(7, position)
		interleaved, width := n.Flag("rotary_interleaved", false), 2*n.Input(7).Dim(1).Fix()
		q, k = rotate(q, width, interleaved, angles), rotate(k, width, interleaved, angles)
	}

	capacity := pastK.Dim(2).Max(total)
	k, v = ir.CacheAppend(pastK, k, start, capacity), ir.CacheAppend(pastV, v, start, capacity)
	op := ir.AttentionOp{Scale: n.Float("scale", 0), SoftCap: n.Float("softcap", 0), Window: max(n.Int("local_window_size", -1), 0)}
	if op.Scale == 0 {
		op.Scale = float32(1 / math.Sqrt(float64(q.Dim(3).Fix())))
	}
	var bias ir.Value
	if n.Has(10) {
		given := n.Ranked(10, 4)
		bias = ir.Concat(3, given, ir.Full(given.Type, given.Shape.With(3, capacity.Sub(given.Dim(3))), 0))
	}
	return []ir.Value{joinHeads(ir.Attention(op, q, k, v, start, bias)), k, v}
}

// groupedHeads returns Q, K and V by heads, whether they come apart or packed in the first input.
func (n *Node) groupedHeads() (q, k, v ir.Value) {
	heads, kvHeads := n.Int("num_heads"), n.Int("kv_num_heads")
	if n.Has(1) {
		return splitHeads(n.Input(0), heads), splitHeads(n.Input(1), kvHeads), splitHeads(n.Input(2), kvHeads)
	}
	if heads <= 0 || kvHeads <= 0 {
		invalid("num_heads and kv_num_heads must be positive")
	}
	all := splitHeads(n.Input(0), heads+2*kvHeads)
	return all.Slice(1, 0, heads), all.Slice(1, heads, kvHeads), all.Slice(1, heads+kvHeads, kvHeads)
}

func contribRotaryEmbedding(n *Node) ir.Value {
	x, width := n.Input(0), n.Int("rotary_embedding_dim", 0)
	if width == 0 {
		width = 2 * n.Ranked(2, 2).Dim(1).Fix()
	}
	byHeads := x
	if x.Rank() != 4 {
		heads := n.Int("num_heads", 0)
		if heads == 0 {
			heads = n.Ranked(0, 3).Dim(2).Div(width).Fix()
		}
		byHeads = splitHeads(x, heads)
	}
	angles := n.rotaryTable(2, n.positions(1, byHeads.Dim(0), byHeads.Dim(2)))
	if !n.Input(2).Dim(1).AtLeast(width / 2) {
		invalid("the cosine table %v is too narrow to rotate %d elements", n.Input(2).Shape, width)
	}
	rotated := rotate(byHeads, width, n.Flag("interleaved", false), angles)
	if x.Rank() == 4 {
		return rotated
	}
	return joinHeads(rotated.Transpose(0, 2, 1, 3))
}

// positions reads input i, which has a position for each token, or just the first token's.
func (n *Node) positions(i int, batch, length sym.Dim) func(row, token ir.Expr) ir.Expr {
	ids := n.Input(i)
	if ids.Shape.Count().Equal(1) {
		return func(_, token ir.Expr) ir.Expr { return ids.Reshape().At().Add(token.Cast(ids.Type)) }
	}
	ids = ids.Expand(sym.Shape{batch, length})
	return func(row, token ir.Expr) ir.Expr { return ids.At(row, token) }
}

// rotation gives the angle that turns one pair of a token's elements.
type rotation func(row, token, pair ir.Expr) (cos, sin ir.Expr)

// rotaryTable looks angles up by position in inputs i and i+1.
func (n *Node) rotaryTable(i int, position func(row, token ir.Expr) ir.Expr) rotation {
	cosines, sines := n.Ranked(i, 2), n.Input(i+1)
	if !sines.Shape.Equal(cosines.Shape) {
		invalid("the cosine table is %v but the sine table is %v", cosines.Shape, sines.Shape)
	}
	return func(row, token, pair ir.Expr) (ir.Expr, ir.Expr) {
		at := position(row, token)
		at = ir.Select(at.Within(cosines.Dim(0)), at, n.Fault(at, "a position is beyond the model's context length"))
		return cosines.At(at.Cast(ir.Coordinate), pair), sines.At(at.Cast(ir.Coordinate), pair)
	}
}

// rotate applies a rotary embedding to the first width elements of each head of [batch, heads, length, size].
// It is a plain Map, so that attention can compute it as it loads.
func rotate(x ir.Value, width int, interleaved bool, angles rotation) ir.Value {
	if width <= 0 || width%2 != 0 || !x.Dim(3).AtLeast(width) {
		invalid("can't rotate %d elements of heads of %d", width, x.Dim(3).Example())
	}
	return ir.Map(x.Type, x.Shape, func(at []ir.Expr) ir.Expr {
		d := at[3]
		pair, leads, distance := d.Rem(width/2), d.Less(width/2), width/2
		if interleaved {
			pair, leads, distance = d.Div(2), d.Rem(2).Equal(0), 1
		}
		cos, sin := angles(at[0], at[2], pair)
		partner := x.At(ir.With(at, 3, ir.Select(leads, d.Add(distance), d.Sub(distance)))...)
		turned := x.At(at...).Mul(cos).Add(partner.Mul(sin).Mul(ir.Select(leads, ir.Literal(x.Type, -1), 1)))
		return ir.Select(ir.Literal(ir.Truth, x.Dim(3).Equal(width)).Apply(ir.Or, d.Less(width)), turned, x.At(at...))
	})
}
