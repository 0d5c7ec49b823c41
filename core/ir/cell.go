package ir

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/sym"
)

// CellOp runs a recurrent cell, such as an LSTM, over a sequence in one or more directions. Each hidden unit has a few
// slots, of which the first are its states and the very first is its output. The result, [directions, steps+states,
// batch, hidden], holds each step's output and then the last states.
type CellOp struct {
	// Stages make up a step. One that has no Gates is left out.
	Stages [2]CellStage
}

// A CellStage multiplies one slot by the weights of some gates, and then updates each unit's slots.
type CellStage struct {
	Source, First, Gates int
	// Next gives a slot's new value from the Results below, or is absent to keep it.
	Next [CellSlots]Expr
}

// CellSlots is how many slots a unit has, and CellGates the most gates.
const CellSlots, CellGates = 3, 4

// Where each kind of Result begins in a stage's expressions.
const (
	CellSums      = 0                      // the stage's products, by gate
	CellInputs    = CellSums + CellGates   // the step's inputs, by gate
	CellConstants = CellInputs + CellGates // the unit's three constants
	CellStates    = CellConstants + 3      // its slots
	CellDirection = CellStates + CellSlots
	CellResults   = CellDirection + 1
)

// The operands of a Cell.
const (
	CellX       = iota // [directions, steps, batch, gates*hidden]
	CellWeights        // [directions, gates*hidden, hidden]
	CellInitial        // [directions, states, batch, hidden]
	CellUnits          // [directions, 3, hidden]: the constants
	CellLengths        // optional int32 [batch]: from this step on, a row keeps its states and gives zeros
)

// Name implements Primitive.
func (CellOp) Name() string { return "Cell" }

// Cell returns a cell's outputs and last states.
func Cell(op CellOp, x, weights, initial, constants, lengths Value) Value {
	return New(Node{Type: x.Type, Shape: initial.Shape.With(1, x.Dim(1).Add(initial.Dim(1))), Op: op, Operands: []Value{x, weights, initial, constants, lengths}})
}

// Initial returns the first states, each [directions, batch, hidden].
func (CellOp) Initial(operands []Value) (states []Value) {
	for i := range operands[CellInitial].Dim(1).Fix() {
		states = append(states, operands[CellInitial].Pick(1, i))
	}
	return states
}

// Step returns the states after step i, and its output.
func (op CellOp) Step(operands []Value, i sym.Dim, states []Value) (next []Value, output Value) {
	x, t, shape, hidden := operands[CellX].Pick(1, i), states[0].Type, states[0].Shape, states[0].Dim(2)
	slots := slices.Concat(states, slices.Repeat([]Value{Full(t, shape, 0)}, CellSlots-len(states)))
	for _, stage := range op.Stages {
		if stage.Gates == 0 {
			continue
		}
		weights := operands[CellWeights].Slice(1, hidden.Mul(stage.First), hidden.Mul(stage.Gates)).Cast(t)
		sums, before := multiplyDirections(slots[stage.Source], weights), slices.Clone(slots)
		results := func(at []Expr) []Expr {
			all := slices.Repeat([]Expr{Literal(t, 0)}, CellResults)
			for gate := stage.First; gate < stage.First+stage.Gates; gate++ {
				all[CellSums+gate] = sums.At(at[0], at[1], at[2].Add(hidden.Mul(gate-stage.First)))
				all[CellInputs+gate] = x.At(at[0], at[1], at[2].Add(hidden.Mul(gate)))
			}
			for j, slot := range before {
				all[CellConstants+j], all[CellStates+j] = operands[CellUnits].At(at[0], Coord(j), at[2]), slot.At(at...)
			}
			return With(all, CellDirection, at[0].Cast(t.Compute()))
		}
		for j, update := range stage.Next {
			if update.Exists() {
				slots[j] = Map(t, shape, func(at []Expr) Expr { return update.Given(results(at)...) })
			}
		}
	}
	next, output = slots[:len(states)], slots[0]
	if lengths := operands[CellLengths]; lengths.Exists() {
		running := lengths.Like(i).Apply(Less, lengths.Unsqueeze(1))
		output = running.Where(output, 0)
		for j := range next {
			next[j] = running.Where(next[j], states[j])
		}
	}
	return next, output
}

// multiplyDirections leaves one direction's weights a matrix, which more kernels take.
func multiplyDirections(states, weights Value) Value {
	if weights.Dim(0).Is(1) {
		weights = weights.Reshape(weights.Shape[1:])
	}
	return MatMul(states, weights)
}

// Decompose implements Composite. It writes out every step.
func (op CellOp) Decompose(v Value) Value {
	states, parts := op.Initial(v.Operands), make([]Value, v.Operands[CellX].Dim(1).Fix())
	for i := range parts {
		states, parts[i] = op.Step(v.Operands, sym.Const(i), states)
	}
	parts = append(parts, states...)
	for i, part := range parts {
		parts[i] = Zip(v.Type, func(x ...Expr) Expr { return x[0] }, part.Unsqueeze(1))
	}
	return Concat(1, parts...).Reshape(v.Shape)
}
