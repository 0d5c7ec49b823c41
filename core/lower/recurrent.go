package lower

import (
	"cmp"
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var recurrentOps = operators{
	"GRU":  many(cell{3, 1, []string{"Sigmoid", "Tanh"}, gruStages}.lower, recurrentAttributes, "layout=0|1 linear_before_reset").takes(6).gives(2),
	"LSTM": many(lstm.lower, recurrentAttributes, "input_forget layout=0|1").takes(8).gives(3),
	"RNN":  many(cell{1, 1, []string{"Tanh"}, rnnStages}.lower, recurrentAttributes, "layout=0|1").takes(6).gives(2),

	"com.microsoft.DynamicQuantizeLSTM": many(quantisedLSTM, recurrentAttributes, "input_forget").takes(12).gives(3),
}

const recurrentAttributes = "activation_alpha activation_beta activations clip direction=forward|reverse|bidirectional hidden_size"

// A cell is one kind of recurrent operator.
type cell struct {
	gates, states int
	activations   []string
	// stages describes a step, given its activations.
	stages func(n *Node, activate []func(ir.Expr) ir.Expr) [2]ir.CellStage
}

var lstm = cell{4, 2, []string{"Sigmoid", "Tanh", "Tanh"}, lstmStages}

func (n *Node) cellTerm(kind, i int) ir.Expr { return ir.Result(n.Input(0).Type, kind+i) }

// gate returns the sum of the input's and the state's share of a gate.
func (n *Node) gate(i int) ir.Expr {
	return n.cellTerm(ir.CellInputs, i).Add(n.cellTerm(ir.CellSums, i))
}

func rnnStages(n *Node, activate []func(ir.Expr) ir.Expr) [2]ir.CellStage {
	return [2]ir.CellStage{{Gates: 1, Next: [ir.CellSlots]ir.Expr{activate[0](n.gate(0))}}}
}

func gruStages(n *Node, activate []func(ir.Expr) ir.Expr) [2]ir.CellStage {
	h, update, reset := n.cellTerm(ir.CellStates, 0), activate[0](n.gate(0)), activate[0](n.gate(1))
	memory := n.cellTerm(ir.CellSums, 2).Add(n.cellTerm(ir.CellConstants, 0))
	blend := func(update, memory ir.Expr) ir.Expr {
		return update.Like(1).Sub(update).Mul(activate[1](n.cellTerm(ir.CellInputs, 2).Add(memory))).Add(update.Mul(h))
	}
	if n.Flag("linear_before_reset", false) {
		return [2]ir.CellStage{{Gates: 3, Next: [ir.CellSlots]ir.Expr{blend(update, memory.Mul(reset))}}}
	}
	return [2]ir.CellStage{
		{Gates: 2, Next: [ir.CellSlots]ir.Expr{1: update, 2: h.Mul(reset)}},
		{Source: 2, First: 2, Gates: 1, Next: [ir.CellSlots]ir.Expr{blend(n.cellTerm(ir.CellStates, 1), memory)}},
	}
}

func lstmStages(n *Node, activate []func(ir.Expr) ir.Expr) [2]ir.CellStage {
	const input, output, forget, candidate = 0, 1, 2, 3
	gate := func(i int, c ir.Expr) ir.Expr {
		if n.Has(7) {
			return activate[0](n.gate(i).Add(c.Mul(n.cellTerm(ir.CellConstants, i))))
		}
		return activate[0](n.gate(i))
	}
	c := n.cellTerm(ir.CellStates, 1)
	admitted, kept := gate(input, c), gate(forget, c)
	if n.Flag("input_forget", false) {
		kept = admitted.Like(1).Sub(admitted)
	}
	c = kept.Mul(c).Add(admitted.Mul(activate[1](n.gate(candidate))))
	return [2]ir.CellStage{{Gates: 4, Next: [ir.CellSlots]ir.Expr{gate(output, c).Mul(activate[2](c)), c}}}
}

// functions returns the activations of every direction. The lists of parameters are used up by those that take them.
func (c cell) functions(n *Node, directions int) []func(ir.Expr) ir.Expr {
	names := n.Texts("activations", slices.Repeat(c.activations, directions)...)
	if len(names) < directions*len(c.activations) {
		invalid("activations has %d entries, want %d", len(names), directions*len(c.activations))
	}
	lists := [][]float32{n.Floats("activation_alpha"), n.Floats("activation_beta")}
	var functions []func(ir.Expr) ir.Expr
	for i, name := range names {
		a := findActivation(name)
		given := slices.Clone(a.defaults)
		for j := range given {
			if len(lists[j]) > 0 {
				given[j], lists[j] = lists[j][0], lists[j][1:]
			}
		}
		f := a.with(given...)
		if limit := n.Float("clip", 0); limit > 0 && i%len(c.activations) < 2 { // An LSTM's third is of the cell, not a gate.
			unclipped := f
			f = func(x ir.Expr) ir.Expr { return unclipped(x.Clamp(-limit, limit)) }
		}
		functions = append(functions, f)
	}
	return functions
}

// op returns the step of every direction.
func (c cell) op(n *Node, directions int) ir.CellOp {
	functions := c.functions(n, directions)
	op, backward := ir.CellOp{Stages: c.stages(n, functions)}, c.stages(n, functions[(directions-1)*len(c.activations):])
	for i, stage := range op.Stages {
		for slot, forward := range stage.Next {
			if forward.Exists() {
				op.Stages[i].Next[slot] = ir.Select(n.cellTerm(ir.CellDirection, 0).Equal(0), forward, backward[i].Next[slot])
			}
		}
	}
	return op
}

// lower multiplies the inputs of all times and directions at once, which leaves only the states' products to each step.
func (c cell) lower(n *Node) []ir.Value {
	batchFirst, direction, directions := n.Int("layout", 0), n.Text("direction", "forward"), 1
	if direction == "bidirectional" {
		directions = 2
	}
	x := n.Ranked(0, 3).Swap(0, batchFirst)
	steps, batch, hidden, wide := x.Dim(0), x.Dim(1), n.Int("hidden_size", n.Ranked(2, 3).Dim(2).Fix()), x.Type.Compute()
	optional := func(i int, shape ...any) ir.Value {
		if !n.Has(i) {
			return ir.Full(wide, sym.ShapeOf(shape...), 0)
		}
		return n.Shaped(i, shape...).Widen()
	}
	width, lengths := c.gates*hidden, ir.Value{}
	if n.Has(4) {
		lengths = n.lengths(4, batch, steps)
	}
	// timeOf converts between a direction's steps and the sequence's times.
	timeOf := func(d, step, row ir.Expr) ir.Expr {
		mirrored := ir.Coord(steps.Sub(1)).Sub(step)
		if lengths.Exists() {
			mirrored = lengths.At(row).Sub(1).Sub(step)
			mirrored = ir.Select(mirrored.AtLeast(0), mirrored, step)
		}
		return ir.Select(d.Equal(1).Or(direction == "reverse"), mirrored, step)
	}

	// A cell's constants are an LSTM's peepholes, or the last of a GRU's biases, which its reset gate may scale.
	biases, constants := optional(3, directions, 2*width), optional(7, directions, 3*hidden)
	stateBias := biases.Slice(1, width, width)
	if c.gates == 3 {
		constants = padWith(stateBias.Slice(1, 2*hidden, hidden), 1, sym.Const(0), sym.Const(2*hidden), 0)
		stateBias = padWith(stateBias.Slice(1, 0, 2*hidden), 1, sym.Const(0), sym.Const(hidden), 0)
	}
	products := ir.MatMul(x, n.Shaped(1, directions, width, x.Dim(2)).Reshape(directions*width, x.Dim(2))).Widen()
	products = products.Add(biases.Slice(1, 0, width).Add(stateBias).Flat())
	inputs := ir.Map(wide, sym.ShapeOf(directions, steps, batch, width), func(at []ir.Expr) ir.Expr {
		return products.At(timeOf(at[0], at[1], at[2]), at[2], at[0].Mul(width).Add(at[3]))
	})
	initial := ir.Concat(1, each(ir.Range(5, 5+c.states), func(i int) ir.Value {
		if batchFirst == 1 {
			return optional(i, batch, directions, hidden).Swap(0, 1).Unsqueeze(1)
		}
		return optional(i, directions, batch, hidden).Unsqueeze(1)
	})...)

	all := n.runCell(ir.Cell(c.op(n, directions), inputs, n.Shaped(2, directions, width, hidden), initial, constants.Reshape(directions, 3, hidden), lengths))
	y := ir.Map(wide, sym.ShapeOf(steps, directions, batch, hidden), func(at []ir.Expr) ir.Expr {
		return all.At(at[1], timeOf(at[1], at[0], at[2]), at[2], at[3])
	})
	results := []ir.Value{y.Move(2, 2*(1-batchFirst)).Cast(x.Type)}
	for i := range c.states {
		state := all.Pick(1, steps.Add(i))
		if lengths.Exists() { // ONNX Runtime gives a sequence of no steps zeros, whatever its initial state.
			state = lengths.Unsqueeze(1).Apply(ir.Equal, 0).Where(0, state)
		}
		results = append(results, state.Swap(0, batchFirst).Cast(x.Type))
	}
	return results
}

// One work-group runs a direction's steps. It is slower than launching each step beyond this many weights, and would be
// taken for a hang beyond this many multiplications, or so many for each work-item that a watchdog allows a launch.
const mostCellWeights, mostCellWork, cellWorkPerItem = 1 << 22, 1 << 32, 1 << 12

// runCell returns a Cell, or where one kernel doesn't suit, its steps.
func (n *Node) runCell(v ir.Value) ir.Value {
	op, steps, weights := v.Op.(ir.CellOp), v.Operands[ir.CellX].Dim(1), v.Operands[ir.CellWeights].Shape[1:].Count().Fix()
	mostWork := cmp.Or(cellWorkPerItem*n.scope.tracer.Target().LongestLaunch, mostCellWork)
	if v.Type == tensor.Float32 && weights > 0 && weights <= mostCellWeights && !steps.AtMost(1) && steps.AtMost(mostWork/weights) {
		return v
	}
	final, emitted := n.recur(steps, op.Initial(v.Operands), v.Operands, func(_ *Node, i sym.Dim, state, given []ir.Value) (next, emitted []ir.Value) {
		next, output := op.Step(given, i, state)
		return next, []ir.Value{output}
	})
	parts := append([]ir.Value{emitted[0].Reshape(steps, final[0].Shape).Swap(0, 1)}, each(final, func(state ir.Value) ir.Value { return state.Unsqueeze(1) })...)
	return ir.Concat(1, parts...)
}

// quantisedLSTM multiplies by the dequantised weights, and so skips the rounding of activations that the operator allows.
func quantisedLSTM(n *Node) []ir.Value {
	inputs := each(ir.Range(0, 8), n.Optional)
	for i := 1; i <= 2; i++ {
		weights := n.Ranked(i, 3).Swap(1, 2)
		byRow := func(v ir.Value) ir.Value { return v.Reshape(weights.Dim(0), v.Shape.Count().Div(weights.Dim(0)), 1) }
		inputs[i] = dequantise(weights, byRow(n.Input(6+2*i)), byRow(n.Input(7+2*i)), tensor.Float32)
	}
	return lstm.lower(n.With(inputs...))
}
