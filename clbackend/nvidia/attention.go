package nvidia

import (
	"fmt"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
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
	keys, keyAt, rawKeys := storedHalves(p.K)
	values, valueAt, rawValues := storedHalves(p.V)
	raw := rawKeys && rawValues && keyAt.Kind() != ir.KindSelect && valueAt.Kind() != ir.KindSelect
	k.Define(emit.Macros{"BATCH": p.Batch, "RAW": raw})
	p.Describe(k)
	k.Load("load_q", p.Q, 8)
	if raw {
		k.Raw("KEYS", "ushort", keys)
		k.Raw("VALUES", "ushort", values)
		k.Function("load_k", 4, 1, keyAt)
		k.Function("load_v", 4, 1, valueAt)
	} else {
		k.Load("load_k", p.K, 8)
		k.Load("load_v", p.V, 8)
	}
	k.Store("store", p.Value, p.Shape, 2)
	return impl.Plan{k}, nil
}

func planDecodeAttention(p impl.Attention, dev impl.Device) (impl.Plan, error) {
	if !p.Queries.Is(1) || !isCache(p.K) || !isCache(p.V) {
		return impl.Decline("it serves one query from a float16 cache")
	}
	if err := checkHeads(p, 64); err != nil {
		return nil, err
	}
	rows := min(p.Group, decodeHeads)
	tasks := p.KVHeads * impl.CeilDiv(p.Group, rows)
	splits := min(max(dev.ComputeUnits/(tasks*impl.Class(p.Batch, 1, dev.ComputeUnits, 4)), 1), mostSplits)
	warps := residentWarps
	localBytes := func() int { return 4*warps*rows*(p.ValueSize+6) + 2*((rows+1)*p.Size+p.ValueSize) + 16 }
	for localBytes() > plainLocalMem-chainLocalMem {
		warps /= 2
	}

	k := newResident(dev, p.Batch.Mul(tasks*splits), localBytes(), "decode")
	appends := rows == p.Group && p.CanAppend()
	k.Define(emit.Macros{
		"BATCH": p.Batch, "ROWS": rows, "WARPS": warps, "SPLITS": splits, "APPEND": appends,
		// Older rows of a cache that only this kernel appends to can be fetched before its inputs are ready.
		"EARLY": appends && len(p.Start.Load(ir.Axes(p.Start.Shape)...).Find(ir.KindLoad)) == 0,
	})
	p.Describe(k)
	k.Load("load_q", p.Q, 8)
	if appends {
		k.RawOutput("KEYS", "uint4", p.K)
		k.RawOutput("VALUES", "uint4", p.V)
		k.Load("load_new_key", p.K.Operands[ir.CacheRows], 8)
		k.Load("load_new_value", p.V.Operands[ir.CacheRows], 8)
	} else {
		k.Raw("KEYS", "uint4", p.K)
		k.Raw("VALUES", "uint4", p.V)
	}
	if splits > 1 {
		k.UseCounters()
		k.RawOutput("PARTS", "float", ir.Scratch(impl.Float, p.Batch, p.KVHeads*p.Group, splits, p.ValueSize+2))
	}
	k.Store("store", p.Value, p.Shape, 1)
	return impl.Plan{k}, nil
}
