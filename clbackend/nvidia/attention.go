package nvidia

import (
	"fmt"
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

const (
	largestHead = 128 // beyond it the sums don't fit in registers
	// The queries of a prompt, and its keys, come in tiles of this many.
	attentionTile = 64
	// A decoding work-group serves the heads that fill the top of one tensor-core operand.
	decodeHeads = 8
	// The work-group that joins the splits loads them all at once.
	mostSplits = 16
	// A warp takes this many keys at once, which must be in one page.
	warpKeys = 16
	// Many tokens get work-groups of this many warps, several to a multiprocessor, so that one loads while another adds up.
	smallWarps = 2
	// A team in a resident work-group has at least this many.
	teamWarps = 4
)

func checkHeads(p impl.Attention, unit int) error {
	switch {
	case !p.Op.Half:
		return errRounds
	case p.Size%unit != 0 || p.ValueSize%unit != 0 || max(p.Size, p.ValueSize) > largestHead:
		return fmt.Errorf("heads must be multiples of %d, up to %d", unit, largestHead)
	}
	return nil
}

// isCache reports whether v will be in memory as float16 anyway.
func isCache(v ir.Value) bool {
	return v.Type == tensor.Float16 && v.Base().Op != ir.MapOp{Inline: true}
}

func planAttention(p impl.Attention, dev impl.Device) (impl.Plan, error) {
	if err := checkHeads(p, 16); err != nil {
		return nil, err
	}
	k := newKernel(dev, 2*attentionTile, p.Batch.Mul(p.KVHeads*p.Group).Mul(p.Queries.CeilDiv(attentionTile)), false, "attention")
	keys, keyAt, rawKeys := storedHalves(p.InOrder(p.K))
	values, valueAt, rawValues := storedHalves(p.InOrder(p.V))
	raw := rawKeys && rawValues && keyAt.Kind() != ir.KindSelect && valueAt.Kind() != ir.KindSelect
	k.Define(emit.Macros{"RAW": raw})
	p.Describe(k)
	p.LoadQueries(k, 8)
	if raw {
		k.Raw("KEYS", "ushort", keys)
		k.Raw("VALUES", "ushort", values)
		k.Function("load_k", 4, 1, keyAt)
		k.Function("load_v", 4, 1, valueAt)
	} else {
		k.Load("load_k", p.InOrder(p.K), 8)
		k.Load("load_v", p.InOrder(p.V), 8)
	}
	p.StoreResults(k, 2)
	return impl.Plan{k}, nil
}

func planDecodeAttention(p impl.Attention, dev impl.Device) (impl.Plan, error) {
	if !p.Queries.Is(1) || !isCache(p.K) || !isCache(p.V) {
		return impl.Decline("it serves one query from a float16 cache")
	}
	if p.Paged && !p.Capacity.MultipleOf(warpKeys) {
		return impl.Decline("pages must hold a multiple of %d keys", warpKeys)
	}
	if err := checkHeads(p, 64); err != nil {
		return nil, err
	}
	rows := min(p.Group, decodeHeads)
	tokenTasks, appends := p.KVHeads*impl.CeilDiv(p.Group, rows), rows == p.Group && p.CanAppend()
	resident := !p.Mixed && p.Batch.AtMost(mostTokens)
	warps, teams, slots := smallWarps, 1, residentWarps/smallWarps*dev.ComputeUnits
	localBytes := func() int {
		return teams*(4*warps*rows*(p.ValueSize+6)+2*(rows*p.Size+p.LongestRun()*(p.Size+p.ValueSize))) + 16
	}
	room := plainLocalMem - chainLocalMem
	if resident {
		// A resident work-group that took tasks in turn would leave the memory idle between them.
		warps, slots = residentWarps, dev.ComputeUnits
		for warps > teamWarps && tokenTasks%(2*teams) == 0 && tokenClass(p.Batch)*tokenTasks/teams > slots {
			warps, teams = warps/2, teams*2
		}
		if !p.Batch.Is(1) {
			room = localMem(dev) - chainLocalMem
		}
	}
	for localBytes() > room && warps > 1 {
		warps /= 2
	}
	if localBytes() > room {
		return impl.Decline("it needs %d bytes of local memory", localBytes())
	}
	tasks := p.Batch.Mul(tokenTasks / teams)
	splits, most := splitsToFill(slots, tasks)

	k := newKernel(dev, warps*warpSize, tasks.Mul(splits), false, "decode")
	if resident {
		k = newResident(dev, tasks.Mul(splits), localBytes(), "decode")
	}
	computed := func(load ir.Expr) bool { return !load.Source().IsGiven() }
	k.Define(emit.Macros{
		"ROWS": rows, "WARPS": warps, "TEAMS": teams, "SPLITS": splits, "MOST_SPLITS": most, "APPEND": appends,
		// Older rows of a cache that only this kernel appends to can be fetched before its inputs are ready.
		"EARLY": appends && !slices.ContainsFunc(p.Start.Load(ir.Axes(p.Start.Shape)...).Find(ir.KindLoad), computed),
	})
	p.Describe(k)
	p.LoadQueries(k, 8)
	p.FindRows(k)
	p.CountEarlier(k)
	if appends {
		k.RawOutput("KEYS", "uint4", p.K)
		k.RawOutput("VALUES", "uint4", p.V)
		k.Load("load_new_key", p.K.Operands[ir.CacheRows], 8)
		k.Load("load_new_value", p.V.Operands[ir.CacheRows], 8)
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
