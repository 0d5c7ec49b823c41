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
	half := impl.HalfType(p.Operands[ir.AttentionQ], p.Op.Half)
	padded := func(size int) int { return impl.CeilDiv(size, 16) * 16 }
	depth, valuePart, valueParts := padded(p.Size), min(padded(p.ValueSize), u.HeadPart), impl.CeilDiv(p.ValueSize, u.HeadPart)
	keys, held := max(u.Keys/impl.PowerOfTwo(impl.CeilDiv(p.Size, usualHead)), 16), depth <= u.HeldQueries
	queryPart := depth
	need := u.tileBytes(queryTile, depth/8) + u.tileBytes(keys, valuePart/8)
	if held {
		queryPart = min(depth, u.HeadPart)
		need = max(u.tileBytes(queryTile, queryPart/8), u.tileBytes(keys, valuePart/8))
	}
	switch need += u.tileBytes(keys, depth/8); {
	case !half.Valid():
		return nil, errRounds
	case p.Size%8 != 0 || p.ValueSize%8 != 0:
		return impl.Decline("heads must be multiples of 8")
	case need > dev.LocalMem:
		return impl.Decline("it needs %d bytes of local memory", need)
	}

	groups := p.Batch.Mul(p.KVHeads * p.Group * valueParts).Mul(p.Queries.CeilDiv(queryTile))
	k := u.newKernel(half, queryTile/u.Rows, groups, "attention")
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
