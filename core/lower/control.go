package lower

import (
	"math"
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var controlOps = operators{
	"If":   many(branch, "else_branch then_branch").gives(unbounded).onAnyValue(),
	"Loop": many(loopOp, "body").takes(unbounded).gives(unbounded).onAnyValue(),
	"Scan": many(scan, "body directions num_scan_inputs scan_input_axes scan_input_directions scan_output_axes scan_output_directions").takes(unbounded).gives(unbounded),
}

// branch lowers only the side that is taken. A run that takes the other compiles again.
func branch(n *Node) []ir.Value {
	g := n.Graph("else_branch")
	if n.holds(n.Scalar(0)) {
		g = n.Graph("then_branch")
	}
	return n.subgraph(g, n.captures(g))
}

func loopOp(n *Node) []ir.Value {
	g, steps, state := n.Graph("body"), sym.Const(math.MaxInt), n.InputsFrom(2)
	if len(g.Outputs) <= len(state) {
		invalid("the body has %d outputs, but must return a condition and %d carried values", len(g.Outputs), len(state))
	}
	if n.Has(0) {
		steps = n.Size(0)
	}
	conditional := n.Has(1)
	step := func(n *Node, i ir.Value, state, captures []ir.Value) (more ir.Value, next, emitted []ir.Value) {
		results := n.loopBody(g, i, state, captures)
		if conditional {
			more = n.With(results[0]).Scalar(0)
		}
		return more, results[1 : 1+len(state)], results[1+len(state):]
	}
	if steps.AtLeast(1) && (!conditional || n.holds(n.Scalar(1))) {
		final, stacked := n.iterate(loop{steps, state, n.captures(g), step})
		return slices.Concat(final, stacked)
	}
	items := each(g.Outputs[1+len(state):], func(output onnx.ValueInfo) ir.Value {
		alone := *g
		alone.Outputs = []onnx.ValueInfo{output}
		return n.unrunItem(output, func(n *Node) ir.Value { return n.loopBody(&alone, dimValue(0), state, n.captures(g))[0] })
	})
	return append(state, each(items, emptyStack)...)
}

// loopBody lowers step i of a Loop.
func (n *Node) loopBody(g *onnx.Graph, i ir.Value, state, captures []ir.Value) []ir.Value {
	args := []ir.Value{i, ir.Constant(tensor.Of(tensor.Bool, nil, 1))}
	for j, input := range g.Inputs[:min(len(args), len(g.Inputs))] { // Some exporters declare these as vectors.
		args[j] = args[j].Reshape(slices.Repeat([]int{1}, len(input.Type.Shape)))
	}
	return n.subgraph(g, captures, append(args, state...)...)
}

func scan(n *Node) []ir.Value {
	if n.Opset < 9 {
		return batchedScan(n)
	}
	return n.scan(n.Inputs(), "scan_input_directions")
}

func (n *Node) scan(inputs []ir.Value, directions string) []ir.Value {
	g, count := n.Graph("body"), n.Positive("num_scan_inputs")
	carried := len(inputs) - count
	if carried < 0 || len(g.Outputs) < carried {
		invalid("num_scan_inputs is %d, which doesn't fit the inputs and the body's outputs", count)
	}
	axes, backward := n.perAxis("scan_input_axes", count, 0, -onnx.MaxRank), n.perAxis(directions, count, 0, 0)
	scanned := make([]ir.Value, count)
	for i, x := range inputs[carried:] {
		scanned[i] = x.Move(checkAxis(axes[i], x.Rank()), 0)
		if backward[i] != 0 {
			scanned[i] = scanned[i].Flip(0)
		}
		if !scanned[i].Dim(0).Equal(scanned[0].Dim(0)) {
			invalid("the scanned inputs have lengths %d and %d", scanned[0].Dim(0).Example(), scanned[i].Dim(0).Example())
		}
	}
	final, stacked := n.recur(scanned[0].Dim(0), inputs[:carried], slices.Concat(scanned, n.captures(g)),
		func(n *Node, i sym.Dim, state, given []ir.Value) (next, emitted []ir.Value) {
			items := each(given[:count], func(x ir.Value) ir.Value { return x.Pick(0, i) })
			results := n.subgraph(g, given[count:], slices.Concat(state, items)...)
			return results[:carried], results[carried:]
		})
	axes, backward = n.perAxis("scan_output_axes", len(stacked), 0, -onnx.MaxRank), n.perAxis("scan_output_directions", len(stacked), 0, 0)
	for i, y := range stacked {
		if backward[i] != 0 {
			y = y.Flip(0)
		}
		stacked[i] = y.Move(0, checkAxis(axes[i], y.Rank()))
	}
	return slices.Concat(final, stacked)
}

// batchedScan is Scan in opset 8, where everything has a batch axis and each row has a length.
func batchedScan(n *Node) []ir.Value {
	inputs, count := n.InputsFrom(1), n.Positive("num_scan_inputs")
	shape := n.RankedFrom(len(inputs), 2).Shape
	n, allowed := n.copied(shape[0].Fix())
	if !allowed {
		unsupported("before opset 9, a batch of more than %d rows", mostCopies)
	}
	lengths := slices.Repeat(shape[1:2], shape[0].Fix())
	if n.Has(0) {
		lengths = n.dims(n.lengths(0, shape[0], shape[1]))
	}
	if len(lengths) == 0 {
		unsupported("an empty batch")
	}
	rows := make([][]ir.Value, len(n.Graph("body").Outputs))
	for row, length := range lengths {
		args := make([]ir.Value, len(inputs))
		for i := range inputs {
			args[i] = n.Shaped(1+i, shape[0], n.RankedFrom(1+i, 1).Shape[1:]).Pick(0, row)
			if i >= len(inputs)-count {
				args[i] = n.Shaped(1+i, shape[:2], n.RankedFrom(1+i, 2).Shape[2:]).Pick(0, row).Slice(0, 0, length)
			}
		}
		for i, y := range n.scan(args, "directions") {
			if i >= len(inputs)-count {
				y = padWith(y, 0, sym.Const(0), shape[1].Sub(length), 0)
			}
			rows[i] = append(rows[i], y.Unsqueeze(0))
		}
	}
	return each(rows, func(parts []ir.Value) ir.Value { return ir.Concat(0, parts...) })
}
