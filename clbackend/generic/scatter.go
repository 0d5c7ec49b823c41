package generic

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

func planScatter(p impl.Problem[ir.ScatterOp], dev impl.Device) (impl.Plan, error) {
	updates, width, chunk := p.Operands[ir.ScatterUpdates], 1, 1
	t, reach := updates.Type.Compute(), ir.Reach(updates.Dim(0))
	if t == impl.Float {
		width = emit.Width(p.Dim(1), 4)
	}
	// However the updates are spread, a work-item then takes about the square root of their number at most.
	for chunk*chunk < reach {
		chunk *= 2
	}
	vectors, bounds := p.Dim(1).Div(width), ir.Scratch(ir.Coordinate, p.Dim(0), 2)
	totals := ir.Scratch(t, updates.Dim(0).CeilDiv(chunk), p.Dim(1))
	start := func(items sym.Dim) *emit.Kernel {
		local := groupFor(items, dev.WorkGroup(groupSize))
		k := templates.Kernel(local, items.CeilDiv(local), "scatter")
		k.Define(emit.Macros{"T": emit.TypeName(t, width), "WIDTH": width, "VECTORS": vectors, "ROWS": p.Dim(0), "UPDATES": updates.Dim(0), "CHUNK": chunk})
		k.Load("load_place", p.Operands[ir.ScatterPlaces], 1)
		k.Load("load_update", updates, width)
		k.Function("combine", 0, width, ir.Result(t, 0).Apply(p.Op.Combine, ir.Result(t, 1)))
		return k
	}
	runs, rows := start(totals.Dim(0).Mul(vectors).Add(updates.Dim(0))), start(p.Dim(0).Mul(vectors))
	runs.Define(emit.Macros{"CHUNKS": totals.Dim(0)})
	runs.RawOutput("BOUNDS", "int", bounds)
	runs.Store("store", totals, totals.Shape, width)
	rows.Raw("BOUNDS", "int", bounds)
	rows.Load("load_total", totals, width)
	rows.Load("load_data", p.Operands[ir.ScatterData], width)
	rows.Store("store", p.Value, p.Shape, width)
	return impl.Plan{runs, rows}, nil
}
