package nvidia

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
)

// A gemmTile is a work-group's weight rows and tokens.
type gemmTile struct {
	rows, tokens int
	// cost is the time that it takes, relative to the others, when it has a multiprocessor to itself.
	cost int
}

var gemmTiles = []gemmTile{{128, 256, 27}, {128, 128, 16}, {128, 64, 11}, {64, 128, 11}, {64, 64, 7}}

const (
	gemmDepth = 64 // a row of a tile is then one 128-byte swizzle
	// More stages than this hide no more latency.
	mostStages = 6
	// From this many rows on, the choice of tile no longer depends on them.
	manyRows = 1 << 15
)

func planGEMM(p impl.MatMul, dev impl.Device) (impl.Plan, error) {
	vector, err := vectorLength(p)
	if err != nil {
		return nil, err
	}
	// wgmma needs a stage more, since it is still reading one while the next is prepared.
	fewestStages := 2
	if dev.Extended {
		fewestStages = 3
	}
	stageBytes := func(t gemmTile) int { return (t.tokens*8 + t.rows*gemmDepth/vector) * 16 }
	rows, batch := impl.Class(p.M, 64, manyRows, 2), impl.Class(p.Batch, 1, manyRows, 4)
	var best gemmTile
	shortest := 0
	for i, tile := range gemmTiles {
		groups := batch * impl.CeilDiv(rows, tile.tokens) * impl.CeilDiv(p.N.Example(), tile.rows)
		time := impl.CeilDiv(groups, dev.ComputeUnits) * tile.cost
		if knob("tile", -1) == i {
			time = -1
		}
		if fewestStages*stageBytes(tile) <= localMem(dev) && (shortest == 0 || time < shortest) {
			best, shortest = tile, time
		}
	}

	groups := p.Batch.Mul(p.M.CeilDiv(best.tokens)).Mul(p.N.CeilDiv(best.rows))
	k := newKernel(dev, 2*best.rows, groups, dev.Extended, "quantised", "warpgroup", "gemm")
	width := emit.Width(p.Dim(-1), 4)
	k.Define(emit.Macros{
		"TOKENS": best.tokens, "STAGES": min(localMem(dev)/stageBytes(best), knob("stages", mostStages)),
		"WIDTH": width, "RESULT_WIDTH": width * p.Op.Parts, "COPY_FIRST": !dev.Extended || knob("copyfirst", 0) == 1,
	})
	if dev.Extended {
		defineWarpgroupMMA(k, best.tokens)
	}
	k.Raw("ACTIVATIONS", "uint4", halves(p.A))
	defineWeights(k, p)
	p.Describe(k, width)
	return impl.Plan{k}, nil
}
