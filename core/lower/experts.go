package lower

import (
	"math"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

const expertAttributes = "activation_alpha activation_beta activation_type=relu|relu2|gelu|silu|identity|swiglu|geglu k " +
	"normalize_routing_weights swiglu_fusion=0|1|2 swiglu_limit swiglu_limit_after_activation use_sparse_mixer=0"

var expertOps = operators{
	"com.microsoft.MoE": one(mixtureOfExperts, expertAttributes).takes(8),
	"com.microsoft.QMoE": one(quantisedExperts, expertAttributes, "accuracy_level block_size quant_type=int|fp4|nvfp4 weights_prepacked=-1|0|1",
		"expert_weight_bits=2|4|8 fc1_expert_weight_bits=2|4|8 fc2_expert_weight_bits=2|4|8 fc3_expert_weight_bits=2|4|8",
	).takes(21).without("input 17: fc1_act_scale", "input 18: fc2_act_scale", "input 19: fc1_act_block_scale", "input 20: fc2_act_block_scale"),
}

// mostChoices bounds the terms of the sum over a row's experts, which is written out.
const mostChoices = 64

// An expertLayer is one product of every expert: weights [experts*N, K], and a bias [experts, N] or none.
type expertLayer struct{ weights, bias ir.Value }

// expertSizes returns how many experts there are, and the width of their input.
func (n *Node) expertSizes() (experts, hidden int) {
	experts, hidden = n.Ranked(1, 2).Dim(1).Fix(), n.RankedFrom(0, 2).Dim(-1).Fix()
	if k := n.Positive("k", 1); k > min(experts, mostChoices) || hidden == 0 {
		invalid("can't choose %d of %d experts for rows of %d; k may be at most %d", k, experts, hidden, mostChoices)
	}
	return experts, hidden
}

func (n *Node) expertLayer(weights ir.Value, bias, experts int) expertLayer {
	if !n.Has(bias) {
		return expertLayer{weights: weights}
	}
	return expertLayer{weights, n.Shaped(bias, experts, weights.Dim(0).Div(experts))}
}

// mixtureOfExperts goes by the sizes of the weights, since older files give them transposed shapes over the same bytes.
func mixtureOfExperts(n *Node) ir.Value {
	experts, hidden := n.expertSizes()
	var layers [3]expertLayer
	for i := range layers {
		if i == 2 && !n.Has(6) {
			break
		}
		weights := n.Shaped(2+2*i, experts, n.Ranked(2+2*i, 3).Shape[1:])
		other := weights.Shape[1:].Count().Div(hidden)
		weights = weights.Reshape(other.Mul(experts), hidden)
		if i == 1 {
			weights = weights.Reshape(experts*hidden, other)
		}
		layers[i] = n.expertLayer(weights, 3+2*i, experts)
	}
	return n.throughExperts(layers, ir.Value{})
}

// half returns the gate (0) or the up projection (1) of a layer that has both, with their rows taking turns or not.
func (l expertLayer) half(which, experts int, interleaved bool) expertLayer {
	rows := l.weights.Dim(0).Div(2 * experts)
	from := func(row ir.Expr) ir.Expr {
		if interleaved {
			return row.Mul(2).Add(which)
		}
		return row.Add(row.Div(rows).Add(which).Mul(rows))
	}
	half := expertLayer{weights: l.weights.PickRows(rows.Mul(experts), from)}
	if l.bias.Exists() {
		half.bias = ir.Map(l.bias.Type, l.bias.Shape.With(1, rows), func(at []ir.Expr) ir.Expr { return l.bias.At(at[0], from(at[1])) })
	}
	return half
}

// throughExperts takes fc1, fc2 and fc3, which may be absent. shares, if present, weigh the chosen in place of a softmax.
func (n *Node) throughExperts(layers [3]expertLayer, shares ir.Value) ir.Value {
	experts, hidden := n.expertSizes()
	x, kind := n.Input(0).Reshape(n.Input(0).Shape[:n.Input(0).Rank()-1].Count(), hidden), n.Text("activation_type", "relu")
	gate, down, up := layers[0], layers[1], layers[2]
	if (kind == "swiglu" || kind == "geglu") && !up.weights.Exists() {
		if !gate.weights.Dim(0).Equal(down.weights.Dim(1).Mul(2 * experts)) {
			invalid("%s without fc3 needs an fc1 of twice as many rows as fc2 has columns", kind)
		}
		interleaved := n.Int("swiglu_fusion", 0) != 2
		gate, up = gate.half(0, experts, interleaved), gate.half(1, experts, interleaved)
	}
	scores := n.Shaped(1, x.Dim(0), experts)
	routing := ir.Route(scores.Choose(n.Positive("k", 1)), experts)
	spread := routing.Spread(x)
	inner := []ir.Value{routing.Multiply(spread, gate.weights, gate.bias)}
	if up.weights.Exists() {
		inner = append(inner, routing.Multiply(spread, up.weights, up.bias))
	}
	y := routing.Multiply(ir.Zip(x.Type, n.expertActivation(kind), inner...), down.weights, down.bias)
	return n.weighed(routing, y, scores, shares).Reshape(n.Input(0).Shape)
}

func (n *Node) expertActivation(kind string) func(x ...ir.Expr) ir.Expr {
	if kind == "swiglu" {
		return n.limitedSwiGLU
	}
	f := map[string]func(ir.Expr) ir.Expr{
		"relu": activations["Relu"].with(), "relu2": func(x ir.Expr) ir.Expr { return x.Max(0).Mul(x.Max(0)) },
		"gelu": tanhGelu, "geglu": tanhGelu, "silu": activations["Swish"].with(), "identity": func(x ir.Expr) ir.Expr { return x },
	}[kind]
	return func(x ...ir.Expr) ir.Expr {
		if len(x) == 1 {
			return f(x[0])
		}
		return f(x[0]).Mul(x[1])
	}
}

func (n *Node) limitedSwiGLU(x ...ir.Expr) ir.Expr {
	alpha, beta, limit := n.Float("activation_alpha", 1), n.Float("activation_beta", 0), n.Float("swiglu_limit", float32(math.Inf(1)))
	switch {
	case limit > math.MaxFloat32:
		return swish(x[0], alpha).Mul(x[1].Add(beta))
	case n.Flag("swiglu_limit_after_activation", false):
		return swish(x[0], alpha).Min(limit).Mul(x[1].Clamp(-limit, limit).Add(beta))
	}
	return swish(x[0].Min(limit), alpha).Mul(x[1].Clamp(-limit, limit).Add(beta))
}

// weighed adds up each row's results. It works their weights out as it goes, which costs less than a launch.
func (n *Node) weighed(routing ir.Routing, y, scores, shares ir.Value) ir.Value {
	normalises := n.Flag("normalize_routing_weights", false)
	if !shares.Exists() && !normalises {
		shares = scores.Softmax()
	}
	return ir.Map(y.Type, sym.Shape{scores.Dim(0), y.Dim(2)}, func(at []ir.Expr) ir.Expr {
		chosen := func(of ir.Value, choice int) ir.Expr { return of.At(at[0], routing.Chosen.At(at[0], ir.Coord(choice))) }
		sum, total := ir.Literal(y.Type, 0), ir.Literal(y.Type, 0)
		for choice := range routing.Chosen.Dim(1).Fix() {
			weight := chosen(scores, choice).Sub(chosen(scores, 0)).Apply(ir.Exp)
			if shares.Exists() {
				weight = chosen(shares, choice)
			}
			sum, total = sum.Add(weight.Mul(routing.At(y, at[0], ir.Coord(choice), at[1]))), total.Add(weight)
		}
		if normalises {
			return sum.Div(ir.Select(total.Equal(0), 1, total))
		}
		return sum
	})
}
