package lower

import (
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var groupQueryOps = operators{
	"com.microsoft.GroupQueryAttention": many(groupQueryAttention,
		"causal=1 do_rotary kv_num_heads local_window_size num_heads qk_output=0 rotary_interleaved scale smooth_softmax softcap",
		"k_norm_epsilon q_norm_epsilon qk_norm_epsilon sliding_window_cache=0|1",
		// These belong to features that are refused below. ONNX Runtime and some exporters spell their defaults out.
		"k_quant_type=NONE v_quant_type=NONE",
	).takes(17).gives(4).without("input 12: k_scale", "input 13: v_scale", "input 16: query_seqlens", "output 3: output_qk"),
}

func groupQueryAttention(n *Node) []ir.Value {
	q, k, v := n.groupedHeads()
	if n.Has(14) || n.Has(15) {
		q, k = n.normaliseHeads(q, 14, "q_norm_epsilon"), n.normaliseHeads(k, 15, "k_norm_epsilon")
	}
	slides := n.Flag("sliding_window_cache", false)
	batch, length, total := q.Dim(0), q.Dim(2), n.Size(6)
	if !total.AtLeast(length) {
		invalid("total_sequence_length is %d, but there are %d new tokens", total.Example(), length.Example())
	}
	pastK, pastV := k.Slice(2, 0, 0), v.Slice(2, 0, 0)
	if n.Has(3) {
		pastK, pastV = n.Ranked(3, 4), n.Ranked(4, 4)
	}

	// A layer with no keys of its own attends to another's cache, which already has the new tokens.
	borrows := !k.Dim(2).Equal(length)
	if borrows && (!k.Dim(2).Equal(0) || !pastK.Dim(2).AtLeast(total)) {
		invalid("there are %d queries and %d keys; want as many keys, or none and a past that holds all %d",
			length.Example(), k.Dim(2).Example(), total.Example())
	}

	// A first prompt starts at 0 however it is padded. Later tokens end at each row's own length.
	start, isPrompt := ir.Full(tensor.Int32, sym.Shape{batch}, 0), total.Equal(length)
	if !isPrompt {
		start = n.Input(5).Reshape(batch).Each(func(last ir.Expr) ir.Expr {
			first := last.Sub(length.Sub(1))
			valid := first.Within(total.Sub(length).Add(1))
			if !slides {
				valid = valid.And(first.AtMost(pastK.Dim(2)))
			}
			return n.Checked(first, valid, "seqlens_k doesn't fit total_sequence_length and the past")
		})
	}
	if n.Flag("do_rotary", false) {
		position := func(row, token ir.Expr) ir.Expr { return start.At(row).Add(token) }
		if n.Has(9) {
			ids := n.Input(9)
			if isPrompt && ids.Shape.Count().AtLeast(1) { // A first prompt counts on from the first of them.
				ids = ids.Flat().Pick(0, 0)
			}
			position = tokenPositions(ids, batch, length)
		}
		angles := n.rotaryTable(7, position)
		interleaved, width := n.Flag("rotary_interleaved", false), 2*n.Input(7).Dim(1).Fix()
		q, k = rotate(q, width, interleaved, angles), rotate(k, width, interleaved, angles)
	}

	var capacity sym.Dim
	present := func(cache ir.Value) ir.Value { return cache }
	if slides {
		if borrows || n.Has(10) {
			unsupported("sliding_window_cache with a bias, or without keys,")
		}
		capacity = pastK.Dim(2).Add(length)
		start, present = n.slideCache(start, pastK.Dim(2), length)
	} else {
		capacity = pastK.Dim(2).Max(total)
	}
	if borrows {
		k, v = pastK, pastV
	} else {
		k, v = ir.CacheAppend(pastK, k, start, capacity), ir.CacheAppend(pastV, v, start, capacity)
	}
	op := ir.AttentionOp{Scale: n.scoreScale(q), SoftCap: n.Float("softcap", 0)}
	if n.Int("local_window_size", -1) >= 0 {
		op.Window = n.Positive("local_window_size")
	}
	var bias ir.Value
	if n.Has(10) {
		given := n.Ranked(10, 4)
		bias = ir.Concat(3, given, ir.Full(given.Type, given.Shape.With(3, capacity.Sub(given.Dim(3))), 0))
	}
	var sink ir.Value
	if n.Has(11) {
		sink = n.Shaped(11, q.Dim(1))
	} else if n.Int("smooth_softmax", 0) == 1 {
		sink = ir.Full(q.Type, q.Shape[1:2], 0)
	}
	return []ir.Value{joinHeads(ir.Attention(op, q, k, v, start, bias).WithSink(sink)), present(k), present(v)}
}

func (n *Node) normaliseHeads(x ir.Value, gains int, epsilon string) ir.Value {
	op := ir.NormOp{Epsilon: n.Float(epsilon, n.Float("qk_norm_epsilon", 1e-6))}
	return x.Swap(1, 2).Norm(op).Mul(n.Shaped(gains, x.Dim(3))).Swap(1, 2)
}

// slideCache serves a cache that drops its oldest rows whenever it is full, as many as the window can spare. It returns
// the row at which each sequence's new tokens go, and what makes the present from the past with those appended.
func (n *Node) slideCache(start ir.Value, capacity, length sym.Dim) (ir.Value, func(ir.Value) ir.Value) {
	window := n.Positive("local_window_size")
	if !capacity.AtLeast(window) {
		invalid("with sliding_window_cache the past needs room for local_window_size, %d tokens, but has %d", window, capacity.Example())
	}
	spare := capacity.Sub(window - 1)
	dropped := func(tokens ir.Expr) ir.Expr {
		return tokens.Sub(capacity).Max(0).Add(spare.Sub(1)).Div(spare).Mul(spare)
	}
	present := func(cache ir.Value) ir.Value {
		return ir.Map(cache.Type, cache.Shape.With(2, capacity), func(at []ir.Expr) ir.Expr {
			before := start.At(at[0])
			after := n.Input(5).Reshape(start.Shape).At(at[0]).Add(1).Clamp(before, before.Add(length))
			position := at[2].Add(dropped(after))
			return ir.Select(position.Less(after), cache.At(ir.With(at, 2, position.Sub(dropped(before)))...), 0)
		})
	}
	return start.Each(func(tokens ir.Expr) ir.Expr { return tokens.Sub(dropped(tokens)) }), present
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
