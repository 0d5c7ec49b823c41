package generic

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
)

// A gemmTile is a work-group's block of outputs, and the 4 by 4 blocks that each work-item holds.
type gemmTile struct{ m, n, depth, blocksM, blocksN int }

// Larger tiles load less for each multiplication, and smaller ones keep more compute units busy.
var gemmTiles = []gemmTile{{128, 128, 8, 2, 2}, {64, 64, 16, 1, 1}, {32, 32, 16, 1, 1}}

func (t gemmTile) items() int      { return t.m / t.blocksM * t.n / t.blocksN / 16 }
func (t gemmTile) localBytes() int { return 2 * t.depth * (t.m + t.n + 8) * 4 }

func planGEMM(p impl.MatMul, dev impl.Device) (impl.Plan, error) {
	switch {
	case dev.CPU || !dev.LocalMemIsReal:
		return impl.Decline("local memory is no faster than global memory here")
	case p.M.AtMost(8):
		return impl.Decline("too few rows to fill a tile")
	}
	var k *emit.Kernel
	for _, tile := range gemmTiles {
		if tile.items() > dev.MaxWorkGroup || tile.localBytes() > dev.LocalMem {
			continue
		}
		groups := p.Batch.Mul(p.M.CeilDiv(tile.m)).Mul(p.N.CeilDiv(tile.n))
		k = templates.Kernel(tile.items(), groups, "gemm")
		k.Define(emit.Macros{"TILE_M": tile.m, "TILE_N": tile.n, "DEPTH": tile.depth, "BLOCKS_M": tile.blocksM, "BLOCKS_N": tile.blocksN})
		if groups.AtLeast(dev.ComputeUnits*3/4) && !p.M.AtMost(tile.m/2) && !p.N.AtMost(tile.n/2) {
			break
		}
	}
	if k == nil {
		return impl.Decline("no tile fits the limits on work-groups and local memory")
	}
	width, whole := emit.Width(p.K, 4), p.N.MultipleOf(4)
	k.Define(emit.Macros{"WIDTH": width, "WHOLE_VECTORS": whole})
	k.Load("load_a", p.A, width)
	k.Load("load_b", p.B, width)
	if whole {
		p.Describe(k, 4/p.Op.Parts)
	} else {
		p.Describe(k, 1)
	}
	return impl.Plan{k}, nil
}
