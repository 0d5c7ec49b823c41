package nvidia

import (
	"math"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
)

const (
	// A product streams if it has at most so many tokens, and at least so many weights for each multiprocessor.
	mostStreamed, streamedWeights = 128, 120_000
	// The activations that are on their way to local memory fill half of a warpgroup's registers.
	stagedBytes = 32 << 10
	// A warp that multiplies has this many registers for its sums, operands and weights.
	roundRegisters = 104
	// A work-item joins at most this many vectors.
	mostJoined = 4
)

// A streamShape says how a product is divided among work-groups.
type streamShape struct{ tokens, rows, splits int }

// streams reports a few tokens and large weights, whose loads bound the product. The tuner tries the tiles.
func streams(p impl.MatMul, dev impl.Device) bool {
	most := mostStreamed
	if p.Op.Bits == 0 {
		most /= 2
	}
	return dev.Variant == 0 && p.Batch.Is(1) && p.Op.Slices == 0 && hasConstantWeights(p) && p.N.MultipleOf(2) &&
		p.N.Fix()*p.K.Fix() >= streamedWeights*dev.ComputeUnits && p.FewRows(most)
}

func planStream(p impl.MatMul, dev impl.Device, vector int) impl.Plan {
	half, loads := operandType(p), runVectors(p)/4
	source, index, ok := impl.StoredHalves(p.A, half)
	if !ok || index.Kind() == ir.KindSelect {
		source, index = impl.Halves(p.A, half), ir.Flatten(ir.Axes(p.A.Shape), p.A.Shape)
	}
	terms := 4 * loads * vector
	shape := shapeStream(p, dev, terms)
	staged := max(min(stepsInRegisters(p, vector, shape.tokens), stagedBytes/(2*shape.tokens*terms)), 1)

	shared := emit.Shared(emit.Uint4.Field("x", 2, staged*shape.tokens*terms/8))
	groups := impl.CeilDiv(p.N.Fix(), shape.rows) * shape.splits
	k := newKernel(dev, half, persistentSize, groups, true, "weights", "step", "warpgroup", "stream")
	makePersistent(k, dev, shared)
	k.Define(emit.Macros{
		"TOKENS": shape.tokens, "ROWS": shape.rows, "SPLITS": shape.splits, "LOADS": loads, "STAGED": staged,
	})
	defineWarpgroupMMA(k, shape.tokens)
	k.Raw("ACTIVATIONS", "ushort", source)
	k.Function("find_activations", 3, 1, index)
	defineWeights(k, p, vector, vector)
	if shape.splits == 1 {
		storePairs(k, p)
		return impl.Plan{k}
	}
	partial := ir.Scratch(impl.Float, shape.splits, shape.tokens, p.N)
	k.Define(emit.Macros{"M": p.M, "N": p.N, "K": p.K, "BITS": p.Op.Bits, "BLOCK": p.Op.Block})
	k.RawOutput("PARTIAL", "float4", partial)
	return impl.Plan{k, joinSplits(p, dev, shape, partial)}
}

// stepsInRegisters returns how many steps a round can have, if a lane is to hold two rounds of its two rows.
func stepsInRegisters(p impl.MatMul, vector, tokens int) int {
	const operands = 16 // Halves are their own operands.
	room, row := roundRegisters-tokens/2, runVectors(p)
	if q := p.Quantised(); q.Bits > 0 {
		blocks := impl.CeilDiv(vector, q.Block)
		room, row = room-operands, row+impl.CeilDiv(blocks, 2)+vector*q.ExtraBits()/32
		if q.Minimums.Exists() || q.Zeros.Exists() {
			row += blocks
		}
	}
	return room / (4 * row)
}

// shapeStream takes the rows and splits that a model of their speeds prefers. Its times are nanoseconds on an H100.
func shapeStream(p impl.MatMul, dev impl.Device, terms int) (best streamShape) {
	const memoryRate, coreRate = 3000.0, 33.0       // bytes, for the device and for a multiprocessor
	const partialRate, productRate = 1000.0, 2800.0 // sums that are joined, and a multiprocessor's products
	const start, join = 1500, 2500
	tokens, fastest := impl.Class(p.M, 2*tileTokens, mostStreamed, 2), math.Inf(1)
	n, steps, rowBytes := p.N.Fix(), impl.CeilDiv(p.K.Fix(), terms), 16*runVectors(p)
	for rows := 3 * warpgroupRows; rows >= 2*warpgroupRows; rows -= warpgroupRows {
		busy := max(float64(rows*rowBytes+tokens*terms)/coreRate, float64(rows*terms*tokens)/productRate)
		for splits := 1; splits <= min(steps, mostSplits); splits++ {
			each, time := impl.CeilDiv(steps, splits), 0.0
			for left := impl.CeilDiv(n, rows) * splits; left > 0; left -= dev.ComputeUnits {
				time += start + float64(each)*max(busy, float64(min(left, dev.ComputeUnits)*rows*rowBytes)/memoryRate)
			}
			if splits > 1 {
				time += join + float64(splits*tokens*n)/partialRate
			}
			if (splits-1)*each < steps && time < fastest {
				best, fastest = streamShape{tokens, rows, splits}, time
			}
		}
	}
	return best
}

// joinSplits returns the kernel that adds up a product's splits and applies its epilogue.
func joinSplits(p impl.MatMul, dev impl.Device, shape streamShape, partial ir.Value) *emit.Kernel {
	vectors := p.N.Fix() * tileTokens / 4 // for each tile of tokens
	each := min(impl.CeilDiv(shape.tokens/tileTokens*vectors, persistentSize*dev.ComputeUnits), mostJoined)
	k := newPersistent(dev, operandType(p), p.M.CeilDiv(tileTokens).Mul(vectors).CeilDiv(each*persistentSize), emit.Type{}, "join")
	k.Define(emit.Macros{"TOKENS": shape.tokens, "SPLITS": shape.splits, "EACH_ITEM": each})
	k.Raw("PARTIAL", "float4", partial)
	storePairs(k, p)
	return k
}

// storePairs defines STORE_PAIR(token, n, sums), for the float2 of two neighbouring weight rows.
func storePairs(k *emit.Kernel, p impl.MatMul) {
	store := "STORE(0, token, n, sums, 0)"
	if p.Op.Parts == 2 {
		store = "STORE(0, token, (n) / 2, (sums).x, (sums).y)"
	}
	k.Define(emit.Macros{"STORE_PAIR(token, n, sums)": store})
	p.Describe(k, 2/p.Op.Parts)
}
