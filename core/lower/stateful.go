package lower

import (
	"cmp"
	"strings"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var statefulOps = operators{
	"CausalConvWithState": many(causalConv, "activation=none|silu|swish dilation").takes(4).gives(2),
	"LinearAttention": many(linearAttention, "chunk_size kv_num_heads q_num_heads scale v_num_heads",
		"update_rule=linear|gated|delta|gated_delta").takes(6).gives(3),
}

func causalConv(n *Node) []ir.Value {
	x, weights, dilation := n.Ranked(0, 3), n.Ranked(1, 3), n.Positive("dilation", 1)
	history := checkShape(x.Shape.With(2, weights.Dim(2).Sub(1).Mul(dilation)))
	past := ir.Full(x.Type, history, 0)
	if n.Has(3) {
		past = n.Shaped(3, history)
	}
	padded := ir.Concat(2, past, x)
	y := n.plusChannels(ir.Conv(padded, weights, x.Dim(1).Fix(), []ir.Sliding{{Stride: 1, Dilation: dilation}}, x.Shape[2:]), 2)
	if n.Text("activation", "none") != "none" {
		y = y.Each(activations["Swish"].with())
	}
	return []ir.Value{y, padded.Slice(2, x.Dim(2), history[2])}
}

func linearAttention(n *Node) []ir.Value {
	rule, keyHeads := n.Text("update_rule", "gated_delta"), n.Positive("kv_num_heads")
	if n.Has(4) != strings.Contains(rule, "gated") || n.Has(5) != strings.Contains(rule, "delta") {
		invalid("decay goes with a gated update_rule and beta with a delta one, but the rule is %q", rule)
	}
	byHeads := func(i, heads int) ir.Value {
		return splitHeads(n.Shaped(i, n.Ranked(0, 3).Shape[:2], n.Ranked(i, 3).Dim(2)), heads).Cast(tensor.Float32)
	}
	heads := cmp.Or(n.Int("v_num_heads", 0), keyHeads)
	q, k, v := byHeads(0, n.Positive("q_num_heads")), repeatHeads(byHeads(1, keyHeads), sym.Const(heads)), byHeads(2, heads)
	given := []ir.Value{repeatHeads(q, q.Dim(1).Max(heads)).Mul(n.scoreScale(q)), k, v, {}, {}}
	if n.Has(4) {
		given[3] = byHeads(4, heads).Apply(ir.Exp)
	}
	if n.Has(5) {
		given[4] = byHeads(5, n.Ranked(5, 3).Dim(2).Fix())
	}
	state := ir.Full(n.Input(0).Type, sym.ShapeOf(v.Shape[:2], k.Dim(3), v.Dim(3)), 0)
	if n.Has(3) {
		state = n.Shaped(3, state.Shape)
	}
	final, emitted := n.recur(q.Dim(2), []ir.Value{state.Cast(tensor.Float32)}, given, linearAttentionStep)
	y := joinHeads(emitted[0].Reshape(q.Dim(2), given[0].Shape[:2], v.Dim(3)).Swap(0, 1))
	results := []ir.Value{y.Cast(n.Input(0).Type), final[0].Cast(state.Type)}
	if len(emitted) > 1 {
		results = append(results, emitted[1].Reshape(q.Dim(2), state.Shape).Swap(0, 1).Cast(state.Type))
	}
	return results
}

// linearAttentionStep updates a state [batch, heads, key size, value size] with one token.
func linearAttentionStep(n *Node, t sym.Dim, state, given []ir.Value) (next, emitted []ir.Value) {
	row := func(i int) ir.Value { return given[i].Slice(2, t, 1) }
	column := func(i int) ir.Value { return row(i).Swap(2, 3) }
	s, update := state[0], row(2)
	if given[3].Exists() {
		s = s.Mul(column(3))
	}
	if given[4].Exists() {
		update = update.Sub(sum(s.Mul(column(1)), 2)).Mul(row(4))
	}
	s = s.Add(column(1).Mul(update))
	emitted = []ir.Value{sum(repeatHeads(s, given[0].Dim(1)).Mul(column(0)), 2)}
	if n.Wants(2) {
		emitted = append(emitted, s)
	}
	return []ir.Value{s}, emitted
}
