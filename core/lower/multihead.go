package lower

import (
	"math"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var multiHeadOps = operators{
	"com.microsoft.Attention": many(contribAttention, multiHeadAttributes, projectingAttributes, "qkv_hidden_sizes rotary_embedding_dim").takes(7).gives(2).
		without("input 6: past_sequence_length"),
	"com.microsoft.MultiHeadAttention": many(multiHeadAttention, multiHeadAttributes).takes(10).gives(4).
		without("input 8: past_sequence_length", "input 9: cache_indirection", "output 3: qk"),
	"com.microsoft.QAttention": many(quantisedAttention, multiHeadAttributes, projectingAttributes).takes(9).gives(2),
}

const (
	multiHeadAttributes  = "mask_filter_value num_heads scale unidirectional"
	projectingAttributes = "do_rotary=0 past_present_share_buffer=0"
)

// attendMasked attends over keys of which the first few are the past's. mask and bias may be absent.
func (n *Node) attendMasked(q, k, v ir.Value, past sym.Dim, mask, bias ir.Value) ir.Value {
	fill, causal := n.Float("mask_filter_value", -10000), n.Flag("unidirectional", false)
	if mask.Exists() {
		bias = addBias(bias, hiding(q, k, fill, keyMask(mask, q, k)))
	}
	aligned := causal && past.Add(q.Dim(2)).Equal(k.Dim(2))
	// However many keys there are, ONNX Runtime hides none from the last query.
	earlier := func(_, query, key ir.Expr) ir.Expr {
		return key.AtMost(query.Add(past)).Or(query.Equal(q.Dim(2).Sub(1)).And(!aligned))
	}
	var start ir.Value
	switch {
	case causal && mask.Exists() && fill == -math.MaxFloat32:
		// ONNX Runtime hides later keys with this same number, so a query that has only padding before it sees them all.
		bias = hiding(q, k, fill, earlier).Add(bias).Apply(ir.Max, fill)
	case aligned:
		start = ir.Full(ir.Coordinate, q.Shape[:1], past)
	case causal:
		bias = addBias(bias, hiding(q, k, negativeInfinity, earlier))
	}
	return joinHeads(ir.Attention(ir.AttentionOp{Scale: n.scoreScale(q)}, q, k, v, start, bias))
}

// keyMask reads a mask in any of ONNX Runtime's forms: lengths, ends and then starts, or a flag for each key or pair.
func keyMask(mask, q, k ir.Value) func(row, query, key ir.Expr) ir.Expr {
	batch, mask := q.Dim(0), mask.Cast(ir.Coordinate)
	switch {
	case mask.Rank() == 2:
		mask = mask.Unsqueeze(1)
	case mask.Rank() == 4 && mask.Dim(1).Equal(1) && mask.Dim(2).AtLeast(k.Dim(2)) && mask.Dim(3).AtLeast(k.Dim(2)) && k.Dim(2).AtLeast(q.Dim(2)):
		// This one is a square for the whole context.
		mask = mask.Pick(1, 0).Slice(1, k.Dim(2).Sub(q.Dim(2)), q.Dim(2)).Slice(2, 0, k.Dim(2))
	case mask.Rank() == 1 && (mask.Dim(0).Equal(batch) || mask.Dim(0).Equal(batch.Mul(3).Add(2))):
		// In the longer form the lengths are followed by where each row starts, which the shapes tell too.
		return func(row, _, key ir.Expr) ir.Expr { return key.Less(mask.At(row)) }
	case mask.Rank() == 1 && mask.Dim(0).Equal(batch.Mul(2)):
		return func(row, _, key ir.Expr) ir.Expr {
			return key.Less(mask.At(row)).And(key.AtLeast(mask.At(row.Add(batch))))
		}
	case mask.Rank() != 3:
		invalid("the mask has shape %v, which fits no form for queries %v and keys %v", mask.Shape, q.Shape, k.Shape)
	}
	flags := mask.Expand(sym.Shape{batch, q.Dim(2), k.Dim(2)})
	return func(row, query, key ir.Expr) ir.Expr { return flags.At(row, query, key).Greater(0) }
}

func contribAttention(n *Node) []ir.Value {
	return n.attendProjected(n.Plus(matMul(n.Ranked(0, 3), n.Ranked(1, 2)), 2), n.Optional(3), n.Optional(4), n.Optional(5))
}

func quantisedAttention(n *Node) []ir.Value {
	sums := quantisedMatMul(n, tensor.Float32, n.Ranked(0, 3), n.Ranked(1, 2), n.Optional(6), n.Optional(7))
	projected := sums.Mul(n.Input(3).Mul(n.Input(4))).Cast(n.Input(2).Type).Add(n.Input(2))
	return n.attendProjected(projected, n.Optional(5), n.Optional(8), ir.Value{})
}

// attendProjected takes Q, K and V side by side, and a past [2, batch, heads, length, size].
func (n *Node) attendProjected(projected, mask, past, bias ir.Value) []ir.Value {
	third := projected.Dim(2).Fix() / 3
	parts := splitBy(projected, 2, sym.ShapeOf(checkLength("qkv_hidden_sizes", n.Ints("qkv_hidden_sizes", third, third, third), 3)))
	heads := each(parts, func(part ir.Value) ir.Value { return splitHeads(part, n.Int("num_heads")) })
	q, k, v := heads[0], heads[1], heads[2]
	if past.Exists() {
		if past.Rank() != 5 || !past.Dim(0).Equal(2) {
			invalid("the past has shape %v, want [2,batch,heads,length,size]", past.Shape)
		}
		k, v = ir.Concat(2, past.Pick(0, 0), k), ir.Concat(2, past.Pick(0, 1), v)
	}
	results := []ir.Value{n.attendMasked(q, k, v, k.Dim(2).Sub(q.Dim(2)), mask, bias)}
	if n.Wants(1) {
		results = append(results, ir.Concat(0, k.Unsqueeze(0), v.Unsqueeze(0)))
	}
	return results
}

func multiHeadAttention(n *Node) []ir.Value {
	// The last of the query, key and value that is given holds those after it too.
	last := 2
	for last > 0 && !n.Has(last) {
		last--
	}
	parts := each(ir.Range(0, 3), func(i int) ir.Value {
		if packed := n.Input(min(i, last)); packed.Rank() == 5 && packed.Dim(3).Equal(3-last) {
			return packed.Pick(3, i-last).Swap(1, 2)
		}
		return n.byHeads(i, "num_heads")
	})
	if n.Has(3) {
		widths := each(parts, func(part ir.Value) sym.Dim { return part.Dim(1).Mul(part.Dim(3)) })
		for i, bias := range splitBy(n.Ranked(3, 1), 0, widths) {
			if n.Input(min(i, last)).Rank() != 4 { // Keys and values that come by heads already have their bias.
				parts[i] = parts[i].Add(bias.Reshape(parts[i].Dim(1), 1, parts[i].Dim(3)))
			}
		}
	}
	k, v := extendCache(n.Optional(6), parts[1]), extendCache(n.Optional(7), parts[2])
	return []ir.Value{n.attendMasked(parts[0], k, v, k.Dim(2).Sub(parts[1].Dim(2)), n.Optional(4), n.Optional(5)), k, v}
}
