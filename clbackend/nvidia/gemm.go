package nvidia

import (
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
)

const (
	// A row of a tile is then one 128-byte swizzle.
	gemmDepth = 64
	// Stages beyond those that hide the latency only keep other work-groups off the multiprocessor.
	mostStages = 4
	// A work-item has this many results' epilogues in flight. More would only make the code longer.
	storesAtOnce = 8
)

// M counts tokens, and N weight rows.
var gemmTiles = []impl.Tile{
	{M: 64, N: 64, Depth: gemmDepth, Alone: 200, Shared: 300, Fixed: 1800},
	{M: 128, N: 64, Depth: gemmDepth, Alone: 300, Shared: 440, Fixed: 2400},
	{M: 64, N: 128, Depth: gemmDepth, Alone: 300, Shared: 440, Fixed: 2400},
	{M: 128, N: 128, Depth: gemmDepth, Alone: 500, Shared: 560, Fixed: 4000},
	{M: 256, N: 128, Depth: gemmDepth, Alone: 800, Shared: 850, Fixed: 9000},
	{M: 192, N: 192, Depth: gemmDepth, Alone: 850, Shared: 880, Fixed: 9500},
}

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
	stageBytes := func(t impl.Tile) int { return (t.M*8 + t.N*gemmDepth/vector) * 16 }
	tiles := slices.DeleteFunc(slices.Clone(gemmTiles), func(t impl.Tile) bool { return fewestStages*stageBytes(t) > localMem(dev) || 2*t.N > dev.MaxWorkGroup })
	tiling := p.Tiling(tiles, dev)
	tile := tiles[tiling.Tile]
	steps := p.K.CeilDiv(tiling.Splits.Mul(gemmDepth))
	mostSteps, static := steps.Static()
	if !static {
		mostSteps = impl.CeilDiv(p.K.Fix(), gemmDepth)
	}

	count := p.Batch.Mul(p.M.CeilDiv(tile.M)).Mul(p.N.CeilDiv(tile.N))
	k := newKernel(dev, 2*tile.N, count.Mul(tiling.Splits), dev.Extended, "weights", "warpgroup", "gemm")
	stages := min(localMem(dev)/stageBytes(tile), mostStages, mostSteps+fewestStages-1)
	width, buffers, slice := emit.Width(p.Dim(-1), 4), min(stages, mostSteps), tile.M
	for slice > gemmDepth && slice*(tile.N+4)*4 > buffers*stageBytes(tile) {
		slice /= 2
	}
	k.Define(emit.Macros{
		"TOKENS": tile.M, "STAGES": stages, "BUFFERS": buffers, "STEPS": steps, "SPLITS": tiling.Splits, "MOST_SPLITS": tiling.MostSplits,
		"WIDTH": width, "RESULT_WIDTH": width * p.Op.Parts, "SLICE": slice, "STORES": storesAtOnce / p.Op.Parts,
	})
	if dev.Extended {
		defineWarpgroupMMA(k, tile.M)
	}
	if tiling.MostSplits > 1 {
		k.UseCounters()
		k.RawOutput("PARTIAL", "float4", ir.Scratch(impl.Float, count, tiling.Splits, tile.M*tile.N))
	}
	source, index, ok := storedHalves(p.A)
	if !ok {
		source, index = halves(p.A), ir.Flatten(ir.Axes(p.A.Shape), p.A.Shape)
	}
	k.Raw("ACTIVATIONS", "ushort", source)
	k.Define(emit.Macros{"PADDED": index.Kind() == ir.KindSelect})
	k.Function("find_activations", 3, 1, index)
	defineWeights(k, p, vector)
	p.Describe(k, width)
	return impl.Plan{k}, nil
}
