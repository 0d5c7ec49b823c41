package generic

import (
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

// A gemmTile is a work-group's block of outputs, and the 4 by 4 blocks that each work-item holds.
type gemmTile struct {
	impl.Tile
	blocksM, blocksN int
}

// Larger tiles load less for each multiplication, and smaller ones keep more compute units busy.
var gemmTiles = []gemmTile{
	{impl.Tile{M: 32, N: 32, Depth: 16, Alone: 600, Shared: 130, Fixed: 1000}, 1, 1},
	{impl.Tile{M: 64, N: 64, Depth: 16, Alone: 700, Shared: 550, Fixed: 1500}, 1, 1},
	{impl.Tile{M: 64, N: 64, Depth: 16, Alone: 750, Shared: 480, Fixed: 1500}, 2, 1},
	{impl.Tile{M: 128, N: 64, Depth: 16, Alone: 1200, Shared: 840, Fixed: 3000}, 2, 2},
	{impl.Tile{M: 128, N: 128, Depth: 8, Alone: 950, Shared: 820, Fixed: 4000}, 2, 2},
	{impl.Tile{M: 128, N: 32, Depth: 16, Alone: 750, Shared: 520, Fixed: 1500}, 2, 1},
	{impl.Tile{M: 128, N: 64, Depth: 8, Alone: 700, Shared: 430, Fixed: 3000}, 2, 2},
}

func (t gemmTile) items() int { return t.M / t.blocksM * t.N / t.blocksN / 16 }

func (t gemmTile) shared() emit.Type {
	return emit.Shared(emit.Float4.Field("a", 2, t.Depth, t.M/4+1), emit.Float4.Field("b", 2, t.Depth, t.N/4+1))
}

func planGEMM(p impl.MatMul, dev impl.Device) (impl.Plan, error) {
	fitting := slices.DeleteFunc(slices.Clone(gemmTiles), func(t gemmTile) bool {
		// A shallow tile has too few runs of quantised weights for all of its work-items to decode one.
		return t.items() > dev.MaxWorkGroup || dev.Holds(t.shared()) != nil || readsInRuns(p, shortestRun) && t.Depth <= shortestRun
	})
	switch {
	case dev.CPU || !dev.LocalMemIsReal:
		return impl.Decline("local memory is no faster than global memory here")
	case p.FewRows(8):
		return impl.Decline("too few rows to fill a tile")
	case len(fitting) == 0:
		return impl.Decline("no tile fits the limits on work-groups and local memory")
	}
	tiles := make([]impl.Tile, len(fitting))
	for i, tile := range fitting {
		tiles[i] = tile.Tile
	}
	tiling := p.Tiling(tiles, dev)
	tile := fitting[tiling.Tile]

	k := templates.Kernel(tile.items(), p.Batch.Mul(p.M.CeilDiv(tile.M)).Mul(p.N.CeilDiv(tile.N)).Mul(tiling.Splits), "packed", "gemm")
	k.Shared = tile.shared()
	width, whole := emit.Width(p.K, 4), p.N.MultipleOf(4)
	k.Define(emit.Macros{
		"TILE_M": tile.M, "TILE_N": tile.N, "DEPTH": tile.Depth, "BLOCKS_M": tile.blocksM, "BLOCKS_N": tile.blocksN,
		"SPLITS": tiling.Splits, "WIDTH": width, "WHOLE_VECTORS": whole,
	})
	k.Define(emit.Macros{"INDEXED": p.Op.Slices > 0})
	p.DescribeIndex(k)
	k.Load("load_a", p.A, width)
	loadWeights(k, p, shortestRun, width)
	width = 1
	if whole {
		width = 4
	}
	if tiling.MostSplits == 1 {
		p.Describe(k, max(width/p.Op.Parts, 1))
		return impl.Plan{k}, nil
	}
	partial := ir.Scratch(impl.Float, p.Batch.Mul(tiling.Splits), p.M, p.N)
	k.Define(emit.Macros{"M": p.M, "N": p.N, "K": p.K, "PARTS": 1, "STORE(batch, m, n, sum, unused)": "keep(ARGS, batch, m, n, sum)"})
	k.Store("keep", partial, partial.Shape, width)
	return impl.Plan{k, fill(p.Value, joinProducts(p, partial, tiling), dev)}, nil
}

// joinProducts adds up the splits' partial sums, and applies the epilogue.
func joinProducts(p impl.MatMul, partial ir.Value, tiling impl.Tiling) ir.Expr {
	at := ir.Reindex(ir.Axes(p.Shape), p.Shape, sym.Shape{p.Batch, p.M, p.Dim(-1)})
	results := make([]ir.Expr, p.Op.Parts)
	for part := range results {
		results[part] = ir.Literal(impl.Float, 0)
		for split := range tiling.MostSplits {
			sum := partial.At(at[0].Mul(tiling.Splits).Add(split), at[1], at[2].Mul(p.Op.Parts).Add(part))
			if !tiling.Splits.Is(tiling.MostSplits) { // Rows are compared, since comparing two sizes would add a guard.
				sum = ir.Select(at[1].Add(p.M.Mul(split)).Less(p.M.Mul(tiling.Splits)), sum, 0)
			}
			results[part] = results[part].Add(sum)
		}
	}
	return p.Epilogue.Given(results...)
}
