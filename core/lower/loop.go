package lower

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A loop runs a step again and again, from the host. Its values stay on the device.
type loop struct {
	steps sym.Dim
	// state is carried from step to step, and may change shape. given is the same in each, and may have absent entries.
	state, given []ir.Value
	// step is traced apart from the graph around it, so it must reach other values and dimensions through its arguments.
	// i is an int64 scalar. more says whether to go on, and may be absent.
	step func(n *Node, i ir.Value, state, given []ir.Value) (more ir.Value, next, emitted []ir.Value)
}

// iterate runs at least one step. It returns the last state, and what the steps emitted along a new first axis.
func (n *Node) iterate(l loop) (final, stacked []ir.Value) {
	args, restore := capture(l.given)
	carried, step := len(l.state), l.step
	body := n.function(func(n *Node, args []ir.Value) []ir.Value {
		more, next, emitted := step(n, args[0], args[1:1+carried], restore(args[1+carried:]))
		if !more.Exists() {
			more = ir.Constant(tensor.Of(tensor.Bool, nil, 1))
		}
		return slices.Concat([]ir.Value{more}, next, emitted)
	})
	results := n.direct(func(m Machine, args []*tensor.Tensor) []*tensor.Tensor {
		return repeat(m, body, m.Read(args[0]).Int(0), args[1:1+carried], args[1+carried:])
	}, slices.Concat([]ir.Value{dimValue(l.steps)}, l.state, args)...)
	return results[:carried], results[carried:]
}

func repeat(m Machine, body Function, steps int64, state, given []*tensor.Tensor) []*tensor.Tensor {
	var emitted [][]*tensor.Tensor
	for i, more := int64(0), true; more && i < steps; i++ {
		results := m.Run(body, slices.Concat([]*tensor.Tensor{tensor.Of(tensor.Int64, nil, i)}, state, given)...)
		more, state, results = m.Read(results[0]).Int(0) != 0, results[1:1+len(state)], results[1+len(state):]
		if i == 0 {
			emitted = make([][]*tensor.Tensor, len(results))
		}
		for j, result := range results {
			emitted[j] = append(emitted[j], result)
		}
		m.Keep(append(slices.Clip(emitted), state)...)
	}
	return slices.Concat(state, each(emitted, m.Stack))
}

// A recurrence is a step whose state keeps its shape.
type recurrence func(n *Node, i sym.Dim, state, given []ir.Value) (next, emitted []ir.Value)

// longestUnrolled bounds the steps that are written out. Each has kernels of its own, but saves a visit to the host.
const longestUnrolled = 4

// recur is iterate for any number of steps that is known in advance.
func (n *Node) recur(steps sym.Dim, state, given []ir.Value, step recurrence) (final, stacked []ir.Value) {
	count, static := steps.Static()
	if copied, allowed := n.copied(count); static && count <= longestUnrolled && allowed || steps.AtMost(1) {
		return copied.unroll(steps.Fix(), state, given, step)
	}
	shapes := each(state, staticSizes)
	unconditional := func(n *Node, i ir.Value, state, given []ir.Value) (_ ir.Value, next, emitted []ir.Value) {
		state = slices.Clone(state)
		for j, v := range state {
			state[j] = withSizes(v, shapes[j])
		}
		next, emitted = step(n, n.size(i), state, given)
		return ir.Value{}, next, emitted
	}
	final, stacked = n.iterate(loop{steps, state, given, unconditional})
	for i, v := range final {
		final[i] = v.Reshape(state[i].Shape)
	}
	return final, stacked
}

func (n *Node) unroll(steps int, state, given []ir.Value, step recurrence) (final, stacked []ir.Value) {
	if steps == 0 { // One step is traced to learn the shapes, and never runs.
		_, emitted := step(n, sym.Const(0), state, given)
		return state, each(emitted, emptyStack)
	}
	var parts [][]ir.Value
	for i := range steps {
		var emitted []ir.Value
		state, emitted = step(n, sym.Const(i), state, given)
		if i == 0 {
			parts = make([][]ir.Value, len(emitted))
		}
		for j, v := range emitted {
			parts[j] = append(parts[j], v.Unsqueeze(0))
		}
	}
	return state, each(parts, func(part []ir.Value) ir.Value { return ir.Concat(0, part...) })
}

func emptyStack(item ir.Value) ir.Value { return ir.Full(item.Type, sym.ShapeOf(0, item.Shape), 0) }
