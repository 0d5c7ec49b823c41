package generic

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
)

func planSuppress(p impl.Problem[ir.SuppressOp], dev impl.Device) (impl.Plan, error) {
	boxes, scores, local := p.Operands[ir.SuppressBoxes], p.Operands[ir.SuppressScores], 1
	if scores.Type.Compute() != impl.Float || boxes.Type.Compute() != impl.Float {
		return impl.Decline("it computes in float32, not %v", scores.Type)
	}
	if !dev.CPU {
		local = dev.WorkGroup(2 * groupSize)
	}
	shared := func() emit.Type {
		return emit.Shared(emit.Float4.Field("boxes", local), emit.Int.Field("fates", local), emit.Int.Field("coming", local),
			emit.Int.Field("count"), emit.Int.Field("open"))
	}
	for local > 1 && dev.Holds(shared()) != nil {
		local /= 2
	}
	k := templates.Kernel(local, p.Shape[:2].Count(), "suppress")
	k.Shared = shared()
	k.Define(emit.Macros{"CLASSES": p.Dim(1), "BOXES": scores.Dim(2), "MOST": p.Dim(2)})
	k.RawOutput("CANDIDATES", "int", ir.Scratch(ir.Coordinate, scores.Shape, 2))
	k.RawOutput("KEPT", "float4", ir.Scratch(impl.Float, p.Shape, 4))
	k.Load("load_box", boxes, 4)
	k.Load("load_score", scores, 1)
	k.Load("load_limit", p.Operands[ir.SuppressLimit], 1)
	box := func(first int) func(int) ir.Expr {
		return func(i int) ir.Expr { return ir.Result(impl.Float, first+i) }
	}
	k.Function("overlaps", 0, 1, ir.Overlaps(box(0), box(4), ir.Result(impl.Float, 8)))
	k.Store("store", p.Value, p.Shape, 1)
	return impl.Plan{k}, nil
}
