package clbackend

import (
	"math"
	"testing"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// gatedCell has two stages, and uses every kind of term.
func gatedCell[Size int | varying](batch Size, hidden int) func(g *graph) ir.Value {
	term := func(kind, i int) ir.Expr { return ir.Result(f32, kind+i) }
	gate := func(i int) ir.Expr {
		return term(ir.CellSums, i).Add(term(ir.CellInputs, i)).Add(term(ir.CellConstants, i)).Apply(ir.Tanh)
	}
	op := ir.CellOp{Stages: [2]ir.CellStage{
		{Gates: 2, Next: [ir.CellSlots]ir.Expr{1: gate(0).Mul(term(ir.CellStates, 1)), 2: gate(1).Add(term(ir.CellDirection, 0))}},
		{Source: 2, First: 2, Gates: 1, Next: [ir.CellSlots]ir.Expr{gate(2).Add(term(ir.CellStates, 1))}},
	}}
	return func(g *graph) ir.Value {
		lengths := tensor.New(tensor.Int32, int(batch))
		for row := range lengths.Len() {
			lengths.SetInt(row, int64(3-row%4))
		}
		return ir.Cell(op, g.input(f32, 2, 3, batch, 3*hidden), g.constant(f16, 0.1, 2, 3*hidden, hidden),
			g.input(f32, 2, 2, batch, hidden), g.input(f32, 2, 3, hidden), g.feed(lengths))
	}
}

func TestCells(t *testing.T) {
	cramped := gpuProfile
	cramped.name, cramped.device.LocalMem, cramped.device.MaxWorkGroup = "cramped", 1<<10, 32
	runCases(t, []profile{cpuProfile, gpuProfile, cramped}, []testCase{
		one("one row", "generic/cell", gatedCell(1, 56)),
		one("rows of several lengths", "generic/cell", gatedCell(5, 13)),
	}, testCase.interpret)
}

func TestCellsInRegisters(t *testing.T) {
	cases := []testCase{
		one("one row", "nvidia/cell", gatedCell(1, 56)),
		one("rows of several lengths", "nvidia/cell", gatedCell(5, 13)),
		one("more jobs than teams", "nvidia/cell", gatedCell(varying(53), 32)),
	}
	if testDevice(t).ComputeCapability > 0 {
		cases = append(cases, one("a team", "nvidia/cell", gatedCell(1, 257)), one("teams of several jobs", "nvidia/cell", gatedCell(70, 400)))
	}
	runCases(t, []profile{ampereProfile}, cases, testCase.generic)
}

func TestSuppression(t *testing.T) {
	runCases(t, genericProfiles, []testCase{
		one("more boxes than work-items", "generic/suppress", func(g *graph) ir.Value {
			corners, scores := g.input(f32, 2, 150, 2), g.input(f32, 2, 2, 150).Mul(4).Apply(ir.Round)
			boxes := ir.Concat(2, corners, corners.Add(2.5))
			return ir.Suppress(boxes, scores.Apply(ir.Less, -4).Where(math.NaN(), scores), scores.Like(0.3), scores.Dim(2).Div(6))
		}),
		one("each box hides the next", "generic/suppress", func(g *graph) ir.Value {
			left := ir.Iota(sym.ShapeOf(1, 90, 1), 1).Cast(f32).Add(g.input(f32, 1, 90, 1).Mul(0.01))
			return ir.Suppress(ir.Concat(2, left, left, left.Add(9), left.Add(9)), left.Reshape(1, 1, 90), left.Like(0.55), sym.Const(50))
		}),
	}, testCase.interpret)
}
