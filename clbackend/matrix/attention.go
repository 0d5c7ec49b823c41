package matrix

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
)

const (
	// A work-group takes this many queries.
	queryTile = 64
	// Heads beyond this size get fewer keys at once.
	usualHead = 128
)

func (u Unit) planAttention(p impl.Attention, dev impl.Device) (impl.Plan, error) {
	half := impl.HalfType(p.Operands[ir.AttentionQ], p.Op.AllowFP16)
	padded := func(size int) int { return impl.CeilDiv(size, 16) * 16 }
	depth, valuePart, valueParts := padded(p.Size), min(padded(p.ValueSize), u.HeadPart), impl.CeilDiv(p.ValueSize, u.HeadPart)
	keys, held := max(u.Keys/impl.PowerOfTwo(impl.CeilDiv(p.Size, usualHead)), 16), depth <= u.HeldQueries
	queryPart, together := depth, emit.Struct
	if held { // The queries only pass through, a part at a time, on their way to registers.
		queryPart, together = min(depth, u.HeadPart), emit.Union
	}
	then := together("Then", u.tile("queries", queryTile, queryPart/8), u.tile("values", keys, valuePart/8))
	shared := emit.Shared(u.tile("keys", keys, depth/8), then.Field("then"))
	switch {
	case !half.Valid():
		return nil, errRounds
	case p.Size%8 != 0 || p.ValueSize%8 != 0:
		return impl.Decline("heads must be multiples of 8")
	}
	if err := dev.Holds(shared); err != nil {
		return nil, err
	}

	groups := p.Batch.Mul(p.KVHeads * p.Group * valueParts).Mul(p.Queries.CeilDiv(queryTile))
	k := u.newKernel(half, queryTile/u.Rows, groups, "attention")
	k.Shared = shared
	k16, v16 := p.InOrder(p.K), p.InOrder(p.V)
	raw := k16.Type == half && v16.Type == half && copyable(k16, 8) && copyable(v16, 8)
	k.Define(emit.Macros{
		"QUERY_TILE": queryTile, "KEY_TILE": keys, "DEPTH": depth, "QUERY_PART": queryPart, "VALUE_PART": valuePart, "VALUE_PARTS": valueParts,
		"HELD": held, "RAW": raw, "ADJACENT": u.Adjacent,
	})
	p.Describe(k)
	p.LoadQueries(k, 8)
	if raw {
		defineRaw(k, "KEYS", "ushort", "load_k", k16)
		defineRaw(k, "VALUES", "ushort", "load_v", v16)
	} else {
		k.Load("load_k", k16, 8)
		k.Load("load_v", v16, 8)
	}
	p.StoreResults(k, u.Adjacent)
	return impl.Plan{k}, nil
}
