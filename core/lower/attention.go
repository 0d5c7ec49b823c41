package lower

import (
	"cmp"
	"math"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var attentionOps = operators{
	"Attention": many(attention, "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode=0|1|2|3",
		"right_window_size scale softcap softmax_precision").takes(7).gives(4),

	"ai.onnx.preview.FlexAttention": one(flexAttention, "prob_mod scale score_mod softmax_precision").takes(3),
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

// byHeads returns input i as [batch, heads, length, size]. An attribute has the number of heads if it is of rank 3.
func (n *Node) byHeads(i int, heads string) ir.Value {
	if n.Input(i).Rank() == 4 {
		return n.Input(i)
	}
	return splitHeads(n.Input(i), n.Int(heads))
}

// likeInput undoes byHeads for a result that has the form of input 0.
func (n *Node) likeInput(x ir.Value) ir.Value {
	if n.Input(0).Rank() == 4 {
		return x
	}
	return joinHeads(x.Swap(1, 2))
}

// repeatHeads gives each of a larger number of heads its own copy of the one that it shares along axis 1.
func repeatHeads(x ir.Value, heads sym.Dim) ir.Value {
	if x.Dim(1).Equal(heads) {
		return x
	}
	if x.Dim(1).Equal(0) || !heads.Mod(x.Dim(1)).Equal(0) {
		invalid("%d heads can't share %d", heads.Example(), x.Dim(1).Example())
	}
	return ir.Map(x.Type, x.Shape.With(1, heads), func(at []ir.Expr) ir.Expr {
		return x.At(ir.With(at, 1, at[1].Div(heads.Div(x.Dim(1))))...)
	})
}

// scoreScale returns the attribute "scale", where none or 0 means one over the root of a head's size.
func (n *Node) scoreScale(q ir.Value) float32 {
	return cmp.Or(n.Float("scale", 0), float32(1/math.Sqrt(float64(q.Dim(-1).Fix()))))
}

// extendCache appends rows to a past, which may be absent.
func extendCache(past, rows ir.Value) ir.Value {
	if !past.Exists() {
		return rows
	}
	if past.Rank() != 4 {
		invalid("the past has shape %v, want rank 4", past.Shape)
	}
	return ir.CacheAppend(past, rows, ir.Full(ir.Coordinate, rows.Shape[:1], past.Dim(2)), past.Dim(2).Add(rows.Dim(2)))
}

// addBias adds two terms of the scores, of which the first may be absent.
func addBias(bias, term ir.Value) ir.Value {
	if !bias.Exists() {
		return term
	}
	return bias.Add(term)
}

// hiding returns a bias of the type of q that is 0 where a query may see a key, and fill elsewhere.
func hiding(q, k ir.Value, fill any, visible func(row, query, key ir.Expr) ir.Expr) ir.Value {
	return ir.Map(q.Type, sym.ShapeOf(q.Dim(0), 1, q.Dim(2), k.Dim(2)), func(at []ir.Expr) ir.Expr {
		return ir.Select(visible(at[0], at[2], at[3]), 0, ir.Literal(q.Type, fill))
	})
}

func attention(n *Node) []ir.Value {
	q, newK := n.byHeads(0, "q_num_heads"), n.byHeads(1, "kv_num_heads")
	if n.Has(4) != n.Has(5) {
		invalid("past_key and past_value must be given together")
	}
	k, v := extendCache(n.Optional(4), newK), extendCache(n.Optional(5), n.byHeads(2, "kv_num_heads"))
	past, bias := k.Dim(2).Sub(newK.Dim(2)), n.attentionMask(q, k)
	left, right := n.Int("left_window_size", -1), n.Int("right_window_size", -1)
	if n.Flag("is_causal", false) {
		right = 0
	}
	op := ir.AttentionOp{Scale: n.scoreScale(q), SoftCap: n.Float("softcap", 0)}
	precision := floatFor(n.Type("softmax_precision", q.Type))
	fused := !n.Wants(3) && v.Type == q.Type && precision == q.Type.Compute()

	var start ir.Value
	if fused && right == 0 && !n.Has(6) && q.Dim(2).AtMost(newK.Dim(2)) {
		start, op.Window = ir.Full(ir.Coordinate, q.Shape[:1], past), max(min(left, math.MaxInt32-1)+1, 0)
	} else if left >= 0 || right >= 0 || n.Has(6) {
		bias = addBias(bias, n.windowMask(q, k, past, left, right))
	}
	if fused {
		return []ir.Value{n.likeInput(ir.Attention(op, q, k, v, start, bias).Swap(1, 2)), k, v}
	}
	stages := attentionStages(op, q, k, bias, precision)
	y := matMul(stages[3], repeatHeads(v, q.Dim(1)).Cast(stages[3].Type)).Cast(q.Type)
	return []ir.Value{n.likeInput(y), k, v, stages[n.Int("qk_matmul_output_mode", 0)].Cast(q.Type)}
}

// attentionMask returns input 3 as a bias, if it is given. Keys beyond its end are hidden.
func (n *Node) attentionMask(q, k ir.Value) ir.Value {
	if !n.Has(3) {
		return ir.Value{}
	}
	mask := n.RankedFrom(3, 1)
	if mask.Type == tensor.Bool {
		mask = mask.Where(q.Like(0), negativeInfinity)
	}
	if missing := k.Dim(2).Sub(mask.Dim(-1)); !missing.AtMost(0) {
		mask = padWith(mask.Cast(q.Type), mask.Rank()-1, sym.Const(0), missing, negativeInfinity)
	}
	return mask.Cast(q.Type)
}

// windowMask hides the keys outside a window round each query, whose negative sides are open, and those that are padding.
func (n *Node) windowMask(q, k ir.Value, past sym.Dim, left, right int) ir.Value {
	return hiding(q, k, negativeInfinity, func(row, query, key ir.Expr) ir.Expr {
		offset, visible := ir.Literal(tensor.Int64, past), ir.Literal(ir.Truth, true)
		if n.Has(6) {
			filled := offset.Like(n.Shaped(6, q.Dim(0)).At(row))
			offset, visible = filled.Sub(q.Dim(2)), filled.Greater(filled.Like(key))
		}
		age := offset.Add(offset.Like(query.Sub(key)))
		return visible.And(age.AtMost(left).Or(left < 0)).And(age.AtLeast(-right).Or(right < 0))
	})
}

// attentionStages returns the scores when scaled, capped and biased, and then the weights.
func attentionStages(op ir.AttentionOp, q, k, bias ir.Value, precision tensor.DType) [4]ir.Value {
	raw := matMul(q, repeatHeads(k, q.Dim(1)).Swap(2, 3)).Widen().Mul(op.Scale)
	capped := raw
	if op.SoftCap != 0 {
		capped = raw.Div(op.SoftCap).Apply(ir.Tanh).Mul(op.SoftCap)
	}
	biased := capped
	if bias.Exists() {
		biased = capped.Add(bias.Expand(capped.Shape))
	}
	blind := biased.Reduce(ir.Max, 3).Apply(ir.Equal, negativeInfinity)
	if raw.Type == tensor.Float64 {
		precision = raw.Type
	}
	return [4]ir.Value{raw, capped, biased, blind.Where(0, biased.Cast(precision).Softmax().Cast(raw.Type))}
}

func flexAttention(n *Node) ir.Value {
	q, k, v := n.Ranked(0, 4), n.Ranked(1, 4), n.Ranked(2, 4)
	op, precision := ir.AttentionOp{Scale: n.scoreScale(q)}, n.Type("softmax_precision", floatFor(q.Type))
	if !n.HasAttribute("score_mod") && !n.HasAttribute("prob_mod") && floatFor(precision) == q.Type.Compute() {
		return ir.Attention(op, q, k, v, ir.Value{}, ir.Value{}).Swap(1, 2)
	}
	modified := func(name string, x ir.Value) ir.Value {
		if !n.HasAttribute(name) {
			return x
		}
		g := n.Graph(name)
		return checkLength(name+"'s list of outputs", n.subgraph(g, n.captures(g), x), 1)[0].Expand(x.Shape)
	}
	scores := modified("score_mod", attentionStages(op, q, k, ir.Value{}, precision)[0].Cast(precision))
	weights := modified("prob_mod", scores.Softmax()).Widen()
	return matMul(weights, repeatHeads(v, q.Dim(1)).Cast(weights.Type)).Cast(q.Type)
}
