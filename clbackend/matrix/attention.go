package matrix

import (
	"math"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

const (
	// A work-group takes this many queries.
	queryTile = 64
	// Heads beyond this size get fewer keys at once.
	usualHead = 128
)

func (u Unit) planAttention(p impl.Attention, dev impl.Device) (impl.Plan, error) {
	half := impl.HalfType(p.Operands[ir.AttentionQ], p.Op.AllowFP16)
	depth, valuePart := Padded(p.Size), min(Padded(p.ValueSize), u.HeadPart)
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
	case !TakesHeads(p):
		return impl.Decline("heads must be multiples of 8, from 16")
	}
	if err := dev.Holds(shared); err != nil {
		return nil, err
	}

	k := u.NewAttention(p, half, AttentionTile{Queries: queryTile, Keys: keys, ValuePart: valuePart}, templates.Text("attention"))
	k.Shared = shared
	raw := Copyable(p, half)
	k.Define(emit.Macros{"QUERY_PART": queryPart, "HELD": held, "RAW": raw, "ADJACENT": u.Adjacent})
	if raw {
		DefineCopies(k, p)
	} else {
		k.Load("load_k", p.InOrder(p.K), 8)
		k.Load("load_v", p.InOrder(p.V), 8)
	}
	p.StoreResults(k, u.Adjacent)
	return impl.Plan{k}, nil
}

// An AttentionTile is a work-group's share: Queries of a head and a part of their values, Keys at a time.
type AttentionTile struct{ Queries, Keys, ValuePart int }

// Groups returns how many work-groups there are.
func (t AttentionTile) Groups(p impl.Attention) sym.Dim {
	return p.Batch.Mul(p.KVHeads * p.Group * impl.CeilDiv(p.ValueSize, t.ValuePart)).Mul(p.Queries.CeilDiv(t.Queries))
}

// TakesHeads reports heads of whole vectors that fill a block. Smaller ones would lose precision and gain nothing.
func TakesHeads(p impl.Attention) bool { return p.Size%8 == 0 && p.ValueSize%8 == 0 && p.Size >= 16 }

// Padded rounds a head's size up to whole blocks.
func Padded(size int) int { return impl.CeilDiv(size, 16) * 16 }

// NewAttention starts a kernel whose template follows softmax.cl. It has yet to be given its keys, values and store.
func (u Unit) NewAttention(p impl.Attention, half tensor.DType, t AttentionTile, template string) *emit.Kernel {
	k := u.newKernel(half, t.Queries/u.Rows, t.Groups(p), templates.Text("softmax"), template)
	// Where scores are only scaled, that can wait for the exponent, which is multiplied anyway.
	scale := float32(1)
	if p.Op.Scale > 0 && p.Op.SoftCap == 0 && !p.Operands[ir.AttentionBias].Exists() && !p.Operands[ir.AttentionSink].Exists() {
		scale, p.Op.Scale = p.Op.Scale, 1
	}
	k.Define(emit.Macros{
		"QUERY_TILE": t.Queries, "KEY_TILE": t.Keys, "DEPTH": Padded(p.Size),
		"VALUE_PART": t.ValuePart, "VALUE_PARTS": impl.CeilDiv(p.ValueSize, t.ValuePart), "TO_EXPONENT": scale * math.Log2E,
	})
	p.Describe(k)
	p.LoadQueries(k, 8)
	return k
}

// Copyable reports whether keys and values are in memory as vectors of the type half.
func Copyable(p impl.Attention, half tensor.DType) bool {
	return p.K.Type == half && p.V.Type == half && copyable(p.InOrder(p.K), 8) && copyable(p.InOrder(p.V), 8)
}

// DefineCopies gives a kernel KEYS and VALUES, in which load_k and load_v find places. They must be Copyable.
func DefineCopies(k *emit.Kernel, p impl.Attention) {
	defineRaw(k, "KEYS", "ushort", "load_k", p.InOrder(p.K))
	defineRaw(k, "VALUES", "ushort", "load_v", p.InOrder(p.V))
}
