package lower

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var lossOps = operators{
	"NegativeLogLikelihoodLoss": one(func(n *Node) ir.Value { return n.likelihoodLoss(n.RankedFrom(0, 2)) }, lossAttributes).takes(3),
	"SoftmaxCrossEntropyLoss":   many(crossEntropyLoss, lossAttributes).takes(3).gives(2),
}

const lossAttributes = "ignore_index reduction=none|sum|mean"

func crossEntropyLoss(n *Node) []ir.Value {
	logs := logSoftmax(n.RankedFrom(0, 2), 1)
	return []ir.Value{n.likelihoodLoss(logs), logs}
}

func (n *Node) likelihoodLoss(logs ir.Value) ir.Value {
	targets, weights := n.Shaped(1, logs.Dim(0), logs.Shape[2:]), ir.Full(logs.Type, logs.Shape[1:2], 1)
	if n.Has(2) {
		weights = n.Shaped(2, logs.Dim(1))
	}
	perTarget := func(term func(at []ir.Expr) ir.Expr) ir.Value {
		return ir.Map(logs.Type, targets.Shape, func(at []ir.Expr) ir.Expr {
			target := targets.At(at...).Cast(tensor.Int64)
			weighted := n.bounded(target, logs.Dim(1), func(class ir.Expr) ir.Expr {
				return weights.At(class).Mul(term(slices.Insert(slices.Clone(at), 1, class)))
			})
			return ir.Select(target.Equal(n.Int("ignore_index", 0)).And(n.HasAttribute("ignore_index")), 0, weighted)
		})
	}
	total := func(x ir.Value) ir.Value { return sum(x.Flat(), 0).Reshape() }
	losses := perTarget(func(at []ir.Expr) ir.Expr { return logs.At(at...).Neg() })
	switch n.Text("reduction", "mean") {
	case "none":
		return losses
	case "sum":
		return total(losses)
	}
	return total(losses).Div(total(perTarget(func([]ir.Expr) ir.Expr { return ir.Literal(logs.Type, 1) })))
}
