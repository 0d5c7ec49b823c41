package impl

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

// DescribeRuns gives the kernel of an ir.Recurrent, whose states have the given shape, the ir.Run fields' numbers and these:
//
//	RESULTS, FINAL                       whether it stores the rows' results, and the states
//	load_run(ARGS, run, field)
//	load_state(ARGS, slot, ...)             zeros for the slot -1
//	store_state(ARGS, slot, ..., element)
//	store(ARGS, row, ..., result)
func DescribeRuns(k *emit.Kernel, v ir.Value, uses ir.Uses, state sym.Shape, width int) {
	carry, past, final := v.Op.(ir.Recurrent).Carrying(), v.Operands[ir.RecurrentPast], v
	if !carry.Final {
		k.Store("store", v, v.Shape, width)
		// Any other reader of the slots might run before this.
		final = v.Operands[ir.RecurrentFinal]
		if !final.IsFinal() || !uses.IsOutput(final) || len(uses.Readers(final)) != 1 {
			final = ir.Value{}
		}
	}
	k.Define(emit.Macros{
		"RESULTS": !carry.Final, "FINAL": final.Exists(), "RUN_FIRST": ir.RunFirst, "RUN_COUNT": ir.RunCount,
		"RUN_FROM": ir.RunFrom, "RUN_TO": ir.RunTo, "RUN_KEPT": ir.RunKept, "RUN_KEPT_IN": ir.RunKeptIn,
	})
	k.Load("load_run", v.Operands[ir.RecurrentRuns], 1)
	slot, at := ir.Axis(0), ir.Axes(sym.ShapeOf(2, state))[1:]
	if final.Exists() {
		slots, place := carry.StateAt(final, state, slot, at...)
		k.Put("store_state", 1+len(state), width, slots, place, ir.Result(Float, 0))
		if carry.InPlace {
			past = final
		}
	}
	slots, place := carry.StateAt(past, state, slot, at...)
	k.Function("load_state", 1+len(state), width, ir.Select(slot.Less(0), 0, slots.Load(place...)))
}
