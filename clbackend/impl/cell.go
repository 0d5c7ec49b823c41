package impl

import (
	"cmp"
	"fmt"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/core/ir"
)

// DefineCell gives a kernel a Cell's sizes, its stages, and accessors for all but its weights.
// UPDATE(stage, slot) is a slot's new value, from the arrays sum, x, c and s, and from direction.
func DefineCell(k *emit.Kernel, p Problem[ir.CellOp]) {
	x, weights, initial := p.Operands[ir.CellX], p.Operands[ir.CellWeights], p.Operands[ir.CellInitial]
	k.Define(emit.Macros{
		"DIRECTIONS": x.Dim(0).Fix(), "STEPS": x.Dim(1), "BATCH": x.Dim(2), "HIDDEN": weights.Dim(2).Fix(), "COLUMNS": weights.Dim(1).Fix(),
		"STATES": initial.Dim(1).Fix(), "TWO_STAGES": p.Op.Stages[1].Gates > 0,
		"RESULTS":             "sum[0], sum[1], sum[2], sum[3], x[0], x[1], x[2], x[3], c[0], c[1], c[2], s[0], s[1], s[2], direction",
		"UPDATE(stage, slot)": "(stage ? next1##slot(ARGS, RESULTS) : next0##slot(ARGS, RESULTS))",
	})
	for i, stage := range p.Op.Stages {
		k.Define(emit.Macros{fmt.Sprintf("STAGE%d", i): fmt.Sprintf("%d, %d, %d", stage.Source, stage.First, stage.Gates)})
		for slot, next := range stage.Next {
			k.FunctionOf(fmt.Sprintf("next%d%d", i, slot), 0, ir.CellResults, cmp.Or(next, ir.Result(Float, ir.CellStates+slot)))
		}
	}
	length := ir.Coord(x.Dim(1))
	if lengths := p.Operands[ir.CellLengths]; lengths.Exists() {
		length = lengths.Load(ir.Axes(lengths.Shape)...)
	}
	k.Function("load_length", 1, 1, length)
	k.Load("load_x", x, 1)
	k.Load("load_initial", initial, 1)
	k.Load("load_constant", p.Operands[ir.CellUnits], 1)
	k.Store("store", p.Value, p.Shape, 1)
}
