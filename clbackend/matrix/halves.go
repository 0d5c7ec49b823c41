package matrix

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

// A work-item decodes at most this many weights with one scale.
const longestPiece = 32

func (u Unit) planHalves(p impl.MatMul, dev impl.Device) (impl.Plan, error) {
	half := impl.HalfType(p.A, p.Op.AllowFP16)
	switch {
	case !half.Valid():
		return nil, errRounds
	case !p.K.MultipleOf(8):
		return impl.Decline("the rows' length must be a multiple of 8")
	}
	k, err := u.newProduct(p, dev, half, halves)
	if err != nil {
		return nil, err
	}
	source, index, ok := impl.StoredHalves(p.A, half)
	if !ok {
		source, index = impl.Halves(p.A, half), ir.Flatten(ir.Axes(p.A.Shape), p.A.Shape)
	}
	k.Raw("X", "ushort", source)
	k.Function("find_x", 3, 1, index)

	weights := u.weightsOf(p)
	q := weights.Quantised()
	piece := decodable(q, p.K, max(k.tile.N*k.tile.Depth/k.Local, 8))
	copied := q.Bits == 0 && weights.B.Type == half && copyable(weights.B, 8)
	k.Define(emit.Macros{"SCALED": false, "PADDED": index.Kind() == ir.KindSelect, "COPIED": copied, "DECODED": piece > 0, "PIECE": max(piece, 8)})
	switch {
	case copied:
		defineRaw(k.Kernel, "W", "ushort", "find_w", weights.B)
	case piece > 0:
		definePlanes(k.Kernel, weights)
	default:
		k.Load("load_w", weights.B, 8)
	}
	return k.plan(), nil
}

// decodable returns how many quantised weights, up to wanted, a work-item can load together with one scale. Without
// at least eight, it returns 0.
func decodable(q ir.Quantised, length sym.Dim, wanted int) int {
	if q.Bits == 0 {
		return 0
	}
	for piece := min(wanted, longestPiece); piece >= 8; piece /= 2 {
		if length.MultipleOf(piece) && q.Block%piece == 0 && copyable(q.Codes, piece*q.Bits/8) &&
			(!q.HighBits.Exists() || copyable(q.HighBits, piece*q.ExtraBits()/8)) {
			return piece
		}
	}
	return 0
}

func definePlanes(k *emit.Kernel, p impl.MatMul) {
	q := p.Quantised()
	k.Define(emit.Macros{"EXTRA_BITS": q.ExtraBits(), "HAS_MINIMUMS": q.Minimums.Exists(), "HAS_LEVELS": q.Levels != nil})
	p.LoadBlocks(k)
	defineRaw(k, "CODES", "uchar", "find_codes", q.Codes)
	if q.HighBits.Exists() {
		defineRaw(k, "HIGH_BITS", "uchar", "find_high_bits", q.HighBits)
	}
	if q.Levels != nil {
		k.Load("load_level", ir.Constant(q.Levels), 1)
	}
	// This address is only for asking the scales into the cache.
	if copyable(q.Scales, 1) && elementOf(q.Scales).Source().IsConstant() && q.Scales.Type.Bits() == 16 {
		defineRaw(k, "SCALES", "ushort", "find_scales", q.Scales)
	}
}
