package nvidia

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/matrix"
)

const (
	// wgmma takes this many rows, at most so many columns, and tiles in panels of this width.
	warpgroupRows, mostColumns, panelWidth = 64, 256, 64
	// More keys at once take registers from the other work-groups, which multiply while this one weighs.
	mostKeys = 64
)

// attentionMemory holds a work-group's queries, and two tiles each of keys and of values. Its results then replace them.
func attentionMemory(p impl.Attention, t matrix.AttentionTile) emit.Type {
	panels := func(name string, count, rows, width int) emit.Field {
		return emit.Uint4.Field(name, count, rows*impl.CeilDiv(width, panelWidth)*panelWidth/8)
	}
	operands := emit.Struct("Operands",
		panels("queries", t.Queries/warpgroupRows, warpgroupRows, p.Size), panels("keys", 2, t.Keys, p.Size), panels("values", 2, t.Keys, t.ValuePart))
	return emit.Union("Shared", operands.Field("tiles"), emit.Float.Field("results", t.Queries, t.ValuePart+8).AlignedTo(32))
}

// shapeAttention gives a work-group one warpgroup or two. Two halve the traffic from the L2 cache, but keep in step, so
// they only pay where that doesn't leave a multiprocessor with a single work-group in the place of several.
func shapeAttention(p impl.Attention, dev impl.Device) matrix.AttentionTile {
	parts := impl.CeilDiv(p.ValueSize, mostColumns)
	one := matrix.AttentionTile{Queries: warpgroupRows, Keys: mostKeys, ValuePart: matrix.Padded(impl.CeilDiv(p.ValueSize, parts))}
	for attentionMemory(p, one).Bytes() > largeLocalMem {
		one.Keys -= 16
	}
	two := one
	two.Queries *= 2
	// A choice by sizes that vary would cost compilations.
	pairs, static := two.Groups(p).Static()
	if !static || attentionMemory(p, two).Bytes() > largeLocalMem {
		return one
	}
	singles, _ := one.Groups(p).Static()
	small, large := max(p.Size, p.ValueSize) <= panelWidth, 2*attentionMemory(p, one).Bytes() > largeLocalMem
	if (small || large) && 2*impl.CeilDiv(pairs, dev.ComputeUnits) <= impl.CeilDiv(singles, dev.ComputeUnits) {
		return two
	}
	return one
}

func planTiledAttention(p impl.Attention, dev impl.Device) (impl.Plan, error) {
	half, err := checkHeads(p)
	switch {
	case err != nil:
		return nil, err
	case !dev.ProbePassed:
		return nil, errNoWGMMA
	case p.Paged:
		return impl.Decline("short prompts in pages took longer with it")
	case !matrix.Copyable(p, half):
		return impl.Decline("keys and values must be in memory as rows of 16 bits")
	}
	tile := shapeAttention(p, dev)
	k := unit(dev).NewAttention(p, half, tile, templates.Text("warpgroup", "tiled_attention"))
	k.Shared = attentionMemory(p, tile)
	setEdited(k, dev, true)
	defineWGMMA(k, "WGMMA_SCORES", tile.Keys, fromTiles)
	defineWGMMA(k, "WGMMA_SUMS", tile.ValuePart, turned)
	matrix.DefineCopies(k, p)
	p.StoreResults(k, 8)
	return impl.Plan{k}, nil
}
