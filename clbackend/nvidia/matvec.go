package nvidia

import (
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

const (
	// A tensor-core instruction takes this many weight rows and tokens.
	tileRows, tileTokens = 16, 8
	// With more tokens, reading them all in every work-group takes longer than the weights do.
	mostTokens = 16
	// A norm is applied while its input is in registers, at most this many vectors in each work-item.
	mostNormVectors = 4
	// This many steps of loads in flight cover the memory's latency.
	matVecDepth = 4
	// Local memory has this many vectors of zeros after the activations.
	zeroVectors = 13
	// Local memory is taken from the cache that holds the loads in flight. Beyond this much, slices cost less.
	modestLocalMem = 96 << 10
	// Bringing in another slice of the activations takes about as long as this many steps.
	phaseSteps = 4
)

// A matVecShape says how a product is divided among work-groups and their warps.
type matVecShape struct{ tokens, groups, tiles, split, loads, sliceChunks int }

func (s matVecShape) sums() emit.Field {
	return emit.Float.Field("sums", s.tiles, s.split, s.tokens, tileRows)
}

func (s matVecShape) shared(vector int) emit.Type {
	return emit.Shared(
		emit.Uint4.Field("x", s.tokens, (s.sliceChunks*vector/2|7)+5), // Neighbouring tokens start in opposite halves of the banks.
		emit.Uint4.Field("zeros", zeroVectors), emit.Float.Field("block_sums", 4*s.sliceChunks), s.sums(), emit.Float.Field("squares", 2, persistentWarps),
		// Under a norm each slice is scaled by its own squares, and the scale is put right afterwards.
		emit.Float.Field("slice_sizes", s.tokens), emit.Float.Field("all_squares", s.tokens))
}

func planMatVec(p impl.MatMul, dev impl.Device) (impl.Plan, error) {
	vector, err := vectorLength(p)
	switch {
	case err != nil:
		return nil, err
	case !p.Batch.Is(1) && p.Op.Slices == 0 || !hasConstantWeights(p):
		return impl.Decline("it streams constant weights")
	case !p.FewRows(mostTokens) || dev.ProbePassed && streams(p, dev) && !p.FewRows(tileTokens):
		return impl.Decline("too many rows for one pass over the weights")
	}
	shape, fits := shapeMatVec(p, dev, vector, max(batchUnits(p, dev), 1))
	if !fits {
		return impl.Decline("the activations don't fit in local memory")
	}
	half, q := operandType(p), p.Quantised()
	byBlock := shape.tokens == 1 && half == tensor.Float16 && q.Bits == 4 && q.Block%vector == 0 && !q.HighBits.Exists() && q.Levels == nil
	depth := matVecDepth
	if p.Op.Bits == 2 {
		depth /= 2 // Its scales take more registers than its codes.
	}
	k := newPersistent(dev, half, p.Batch.Mul(shape.groups), shape.shared(vector), "weights", "step", "matvec")
	if p.Operands[ir.MatMulCounts].Exists() {
		k.Persistent = nil // Some groups of rows are empty, so the device should share out the rest as it goes.
	}
	k.Define(emit.Macros{
		"TOKENS": shape.tokens, "GROUPS": shape.groups, "TILES": shape.tiles, "SPLIT": shape.split, "LOADS": shape.loads,
		"SLICE_CHUNKS": shape.sliceChunks, "DEPTH": depth, "ZERO_VECTORS": zeroVectors, "BY_BLOCK": byBlock,
	})
	defineWeights(k, p, vector, vector)
	loadActivations(k, p, dev, shape.tokens, shape.sliceChunks*vector/2)
	storeWithAddend(k, p)
	return impl.Plan{k}, nil
}

// tokenClass returns how many tokens a kernel takes at once. Those beyond the last cost little.
func tokenClass(rows sym.Dim) int {
	if rows.AtMost(1) {
		return 1
	}
	return impl.Class(rows, tileTokens, mostTokens, 2)
}

// batchUnits returns how many multiprocessors each batch gets. The experts of a power of two of rows share the device.
// Where rows are grouped by expert, few of the experts may be in use, so all of them would make two waves.
func batchUnits(p impl.MatMul, dev impl.Device) int {
	if p.Operands[ir.MatMulCounts].Exists() {
		return 2 * dev.ComputeUnits / p.Op.Slices
	}
	if count, static := p.Batch.Static(); static {
		return dev.ComputeUnits / count
	}
	choices := p.Batch.Factor()
	return dev.ComputeUnits / (choices * impl.Class(p.Batch.Div(choices), 2, mostTokens, 2))
}

// shapeMatVec gives each of a batch's multiprocessors one work-group, or more if their sums would fill local memory.
// Of the ways to split a tile and to slice the activations, it takes the one with the fewest steps for a warp.
func shapeMatVec(p impl.MatMul, dev impl.Device, vector, units int) (best matVecShape, fits bool) {
	tokens, loads := tokenClass(p.M), runVectors(p)/4
	chunks, allTiles := impl.CeilDiv(p.K.Fix(), 4*vector), impl.CeilDiv(p.N.Fix(), tileRows)
	activations := matVecShape{tokens: tokens, sliceChunks: chunks}.shared(vector).Bytes()
	room := localMem(dev) - driverLocalMem
	if tokens == 1 && activations <= plainLocalMem-2*driverLocalMem {
		room = plainLocalMem - driverLocalMem
	} else if tokens == tileTokens && p.Op.Slices == 0 {
		room = min(room, modestLocalMem-driverLocalMem)
	}
	for waves := 1; !fits && (waves-1)*units < allTiles; waves *= 2 {
		groups, fewest := min(waves*units, allTiles), 0
		tiles := impl.CeilDiv(allTiles, groups)
		for split := 1; split <= persistentWarps; split *= 2 {
			s, stride := matVecShape{tokens, groups, tiles, split, loads, chunks}, split*loads
			for phases := 2; s.shared(vector).Bytes() > room && s.sums().Bytes() <= room/2 && s.sliceChunks > stride; phases++ {
				s.sliceChunks = impl.CeilDiv(chunks, phases*stride) * stride
			}
			steps := impl.CeilDiv(chunks, s.sliceChunks) * (impl.CeilDiv(tiles, persistentWarps/split)*impl.CeilDiv(s.sliceChunks, stride) + phaseSteps)
			if s.shared(vector).Bytes() <= room && (!fits || steps < fewest || steps == fewest && tokens == 1) {
				best, fewest, fits = s, steps, true
			}
		}
	}
	return best, fits
}

// loadActivations absorbs an RMS norm whose gain is constant. vectors is the length of a token's slice.
func loadActivations(k *emit.Kernel, p impl.MatMul, dev impl.Device, tokens, vectors int) {
	norm, absorbs := p.Norm()
	gain, scales := norm.Gain(operandType(p))
	absorbs = absorbs && scales && vectors <= mostNormVectors*persistentSize &&
		!slices.ContainsFunc(gain.Find(ir.KindLoad), func(load ir.Expr) bool { return !load.Source().IsConstant() })
	round := tokens
	for absorbs && (round > persistentWarps || vectors > mostNormVectors*persistentSize/round) {
		round /= 2
	}
	// On Hopper, a second round over most of a tile's tokens takes longer than a step for the norm alone.
	if absorbs && dev.ProbePassed && p.Op.Slices == 0 && tokens == tileTokens && round < tokens && !p.M.AtMost(tileTokens/2) {
		absorbs, round = false, tokens
	}
	// Every work-group reads all of the activations, so where there are many they are better stored as halves.
	source, index, raw := impl.StoredHalves(p.A, operandType(p))
	raw = raw && !absorbs && tokens > 1 && index.Kind() != ir.KindSelect && (source.IsGiven() || p.Uses.Private(source))
	k.Define(emit.Macros{"NORM": absorbs, "EPSILON": norm.Epsilon, "ROUND": round, "RAW": raw})
	switch {
	case absorbs:
		k.Load("load_a", norm.Input, 8)
		k.Function("load_gain", 3, 8, gain)
	case raw:
		k.Raw("ACTIVATIONS", "ushort", source)
		k.Function("find_activations", 3, 1, index)
	default:
		k.Load("load_a", p.A, 8)
	}
}

// storeWithAddend takes what an epilogue only adds, such as a bias and a residual, out into load_addend.
func storeWithAddend(k *emit.Kernel, p impl.MatMul) {
	shape, result := sym.Shape{p.Batch, p.M, p.Dim(-1)}, ir.Result(impl.Float, 0)
	addend, epilogue := ir.Literal(impl.Float, 0), p.Epilogue
	if impl.AppliesOnly(ir.Add, epilogue) {
		addend, epilogue = epilogue.Given(addend).At(ir.Reindex(ir.Axes(shape), shape, p.Shape)...), result
	}
	k.Function("load_addend", 3, 1, addend)
	p.DescribeWith(k, 1, epilogue)
}
