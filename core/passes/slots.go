package passes

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
)

// A State is one of a decoder's recurrent states: the graph's input for one sequence, the number of the output that
// follows from it, and the slots that are to take their place.
type State struct {
	Past, Slots ir.Value
	Present     int
}

// CarryInSlots has a decoder's recurrent layers take their rows in the given runs, and keep their states in slots. It
// comes before Page, and like that throws its reason if it would change the answers.
func CarryInSlots(outputs []ir.Value, states []State, runs, runOf ir.Value, decodes bool) []ir.Value {
	const reason = "its recurrent layers aren't CausalConvWithState, LinearAttention or GatedDeltaNet"
	slots := map[ir.Value]ir.Value{}
	for _, s := range states {
		final := uncast(outputs[s.Present])
		if !final.IsFinal() || uncast(final.Operands[ir.RecurrentPast]) != s.Past || slots[final].Exists() {
			cannotPage(reason)
		}
		outputs[s.Present], slots[final] = final, s.Slots
	}
	uses := ir.UsesOf(outputs)
	outputs = ir.Rewrite(outputs, func(old, v ir.Value) ir.Value {
		op, recurs := v.Op.(ir.Recurrent)
		if !recurs {
			return v
		}
		final := old
		if !old.IsFinal() {
			final = old.Operands[ir.RecurrentFinal]
		}
		readers := uses.Readers(final)
		if !slots[final].Exists() || len(readers) != 1 || len(readers[0].Operands) <= ir.RecurrentFinal || readers[0].Operands[ir.RecurrentFinal] != final {
			cannotPage(reason)
		}
		return v.With(func(n *ir.Node) {
			n.Op = op.With(ir.Carry{Final: old == final, InPlace: true, Decodes: decodes})
			n.Operands[ir.RecurrentPast], n.Operands[ir.RecurrentRuns], n.Operands[ir.RecurrentRunOf] = slots[final], runs, runOf
			if old == final {
				n.Type, n.Shape = slots[final].Type, slots[final].Shape
			}
		})
	})
	for _, v := range ir.Sorted(outputs...) {
		op, recurs := v.Op.(ir.Recurrent)
		if slices.ContainsFunc(states, func(s State) bool { return s.Past == v }) || recurs && !op.Carrying().Final && v.Dim(0) != runOf.Dim(0) {
			cannotPage(reason)
		}
	}
	return outputs
}

// uncast returns the value that v is, apart from its shape and its type.
func uncast(v ir.Value) ir.Value {
	for v = v.Base(); v.IsMap() && len(v.Inputs()) == 1 && readsInOrder(v, v.Inputs()[0]); v = v.Inputs()[0].Base() {
		if v.Body.Kind() != ir.KindLoad && (v.Body.Kind() != ir.KindCast || v.Body.Args()[0].Kind() != ir.KindLoad) {
			break
		}
	}
	return v
}
