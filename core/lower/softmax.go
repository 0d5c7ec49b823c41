package lower

import "github.com/ort-cl/ort_cl/core/ir"

var softmaxOps = operators{
	"Hardmax":    byRows(hardmax),
	"LogSoftmax": byRows(logSoftmax),
	"Softmax":    byRows(softmax),

	"com.microsoft.BiasSoftmax": one(biasSoftmax, "axis is_inner_broadcast").takes(2),
}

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
	return positionOf(x, ir.Max, ir.First, axis).Cast(ir.Coordinate).Apply(ir.Equal, ir.Iota(x.Shape, axis)).Cast(x.Type)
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
	repeats := rows.Dim(0).Div(bias.Dim(0))
	if n.Flag("is_inner_broadcast", false) {
		rows, bias = rows.Reshape(bias.Dim(0), repeats, rows.Dim(1)), bias.Unsqueeze(1)
	} else {
		rows = rows.Reshape(repeats, bias.Shape)
	}
	return rows.Add(bias).Softmax().Reshape(n.Input(0).Shape)
}
