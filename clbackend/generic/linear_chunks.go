package generic

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
)

const (
	// A chunk has this many rows. What mixes them grows with its square.
	chunkRows = 16
	// A work-group keeps at most this many columns of a state, and at least the second.
	chunkColumns, fewestChunkColumns = 32, 8
	// The work-items that share the products of a chunk's rows with the state each take one of this many parts of a key.
	chunkParts = 4
)

// planLinearChunks takes a prompt through a linear attention in small matrix products. See linear_mixing.cl.
func planLinearChunks(p impl.Problem[ir.LinearAttentionOp], dev impl.Device) (impl.Plan, error) {
	o, state := p.Operands, p.Op.State(p.Value)
	rows := o[ir.LinearV].Dim(0)
	switch {
	case dev.CPU:
		return impl.Decline("a CPU has no work-items to keep busy")
	case o[ir.LinearV].Type.Compute() != impl.Float || state.Count().Equal(0) || !state[1].MultipleOf(4) || !state[2].MultipleOf(4):
		return impl.Decline("it needs float32, in vectors of four")
	case o[ir.LinearDecay].Exists() && !o[ir.LinearDecay].Dim(2).Is(1):
		return impl.Decline("it needs one decay for a whole head")
	case hasShortRuns(p):
		return impl.Decline("its runs are too short to fill a chunk")
	}
	heads, quads := state[0].Fix(), state[1].Fix()/4
	// A row of the mixing ends with its factors. The padding of a key spreads rows over the banks.
	mixingQuads, vectors := chunkRows/4+1, emit.Float4.Field("vectors", 2*chunkRows, quads|1)
	shared := func(across int) emit.Type {
		return emit.Shared(
			vectors, emit.Float4.Field("state", max(4*quads, chunkParts*2*chunkRows), across), emit.Float4.Field("mixing", 2*chunkRows, mixingQuads),
			emit.Float4.Field("errors", chunkRows, across), emit.Float4.Field("updates", chunkRows, across))
	}
	across := chunkColumns / 4
	for dev.Holds(shared(across)) != nil || 2*chunkRows*across > dev.MaxWorkGroup {
		if across /= 2; 4*across < fewestChunkColumns {
			return impl.Decline("a chunk doesn't fit the limits on work-groups and local memory")
		}
	}
	mixing := ir.Scratch(impl.Float, rows.CeilDiv(chunkRows), heads, 2*chunkRows, 4*mixingQuads)
	sizes := emit.Macros{"HEADS": heads, "QUADS": quads, "CHUNK": chunkRows, "ALL_ROWS": rows, "DELTA": o[ir.LinearBeta].Exists()}

	mix := templates.Kernel(4*chunkRows, rows.CeilDiv(chunkRows).Mul(heads), "share", "linear_mixing")
	mix.Shared = emit.Shared(
		vectors, emit.Float.Field("products", 2*chunkRows, chunkRows+1), emit.Float.Field("scales", 2*chunkRows),
		emit.Float.Field("decays", chunkRows), emit.Float.Field("betas", chunkRows), emit.Int.Field("begins", chunkRows))
	mix.Define(sizes)
	mix.Define(emit.Macros{"SCALE": p.Op.Scale, "EPSILON": p.Op.Epsilon, "RUN_FIRST": ir.RunFirst, "RUN_KEPT": ir.RunKept})
	mix.Load("find_run", o[ir.RecurrentRunOf], 1)
	mix.Load("load_run", o[ir.RecurrentRuns], 1)
	loadQueriesAndKeys(mix, p, 4)
	loadGates(mix, p)
	mix.Store("store", mixing, mixing.Shape, 1)

	k := templates.Kernel(2*chunkRows*across, o[ir.RecurrentRuns].Dim(0).Mul(heads).Mul(state[2].CeilDiv(4*across)), "linear_chunks")
	k.Shared = shared(across)
	k.Define(sizes)
	k.Define(emit.Macros{"ACROSS": across, "PARTS": chunkParts, "VALUE_SIZE": state[2]})
	impl.DescribeRuns(k, p.Value, p.Uses, state, 4)
	loadQueriesAndKeys(k, p, 4)
	k.Load("load_v", o[ir.LinearV], 4)
	k.Load("load_mixing", mixing, 4)
	return impl.Plan{mix, k}, nil
}
