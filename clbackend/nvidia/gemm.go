package nvidia

import (
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

const (
	// wgmma is still reading one stage while the next is prepared.
	fewestStages = 3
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

// A gemmShape says how a product is divided among work-groups, and how many steps each copies at once.
type gemmShape struct {
	impl.Tile
	splits                      sym.Dim
	mostSplits, strides, stages int
}

// stage holds one step of a tile's activations, and of its weights, of which a uint4 has so many.
func stage(t impl.Tile, vector int) emit.Type {
	return emit.Struct("Stage", emit.Uint4.Field("x", t.M*gemmDepth/8), emit.Uint4.Field("weights", t.N*gemmDepth/vector))
}

func stageBytes(t impl.Tile, vector int) int { return stage(t, vector).Bytes() }

// shapeGEMM takes the tile that the model of their speeds prefers.
func shapeGEMM(p impl.MatMul, dev impl.Device, vector int) gemmShape {
	if p.Op.Slices > 0 { // Experts make work-groups enough, and a group of rows is one tile.
		tile, strides := impl.Tile{M: impl.Class(p.M, mostTokens, gemmDepth, 2), N: 2 * gemmDepth}, 1
		if p.Op.Bits > 0 && tile.M == mostTokens {
			strides = 2
		}
		return gemmShape{tile, sym.Const(1), 1, strides, localMem(dev) / stageBytes(tile, vector) / strides}
	}
	tiles := slices.DeleteFunc(slices.Clone(gemmTiles), func(t impl.Tile) bool {
		return fewestStages*stageBytes(t, vector) > localMem(dev) || 2*t.N > dev.MaxWorkGroup
	})
	tiling := p.Tiling(tiles, dev)
	tile := tiles[tiling.Tile]
	return gemmShape{tile, tiling.Splits, tiling.MostSplits, 1, localMem(dev) / stageBytes(tile, vector)}
}

func planGEMM(p impl.MatMul, dev impl.Device) (impl.Plan, error) {
	vector, err := vectorLength(p)
	if err != nil {
		return nil, err
	}
	if !dev.ProbePassed {
		return nil, errNoWGMMA
	}
	if streams(p, dev) {
		return planStream(p, dev, vector), nil
	}
	shape := shapeGEMM(p, dev, vector)
	k, width := newGEMM(p, dev, shape, vector)
	defineWarpgroupMMA(k, shape.M)
	source, index, ok := impl.StoredHalves(p.A, operandType(p))
	if !ok {
		source, index = impl.Halves(p.A, operandType(p)), ir.Flatten(ir.Axes(p.A.Shape), p.A.Shape)
	}
	k.Raw("ACTIVATIONS", "ushort", source)
	k.Define(emit.Macros{"PADDED": index.Kind() == ir.KindSelect})
	k.Function("find_activations", 3, 1, index)
	defineWeights(k, p, vector, gemmSpan)
	p.Describe(k, width)
	return impl.Plan{k}, nil
}

// newGEMM starts a kernel that has yet to be given its instruction and operands. It stores width results at once.
func newGEMM(p impl.MatMul, dev impl.Device, shape gemmShape, vector int) (k *emit.Kernel, width int) {
	tile, steps := shape.Tile, p.K.CeilDiv(shape.splits.Mul(gemmDepth*shape.strides))
	mostSteps, static := steps.Static()
	if !static {
		mostSteps = impl.CeilDiv(p.K.Fix(), gemmDepth)
	}

	count := p.Batch.Mul(p.M.CeilDiv(tile.M)).Mul(p.N.CeilDiv(tile.N))
	k = newKernel(dev, operandType(p), 2*tile.N, count.Mul(shape.splits), true, "weights", "warpgroup", "gemm")
	stages := min(shape.stages, mostStages, mostSteps+fewestStages-1)
	width, buffers, slice := emit.Width(p.Dim(-1), 4), min(stages, mostSteps), tile.M
	ring := stage(tile, vector).Field("stages", buffers, shape.strides)
	sums := func() emit.Field { return emit.Float.Field("sums", slice, tile.N+4) }
	for slice > gemmDepth && sums().Bytes() > ring.Bytes() {
		slice /= 2
	}
	k.Shared = emit.Union("Shared", ring, sums(), emit.Int.Field("arrival"))
	k.Define(emit.Macros{
		"TOKENS": tile.M, "STAGES": stages, "ROUNDS": steps, "STRIDES": shape.strides,
		"SPLITS": shape.splits, "MOST_SPLITS": shape.mostSplits,
		"COPY_FIRST": p.Op.Bits > 0,
		"WIDTH":      width, "RESULT_WIDTH": width * p.Op.Parts, "SLICE": slice, "STORES": storesAtOnce / p.Op.Parts,
	})
	if shape.mostSplits > 1 {
		k.UseCounters()
		k.RawOutput("PARTIAL", "float4", ir.Scratch(impl.Float, count, shape.splits, tile.M*tile.N))
	}
	return k, width
}
