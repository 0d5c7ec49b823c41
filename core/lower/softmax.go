package lower

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var softmaxOps = operators{
	"Hardmax":                   byRows(hardmax),
	"LogSoftmax":                byRows(logSoftmax),
	"NegativeLogLikelihoodLoss": one(func(n *Node) ir.Value { return n.likelihoodLoss(n.RankedFrom(0, 2)) }, lossAttributes),
	"Softmax":                   byRows(softmax),
	"SoftmaxCrossEntropyLoss":   many(crossEntropyLoss, lossAttributes),

	"com.microsoft.BiasSoftmax": one(biasSoftmax, "axis is_inner_broadcast"),
}

const lossAttributes = "ignore_index reduction=none|sum|mean"

func byRows(f func(x ir.Value, axis int) ir.Value) operator {
	return one(func(n *Node) ir.Value { return n.byRows(n.Input(0), n.Opset, 1, f) }, "axis")
}

// byRows works along an axis. Before opset 13 that meant all the axes from it on, by default from oldAxis.
func (n *Node) byRows(x ir.Value, opset, oldAxis int, f func(x ir.Value, axis int) ir.Value) ir.Value {
	if opset >= 13 {
		return f(x, n.Axis(x.Rank(), -1))
	}
	axis := n.Axis(x.Rank(), oldAxis)
	return f(x.Reshape(x.Shape[:axis], x.Shape[axis:].Count()), axis).Reshape(x.Shape)
}

func softmax(x ir.Value, axis int) ir.Value {
	return x.Move(axis, x.Rank()-1).Softmax().Move(x.Rank()-1, axis)
}

func hardmax(x ir.Value, axis int) ir.Value {
	return x.ArgReduce(ir.Max, ir.First, axis).Cast(ir.Coordinate).Apply(ir.Equal, ir.Iota(x.Shape, axis)).Cast(x.Type)
}

// logSoftmax leaves the largest term, which is 1, out of the sum. Added to it, small ones would be rounded away.
func logSoftmax(x ir.Value, axis int) ir.Value {
	if x.Dim(axis).Equal(0) {
		return x
	}
	top := x.ArgReduce(ir.Max, ir.First, axis).Cast(ir.Coordinate)
	shifted := x.Sub(x.Take(axis, top))
	others := top.Apply(ir.Equal, ir.Iota(x.Shape, axis)).Where(shifted, shifted.Apply(ir.Exp))
	return shifted.Sub(sum(others, axis).Apply(ir.Log1p))
}

func biasSoftmax(n *Node) ir.Value {
	rows := asMatrix(n.Input(0), n.Axis(n.Input(0).Rank(), 1))
	bias := n.Input(1).Reshape(n.Input(1).Shape.Count().Div(rows.Dim(1)), rows.Dim(1))
	if repeats := rows.Dim(0).Div(bias.Dim(0)); n.Flag("is_inner_broadcast", false) {
		rows, bias = rows.Reshape(bias.Dim(0), repeats, rows.Dim(1)), bias.Unsqueeze(1)
	} else {
		rows = rows.Reshape(repeats, bias.Shape)
	}
	return rows.Add(bias).Softmax().Reshape(n.Input(0).Shape)
}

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
