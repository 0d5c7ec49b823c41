package nvidia

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

const (
	// A work-group of this size can have 255 registers for each work-item, of which so many hold weights.
	cellGroup, mostHeld = 256, 192
	// A work-item waits for at most this many of the values that a team exchanges.
	mostAwaited = 8
)

func planCell(p impl.Problem[ir.CellOp], dev impl.Device) (impl.Plan, error) {
	x, weights := p.Operands[ir.CellX], p.Operands[ir.CellWeights]
	if x.Type.Compute() != impl.Float {
		return impl.Decline("it computes in float32, not %v", x.Type)
	}
	directions, batch, hidden, lanes := x.Dim(0).Fix(), x.Dim(2), weights.Dim(2).Fix(), 1
	gates := weights.Dim(1).Fix() / hidden
	vectors := func() int { return impl.CeilDiv(hidden, 4*lanes) }
	for lanes < warpSize && (4*vectors()*gates > mostHeld || 2*lanes*hidden <= cellGroup && vectors() > 1) {
		lanes *= 2
	}
	members := impl.CeilDiv(hidden*lanes, cellGroup)
	if 4*vectors()*gates > mostHeld || members > dev.ComputeUnits || members > 1 && dev.StandIn {
		return impl.Decline("the weights of %d units don't fit in the registers of work-groups that run together", hidden)
	}
	if members > 1 && !batch.AtMost(2*dev.ComputeUnits/directions) {
		return impl.Decline("so many rows fill the device without sharing each among work-groups")
	}
	most, rows := dev.ComputeUnits/members, 1
	for 2*rows <= min(lanes, mostAwaited, mostAwaited*cellGroup/hidden) && !batch.AtMost(max(most/directions, 1)*rows) {
		rows *= 2
	}
	// A CPU doesn't run work-groups together, so to test the exchange a lone one writes to itself.
	exchanges := members > 1 || dev.StandIn && rows > 1
	jobs := batch.CeilDiv(rows).Mul(directions)
	teams := jobs
	if exchanges {
		teams = jobs.Clamp(1, most)
	}
	k := newKernel(dev, tensor.Float16, cellGroup, teams.Mul(members), false, intrinsics(dev)+"_sync", "cell")
	k.Shared = emit.Shared(emit.Float4.Field("states", 2, rows, vectors()*lanes))
	k.Define(emit.Macros{"MEMBERS": members, "TEAMS": teams, "JOBS": jobs, "ROWS": rows, "LANES": lanes, "VECTORS": vectors()})
	impl.DefineCell(k, p)
	at := ir.Axes(weights.Shape)
	k.Function("load_weights", 3, 4, ir.Select(at[2].Less(hidden).Or(hidden == 4*vectors()*lanes), weights.Load(at...), 0))
	if !exchanges {
		return impl.Plan{k}, nil
	}
	mail := ir.Scratch(tensor.Int64, most, 2, rows, hidden)
	k.RawOutput("MAIL", "ulong", mail)
	k.UseCounters() // For the state, in which a stall is reported.
	k.Together = true
	empty := templates.Kernel(cellGroup, mail.Shape.Count().CeilDiv(cellGroup), "clear")
	empty.Define(emit.Macros{"COUNT": mail.Shape.Count()})
	empty.RawOutput("WORDS", "ulong", mail)
	return impl.Plan{empty, k}, nil
}
