package nvidia

import (
	"fmt"
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/matrix"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

const (
	// A warp keeps the sums of this much of a head. The rest go to other warps, which repeat its scores.
	headPart = 128
	// A cache line holds this much of a head.
	lineHalves = 64
	// A prompt's warp keeps its queries whole, and beyond this they don't fit in registers.
	largestHead = 512
	// A decoding work-group serves the heads that fill the top of one tensor-core operand.
	decodeHeads = 8
	// The work-group that joins the splits loads them all at once.
	mostSplits = 16
	// A warp takes this many keys at once, which must be in one page.
	warpKeys = 16
	// Many tokens get work-groups of this many warps, several to a multiprocessor, so that one loads while another adds up.
	smallWarps = 2
	// A token with few KV heads gets larger ones, to have this many warps in all. Splitting its keys would cost more.
	tokenWarps = 32
	// More KV heads than this are slower if their keys are read more than once.
	fewKVHeads = 3
	// A team in a persistent work-group has at least this many.
	teamWarps = 4
)

// checkHeads returns the type of the tensor cores' operands, or why they can't have these heads.
func checkHeads(p impl.Attention) (tensor.DType, error) {
	half := impl.HalfType(p.Operands[ir.AttentionQ], p.Op.AllowFP16)
	switch {
	case !half.Valid():
		return half, errRounds
	case !matrix.TakesHeads(p) || max(p.Size, p.ValueSize) > largestHead:
		return half, fmt.Errorf("heads must be multiples of 8, from 16 to %d", largestHead)
	}
	return half, nil
}

// partOf returns how much of a head a warp takes at once, in whole cache lines.
func partOf(size int) int { return min(impl.CeilDiv(size, lineHalves)*lineHalves, headPart) }

// isCache reports whether v will be in memory in the type half anyway.
func isCache(v ir.Value, half tensor.DType) bool {
	return v.Type == half && v.Base().Op != ir.MapOp{Inline: true}
}

func planDecodeAttention(p impl.Attention, dev impl.Device) (impl.Plan, error) {
	half, err := checkHeads(p)
	if err != nil {
		return nil, err
	}
	if !p.Queries.Is(1) || !isCache(p.K, half) || !isCache(p.V, half) {
		return impl.Decline("it serves one query from a cache of 16 bits")
	}
	if p.Paged && !p.Capacity.MultipleOf(warpKeys) {
		return impl.Decline("pages must hold a multiple of %d keys", warpKeys)
	}
	rows, valuePart, valueParts := min(p.Group, decodeHeads), partOf(p.ValueSize), impl.PowerOfTwo(impl.CeilDiv(p.ValueSize, headPart))
	// One token of a few KV heads leaves most multiprocessors idle, so its heads are shared out among more.
	for p.Batch.Is(1) && p.KVHeads <= fewKVHeads && rows > 1 && p.KVHeads*impl.CeilDiv(p.Group, impl.CeilDiv(rows, 2)) <= dev.ComputeUnits/mostSplits {
		rows = impl.CeilDiv(rows, 2)
	}
	tokenTasks, appends := p.KVHeads*impl.CeilDiv(p.Group, rows), p.CanAppend()
	persistent := !p.Mixed && p.Batch.AtMost(mostTokens)
	warps, teams := max(smallWarps, valueParts), 1
	for warps < persistentWarps/2 && warps*tokenTasks < tokenWarps {
		warps *= 2
	}
	slots := persistentWarps / warps * dev.ComputeUnits
	shared := func() emit.Type {
		team := emit.Struct("Team", emit.Uint4.Field("queries", rows, p.Size/8),
			emit.Uint4.Field("new_keys", p.LongestRun(), p.Size/8), emit.Uint4.Field("new_values", p.LongestRun(), p.ValueSize/8),
			emit.Float.Field("sums", warps, rows, valuePart+4), emit.Float.Field("tops", warps, rows), emit.Float.Field("totals", warps, rows))
		return emit.Shared(team.Field("teams", teams), emit.Int.Field("arrival"))
	}
	room := plainLocalMem - driverLocalMem
	if persistent {
		// A persistent work-group that took tasks in turn would leave the memory idle between them.
		warps, slots = persistentWarps, dev.ComputeUnits
		for warps > teamWarps && tokenTasks%(2*teams) == 0 && tokenClass(p.Batch)*tokenTasks/teams > slots {
			warps, teams = warps/2, teams*2
		}
		if !p.Batch.Is(1) || valueParts > 1 {
			room = localMem(dev) - driverLocalMem
		}
	}
	for shared().Bytes() > room && warps > valueParts {
		warps /= 2
	}
	if shared().Bytes() > room {
		return impl.Decline("it needs %d bytes of local memory", shared().Bytes())
	}
	tasks := p.Batch.Mul(tokenTasks / teams)
	splits, most := splitsToFill(slots, tasks)

	k := newKernel(dev, half, warps*warpSize, tasks.Mul(splits), false, "decode")
	k.Shared = shared()
	if persistent {
		k = newPersistent(dev, half, tasks.Mul(splits), shared(), "decode")
	}
	computed := func(load ir.Expr) bool { return !load.Source().IsGiven() }
	k.Define(emit.Macros{
		"ROWS": rows, "WARPS": warps, "TEAMS": teams, "SPLITS": splits, "MOST_SPLITS": most, "APPEND": appends,
		"KEY_PART": partOf(p.Size), "VALUE_PART": valuePart, "VALUE_PARTS": valueParts,
		// Older rows of a cache that only this kernel appends to can be fetched before its inputs are ready.
		"EARLY": appends && !slices.ContainsFunc(p.Start.Load(ir.Axes(p.Start.Shape)...).Find(ir.KindLoad), computed),
	})
	p.Describe(k)
	loadHeads(k, "queries", p.Operands[ir.AttentionQ])
	p.FindRows(k)
	p.CountEarlier(k)
	if appends {
		k.RawOutput("KEYS", "uint4", p.K)
		k.RawOutput("VALUES", "uint4", p.V)
		loadHeads(k, "keys", p.K.Operands[ir.CacheRows])
		loadHeads(k, "values", p.V.Operands[ir.CacheRows])
	} else {
		k.Raw("KEYS", "uint4", p.K)
		k.Raw("VALUES", "uint4", p.V)
	}
	if most > 1 {
		k.UseCounters()
		k.RawOutput("PARTS", "float", ir.Scratch(impl.Float, p.Batch, p.KVHeads*p.Group, splits, p.ValueSize+2))
	}
	p.StoreResults(k, 1)
	return impl.Plan{k}, nil
}

// splitsToFill returns how many work-groups should share each task's keys for there to be about slots in all, and a
// bound on that. One kernel serves any number of tasks.
func splitsToFill(slots int, tasks sym.Dim) (splits sym.Dim, most int) {
	splits = sym.Const(slots).Div(tasks).Clamp(1, mostSplits)
	if count, static := splits.Static(); static {
		return splits, count
	}
	return splits, mostSplits
}
