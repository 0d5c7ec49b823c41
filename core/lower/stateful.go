package lower

import (
	"cmp"
	"strings"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

const (
	causalConvAttributes = "activation=none|silu|swish dilation"
	updateRules          = "update_rule=linear|gated|delta|gated_delta"
)

var statefulOps = operators{
	"CausalConvWithState": many(causalConv, causalConvAttributes).takes(4).gives(2),
	"LinearAttention":     many(linearAttention, "chunk_size kv_num_heads q_num_heads scale v_num_heads", updateRules).takes(6).gives(3),

	"com.microsoft.CausalConvWithState": many(causalConv, causalConvAttributes, "channels_last ndim=1 state_window=0",
		"input_channel_offset=0 input_channels=0 state_channels_last=-1 state_length=0 state_update_capacity=0",
	).takes(4).gives(3).without("output 2: state_update"),
	"com.microsoft.GatedDeltaNet": many(gatedDeltaNet, "chunk_size qk_l2_norm scale state_update_capacity=0", updateRules,
		"beta_activation=none|sigmoid gate_activation=none|softplus|qwen|sigmoid|kda gate_lower_bound",
	).takes(11).gives(3).without("input 3: cu_seqlens", "input 9: capture_count", "input 10: state_update_active", "output 2: state_update"),
	"com.microsoft.GatedRMSNorm":        one(gatedRMSNorm, "activation=silu|swish|sigmoid epsilon").takes(3),
	"com.microsoft.LinearAttention":     many(linearAttention, "chunk_size kv_num_heads q_num_heads scale state_window=0", updateRules).takes(6).gives(2),
	"com.microsoft.LinearAttentionGate": many(linearAttentionGate).takes(4).gives(2),
}

// pastOr returns input i, which must have a shape, or zeros.
func (n *Node) pastOr(i int, t tensor.DType, shape ...any) ir.Value {
	if n.Has(i) {
		return n.Shaped(i, shape...)
	}
	return ir.Full(t, checkShape(sym.ShapeOf(shape...)), 0)
}

// needFloats refuses inputs of other types.
func (n *Node) needFloats() {
	for i, input := range n.inputs {
		if input.Exists() && input.Type.Compute() != tensor.Float32 {
			invalid("input %d is %v, want floats of at most 32 bits", i, input.Type)
		}
	}
}

// asRows joins the axes of the batch and the length.
func asRows(x ir.Value) ir.Value {
	if !x.Exists() {
		return x
	}
	return x.Reshape(x.Shape[:2].Count(), x.Shape[2:])
}

func causalConv(n *Node) []ir.Value {
	n.needFloats()
	op := ir.CausalConvOp{Carry: ir.Carry{Transposed: !n.Flag("channels_last", false)}, Dilation: n.Positive("dilation", 1)}
	turned := func(x ir.Value) ir.Value {
		if op.Transposed {
			return x.Swap(1, 2)
		}
		return x
	}
	x, taps := turned(n.Ranked(0, 3)), n.Ranked(1, 3).Dim(2)
	history := turned(ir.Full(x.Type, checkShape(x.Shape.With(1, taps.Sub(1).Mul(op.Dilation))), 0))
	y, final := ir.CausalConv(op, n.pastOr(3, x.Type, history.Shape), asRows(x), n.Shaped(1, x.Dim(2), 1, taps).Reshape(x.Dim(2), taps))
	if n.Has(2) {
		y = y.Add(n.Shaped(2, x.Dim(2)))
	}
	if n.Text("activation", "none") != "none" {
		y = y.Each(activations["Swish"].with())
	}
	return []ir.Value{turned(y.Reshape(x.Shape)), final}
}

// A linearProblem has the operands of an ir.LinearAttention, each beginning with the batch and the length.
type linearProblem struct {
	op                   ir.LinearAttentionOp
	q, k, v, decay, beta ir.Value
}

// checkRule sees that the inputs decay and beta are those that the rule needs.
func (n *Node) checkRule(decay, beta int) {
	if rule := n.Text("update_rule", "gated_delta"); n.Has(decay) != strings.Contains(rule, "gated") || n.Has(beta) != strings.Contains(rule, "delta") {
		invalid("decay goes with a gated update_rule and beta with a delta one, but the rule is %q", rule)
	}
}

// solve returns the results by heads, and the final state. Query heads that share a state each go through it.
func (p linearProblem) solve(past ir.Value) (results, final ir.Value) {
	heads, divides := p.v.Dim(2), func(a, b sym.Dim) bool { return a.AtLeast(1) && b.AtLeast(1) && b.Mod(a).Equal(0) }
	if !p.q.Dim(3).Equal(p.k.Dim(3)) || !divides(p.k.Dim(2), heads) || !divides(p.q.Dim(2), heads) && !divides(heads, p.q.Dim(2)) ||
		p.decay.Exists() && !p.decay.Dim(3).Equal(1) && !p.decay.Dim(3).Equal(p.k.Dim(3)) {
		invalid("queries %v, keys %v, values %v and the decay don't fit together", p.q.Shape, p.k.Shape, p.v.Shape)
	}
	group := p.q.Dim(2).CeilDiv(heads).Fix()
	parts := make([]ir.Value, group)
	for i := range parts {
		q := asRows(p.q).Reshape(p.q.Shape[:2].Count(), p.q.Dim(2).Div(group), group, p.q.Dim(3)).Pick(2, i)
		parts[i], final = ir.LinearAttention(p.op, past, q, asRows(p.k), asRows(p.v), asRows(p.decay), asRows(p.beta))
	}
	results = parts[0]
	if group > 1 {
		results = ir.Concat(2, parts...)
	}
	return results.Reshape(p.v.Shape.With(2, heads.Mul(group))), final
}

func linearAttention(n *Node) []ir.Value {
	n.needFloats()
	n.checkRule(4, 5)
	tokens, keyHeads := n.Ranked(0, 3).Shape[:2], n.Positive("kv_num_heads")
	split := func(i, heads int) ir.Value {
		return n.Shaped(i, tokens, n.Ranked(i, 3).Dim(2)).Reshape(tokens, heads, n.Input(i).Dim(2).Div(heads))
	}
	heads := cmp.Or(max(n.Int("v_num_heads", 0), 0), keyHeads)
	p := linearProblem{q: split(0, n.Positive("q_num_heads")), v: split(2, heads)}
	// ONNX Runtime lets keys have fewer heads than kv_num_heads.
	p.k, p.op.Scale = split(1, max(n.Ranked(1, 3).Dim(2).Div(p.q.Dim(3).Max(1)).Fix(), 1)), n.scoreScale(p.q)
	if n.Has(4) {
		p.decay = split(4, heads)
	}
	if n.Has(5) {
		p.beta = n.Ranked(5, 3).Expand(p.v.Shape[:3])
	}
	past := n.pastOr(3, p.q.Type, tokens[0], heads, p.k.Dim(3), p.v.Dim(3))
	y, final := p.solve(past)
	if !n.Wants(2) {
		return []ir.Value{joinHeads(y), final}
	}
	_, each := n.recur(tokens[1], []ir.Value{past.Widen()}, []ir.Value{p.q, p.k, p.v, p.decay, p.beta}, stateAfterToken)
	return []ir.Value{joinHeads(y), final, each[0].Reshape(tokens[1], past.Shape).Swap(0, 1).Cast(past.Type)}
}

func stateAfterToken(_ *Node, t sym.Dim, state, given []ir.Value) (next, emitted []ir.Value) {
	token := each(given, func(x ir.Value) ir.Value {
		if !x.Exists() {
			return x
		}
		return x.Slice(1, t, 1)
	})
	_, final := linearProblem{q: token[0], k: token[1], v: token[2], decay: token[3], beta: token[4]}.solve(state[0])
	return []ir.Value{final}, []ir.Value{final}
}

func gatedDeltaNet(n *Node) []ir.Value {
	const lengthEpsilon = 1e-6
	n.needFloats()
	n.checkRule(4, 5)
	if !n.Has(1) {
		unsupported("one input for queries, keys and values")
	}
	given := n.RankedFrom(0, 3).Shape[:n.Input(0).Rank()-2]
	tokens := given
	if len(given) == 1 {
		sequences := n.Ranked(6, 4).Dim(0)
		tokens = sym.Shape{sequences, given[0].Div(sequences.Max(1))}
	}
	split := func(i int) ir.Value {
		head := n.Ranked(i, len(given)+2).Shape[len(given):]
		return n.Shaped(i, given, head).Reshape(checkLength("the axes before the heads", tokens, 2), head)
	}
	p := linearProblem{op: ir.LinearAttentionOp{Carry: ir.Carry{Transposed: true}}, q: split(0), k: split(1), v: split(2)}
	heads := p.v.Dim(2)
	p.op.Scale = n.scoreScale(p.q)
	if n.Flag("qk_l2_norm", false) {
		p.op.Epsilon = lengthEpsilon
	}
	if n.Has(4) {
		p.decay = n.logDecay(n.Input(4).Widen().Reshape(tokens, heads, n.RankedFrom(4, len(given)+1).Shape[len(given)+1:].Count()))
	}
	if n.Has(5) {
		p.beta = n.Shaped(5, given, heads).Reshape(tokens, heads)
		if n.Text("beta_activation", "none") == "sigmoid" {
			p.beta = p.beta.Each(sigmoid)
		}
	}
	y, final := p.solve(n.pastOr(6, tensor.Float32, tokens[0], heads, p.v.Dim(3), p.k.Dim(3)))
	return []ir.Value{y.Reshape(given, y.Shape[2:]), final}
}

// logDecay applies GatedDeltaNet's gate_activation to x [batch, length, heads, 1 or key size].
func (n *Node) logDecay(x ir.Value) ir.Value {
	kind, heads := n.Text("gate_activation", "none"), x.Dim(2)
	if kind == "none" {
		return x
	}
	rates, biases := n.Shaped(7, heads).Unsqueeze(1), n.Input(8).Reshape(heads, n.Input(8).Shape.Count().Div(heads.Max(1)))
	return ir.Zip(x.Type, func(e ...ir.Expr) ir.Expr {
		biased, rate := e[0].Add(e[1]), e[2].Apply(ir.Exp)
		if kind == "sigmoid" || kind == "kda" {
			return sigmoid(biased.Mul(rate)).Mul(n.Float("gate_lower_bound", -5))
		}
		return softplus(biased).Mul(rate).Neg()
	}, x, biases, rates)
}

func linearAttentionGate(n *Node) []ir.Value {
	a := n.RankedFrom(0, 1)
	decay := ir.Zip(a.Type, func(e ...ir.Expr) ir.Expr { return softplus(e[0].Add(e[1])).Mul(e[2]) }, a, n.Shaped(1, a.Dim(-1)), n.Shaped(2, a.Dim(-1)))
	if !n.Wants(1) {
		return []ir.Value{decay}
	}
	return []ir.Value{decay, n.Shaped(3, a.Shape).Each(sigmoid)}
}

func gatedRMSNorm(n *Node) ir.Value {
	x, gains, gate := n.RankedFrom(0, 1), n.Ranked(1, 1), activations["Swish"].with()
	if n.Text("activation", "silu") == "sigmoid" {
		gate = sigmoid
	}
	groups := x.Reshape(x.Shape[:x.Rank()-1], x.Dim(-1).Div(gains.Dim(0).Max(1)), gains.Dim(0))
	return ir.Zip(x.Type, func(e ...ir.Expr) ir.Expr { return e[0].Mul(e[1]).Mul(gate(e[2])) },
		groups.Norm(ir.NormOp{Epsilon: n.Float("epsilon", 1e-5)}), gains, n.Shaped(2, x.Shape).Reshape(groups.Shape)).Reshape(x.Shape)
}
