package generic

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

const (
	// One compute unit streams all the weights, so it needs many loads in flight.
	cellGroup = 512
	// Once there is a work-group for each compute unit, each takes this many rows of the batch.
	cellRows = 4
	// A work-item adds up at least this many terms.
	fewestCellTerms = 16
)

func planCell(p impl.Problem[ir.CellOp], dev impl.Device) (impl.Plan, error) {
	x, weights := p.Operands[ir.CellX], p.Operands[ir.CellWeights]
	if x.Type.Compute() != impl.Float {
		return impl.Decline("it computes in float32, not %v", x.Type)
	}
	directions, batch, hidden, columns, rows := x.Dim(0).Fix(), x.Dim(2), weights.Dim(2).Fix(), weights.Dim(1).Fix(), 1
	if !batch.AtMost(max(2*dev.ComputeUnits/directions, 2)) {
		rows = cellRows
	}
	// Panels of columns make what is loaded next lie next: a whole row on a GPU, and one vector's terms on a CPU.
	width, local, splits := emit.Width(sym.Const(hidden), 16), 1, 1
	panel := width
	if !dev.CPU {
		width, panel = min(width, 128/weights.Type.Bits()), columns
		splits = max(min(dev.WorkGroup(cellGroup)/(columns/width), hidden/fewestCellTerms), 1)
		local = dev.WorkGroup(min(impl.PowerOfTwo(max(columns/width*splits, hidden)), cellGroup))
	}
	floats := func() int { return rows * (splits*columns + ir.CellSlots*hidden) }
	shared := func() emit.Type { return emit.Shared(emit.Floats(width).Field("memory", floats()/width)) }
	for splits > 1 && dev.Holds(shared()) != nil {
		splits--
	}
	groups := batch.CeilDiv(rows).Mul(directions)
	k := templates.Kernel(local, groups, "share", "cell")
	k.Define(emit.Macros{"ROWS": rows, "WIDTH": width, "SPLITS": splits, "MEMORY": floats()})
	if dev.Holds(shared()) == nil {
		k.Shared = shared()
	} else {
		k.Shared = emit.Shared(emit.Int.Field("unused"))
		k.RawOutput("SCRATCH", "float", ir.Scratch(impl.Float, groups, floats()))
	}
	impl.DefineCell(k, p)
	k.Function("load_weights", 3, width, inPanels(weights, panel).At(ir.Axis(0), ir.Axis(2).Div(panel), ir.Axis(1), ir.Axis(2).Rem(panel)))
	return impl.Plan{k}, nil
}

// inPanels returns weights [directions, columns, terms] as [directions, columns/panel, terms, panel].
func inPanels(weights ir.Value, panel int) ir.Value {
	shape := sym.ShapeOf(weights.Dim(0), weights.Dim(1).Div(panel), weights.Dim(2), panel)
	panels := ir.Map(weights.Type, shape, func(at []ir.Expr) ir.Expr { return weights.Load(at[0], at[1].Mul(panel).Add(at[3]), at[2]) })
	if !weights.IsConstant() {
		return panels
	}
	return ir.New(ir.Node{Type: weights.Type, Shape: shape, Op: ir.WeightOp{Recipe: panels}})
}
