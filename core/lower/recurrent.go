package lower

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var recurrentOps = operators{
	"GRU":  many(cell{3, 1, []string{"Sigmoid", "Tanh"}, gruStep}.lower, recurrentAttributes, "layout=0|1 linear_before_reset").takes(6).gives(2),
	"LSTM": many(lstm.lower, recurrentAttributes, "input_forget layout=0|1").takes(8).gives(3),
	"RNN":  many(cell{1, 1, []string{"Tanh"}, rnnStep}.lower, recurrentAttributes, "layout=0|1").takes(6).gives(2),

	"com.microsoft.DynamicQuantizeLSTM": many(quantisedLSTM, recurrentAttributes, "input_forget").takes(12).gives(3),
}

const recurrentAttributes = "activation_alpha activation_beta activations clip direction=forward|reverse|bidirectional hidden_size"

// A cell is one kind of recurrent operator.
type cell struct {
	gates, states int
	activations   []string
	// step returns the next state, of which the first is the output.
	step func(n *Node, t tick, state []ir.Value) []ir.Value
}

var lstm = cell{4, 2, []string{"Sigmoid", "Tanh", "Tanh"}, lstmStep}

// A tick is what one direction has at one time.
type tick struct {
	input     ir.Value // [batch, gates*hidden]: the input's product and its bias
	weights   ir.Value // [gates*hidden, hidden]
	bias      ir.Value // [gates*hidden]
	peepholes ir.Value // [3*hidden], or absent
	activate  []func(ir.Expr) ir.Expr
}

// gate returns count gates from gate i on, along an axis.
func (t tick) gate(x ir.Value, axis, i, count int) ir.Value {
	return x.Slice(axis, t.weights.Dim(1).Mul(i), t.weights.Dim(1).Mul(count))
}

// recurrence returns the state's share of some gates.
func (t tick) recurrence(h ir.Value, i, count int) ir.Value {
	return ir.MatMul(h, t.gate(t.weights, 0, i, count)).Add(t.gate(t.bias, 0, i, count))
}

func rnnStep(_ *Node, t tick, state []ir.Value) []ir.Value {
	return []ir.Value{t.input.Add(t.recurrence(state[0], 0, 1)).Each(t.activate[0])}
}

func gruStep(n *Node, t tick, state []ir.Value) []ir.Value {
	h, resetsLast, early := state[0], n.Flag("linear_before_reset", false), 2
	if resetsLast {
		early = 3
	}
	fromState := t.recurrence(h, 0, early)
	gate := func(i int) ir.Value {
		return t.gate(t.input, 1, i, 1).Add(t.gate(fromState, 1, i, 1)).Each(t.activate[0])
	}
	update, reset := gate(0), gate(1)
	var memory ir.Value
	if resetsLast {
		memory = t.gate(fromState, 1, 2, 1).Mul(reset)
	} else {
		memory = t.recurrence(h.Mul(reset), 2, 1)
	}
	candidate := t.gate(t.input, 1, 2, 1).Add(memory).Each(t.activate[1])
	return []ir.Value{update.Like(1).Sub(update).Mul(candidate).Add(update.Mul(h))}
}

func lstmStep(n *Node, t tick, state []ir.Value) []ir.Value {
	const input, output, forget, candidate = 0, 1, 2, 3
	sums := t.input.Add(t.recurrence(state[0], 0, 4))
	gate := func(i int, c ir.Value) ir.Value {
		x := t.gate(sums, 1, i, 1)
		if t.peepholes.Exists() {
			x = x.Add(c.Mul(t.gate(t.peepholes, 0, i, 1)))
		}
		return x.Each(t.activate[0])
	}
	admitted, kept := gate(input, state[1]), gate(forget, state[1])
	if n.Flag("input_forget", false) {
		kept = admitted.Like(1).Sub(admitted)
	}
	c := kept.Mul(state[1]).Add(admitted.Mul(t.gate(sums, 1, candidate, 1).Each(t.activate[1])))
	return []ir.Value{gate(output, c).Mul(c.Each(t.activate[2])), c}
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

func (c cell) lower(n *Node) []ir.Value {
	batchFirst, direction, directions := n.Int("layout", 0), n.Text("direction", "forward"), 1
	if direction == "bidirectional" {
		directions = 2
	}
	x, functions := n.Ranked(0, 3).Swap(0, batchFirst).Widen(), c.functions(n, directions)
	parts := make([][]ir.Value, 1+c.states)
	for d := range directions {
		results := c.run(n, x, d, directions, d == 1 || direction == "reverse", functions[d*len(c.activations):])
		for i, result := range results {
			parts[i] = append(parts[i], result.Unsqueeze(result.Rank()-2))
		}
	}
	return each(parts, func(part []ir.Value) ir.Value {
		batch := part[0].Rank() - 2
		y := ir.Concat(batch-1, part...).Cast(n.Input(0).Type)
		return y.Move(batch, batch*(1-batchFirst))
	})
}

// run returns one direction's outputs [time, batch, hidden] and final states [batch, hidden].
func (c cell) run(n *Node, x ir.Value, d, directions int, reversed bool, activate []func(ir.Expr) ir.Expr) []ir.Value {
	steps, batch, hidden := x.Dim(0), x.Dim(1), n.Int("hidden_size", n.Ranked(2, 3).Dim(2).Fix())
	own := func(i int, shape ...any) ir.Value {
		if !n.Has(i) {
			return ir.Full(x.Type, sym.ShapeOf(shape...), 0)
		}
		return n.Shaped(i, directions, sym.ShapeOf(shape...)).Pick(0, d).Widen()
	}
	width := c.gates * hidden
	bias, lengths, peepholes := own(3, 2*width), ir.Value{}, ir.Value{}
	if n.Has(4) {
		lengths = n.lengths(4, batch, steps)
	}
	if n.Has(7) {
		peepholes = own(7, 3*hidden)
	}
	orient := func(v ir.Value) ir.Value {
		switch {
		case !reversed:
			return v
		case lengths.Exists():
			return reverseUpTo(v, 0, 1, lengths)
		}
		return v.Flip(0)
	}
	inputs := ir.MatMul(orient(x), own(1, width, x.Dim(2))).Add(bias.Slice(0, 0, width))
	state := each(ir.Range(5, 5+c.states), func(i int) ir.Value {
		if n.Has(i) && n.Flag("layout", false) {
			return n.Shaped(i, batch, directions, hidden).Pick(1, d).Widen()
		}
		return own(i, batch, hidden)
	})
	given := []ir.Value{inputs, own(2, width, hidden), bias.Slice(0, width, width), peepholes, lengths}
	final, emitted := n.recur(steps, state, given, func(n *Node, i sym.Dim, state, given []ir.Value) (next, emitted []ir.Value) {
		next = c.step(n, tick{given[0].Pick(0, i), given[1], given[2], given[3], activate}, state)
		emitted = next[:1]
		if lengths := given[4]; lengths.Exists() {
			running := lengths.Like(i).Apply(ir.Less, lengths.Unsqueeze(1))
			emitted = []ir.Value{running.Where(next[0], 0)}
			for j := range next {
				next[j] = running.Where(next[j], state[j])
			}
		}
		return next, emitted
	})
	return append([]ir.Value{orient(emitted[0].Reshape(steps, batch, hidden))}, final...)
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
