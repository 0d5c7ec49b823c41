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
	// A tensor-core instruction takes this many weight rows, and two of them this many tokens.
	tileRows, mostTokens = 16, 16
	// A norm is applied while its input is in registers, at most this many vectors in each work-item.
	mostNormVectors = 4
	// This many steps of loads in flight cover the memory's latency.
	matVecDepth = 4
	// Local memory has this many vectors of zeros after the activations.
	zeroVectors = 13
)

// A matVecShape says how a product is divided among work-groups and their warps.
type matVecShape struct{ tokens, groups, tiles, split, loads, localBytes int }

func planMatVec(p impl.MatMul, dev impl.Device) (impl.Plan, error) {
	vector, err := vectorLength(p)
	switch weights := p.Operands[ir.MatMulB:]; {
	case err != nil:
		return nil, err
	case !p.Batch.Is(1) || slices.ContainsFunc(weights, func(v ir.Value) bool { return v.Exists() && !v.IsConstant() }):
		return impl.Decline("it streams constant weights")
	case !p.FewRows(mostTokens):
		return impl.Decline("too many rows for one pass over the weights")
	}
	shape, fits := shapeMatVec(p, dev, vector)
	if !fits {
		return impl.Decline("the activations don't fit in local memory")
	}
	k := newResident(dev, shape.groups, shape.localBytes, "weights", "matvec")
	k.Define(emit.Macros{
		"TOKENS": shape.tokens, "GROUPS": shape.groups, "TILES": shape.tiles, "SPLIT": shape.split, "LOADS": shape.loads,
		"DEPTH": matVecDepth, "ZERO_VECTORS": zeroVectors, "BY_BLOCK": p.Op.Bits > 0 && shape.tokens == 1,
	})
	defineWeights(k, p, vector)
	loadActivations(k, p, shape.tokens)
	storeWithAddend(k, p)
	return impl.Plan{k}, nil
}

// shapeMatVec gives each multiprocessor one work-group, or more if their sums would overflow local memory. Of the ways
// to split a tile, it takes the one with the fewest steps for a warp.
func shapeMatVec(p impl.MatMul, dev impl.Device, vector int) (best matVecShape, fits bool) {
	tokens, loads := p.RowClass(mostTokens), runVectors(p)/4
	chunks, allTiles := impl.CeilDiv(p.K.Fix(), 4*vector), impl.CeilDiv(p.N.Fix(), tileRows)
	activations := tokens*((chunks*vector/2|7)+5)*16 + 4*residentWarps + 16*(chunks+zeroVectors)
	for waves := 1; !fits && (waves-1)*dev.ComputeUnits < allTiles; waves *= 2 {
		groups, fewest := min(waves*dev.ComputeUnits, allTiles), 0
		tiles := impl.CeilDiv(allTiles, groups)
		for split := 1; split <= residentWarps; split *= 2 {
			steps := impl.CeilDiv(tiles, residentWarps/split) * impl.CeilDiv(chunks, split*loads)
			bytes, room := activations+tiles*split*tokens*tileRows*4, localMem(dev)-chainLocalMem
			if tokens == 1 && activations < plainLocalMem-2*chainLocalMem {
				room = plainLocalMem - chainLocalMem
			}
			if bytes <= room && (!fits || steps < fewest || steps == fewest && tokens == 1) {
				best, fewest, fits = matVecShape{tokens, groups, tiles, split, loads, bytes}, steps, true
			}
		}
	}
	return best, fits
}

// loadActivations absorbs an RMS norm whose gain is constant.
func loadActivations(k *emit.Kernel, p impl.MatMul, tokens int) {
	norm, absorbs := p.Norm()
	gain, scales := factorOf(unrounded(norm.Finish))
	absorbs = absorbs && scales && !norm.Center && p.K.Fix() <= mostNormVectors*8*residentSize/tokens &&
		!slices.ContainsFunc(gain.Find(ir.KindLoad), func(load ir.Expr) bool { return !load.Source().IsConstant() })
	k.Define(emit.Macros{"NORM": absorbs, "EPSILON": norm.Epsilon})
	if !absorbs {
		k.Load("load_a", p.A, 8)
		return
	}
	k.Load("load_a", norm.Input, 8)
	k.Function("load_gain", 3, 8, gain)
}

// storeWithAddend takes what an epilogue only adds, such as a bias and a residual, out into load_addend.
func storeWithAddend(k *emit.Kernel, p impl.MatMul) {
	shape, result := sym.Shape{p.Batch, p.M, p.Dim(-1)}, ir.Result(impl.Float, 0)
	addend, epilogue := ir.Literal(impl.Float, 0), p.Epilogue
	if appliesOnly(ir.Add, epilogue) {
		addend, epilogue = epilogue.Given(addend).At(ir.Reindex(ir.Axes(shape), shape, p.Shape)...), result
	}
	k.Function("load_addend", 3, 1, addend)
	p.DescribeWith(k, 1, epilogue)
}

// unrounded drops the casts of a Result to float16. The kernel rounds its activations itself, once.
func unrounded(e ir.Expr) ir.Expr {
	return e.Replace(func(old ir.Expr, args []ir.Expr) ir.Expr {
		if old.Kind() == ir.KindCast && old.Target() == tensor.Float16 && len(old.Find(ir.KindResult)) > 0 {
			return args[0].Cast(impl.Float)
		}
		return ir.Expr{}
	})
}

// factorOf returns what e multiplies its Result by, if it does nothing else.
func factorOf(e ir.Expr) (ir.Expr, bool) {
	if !appliesOnly(ir.Mul, e) {
		return ir.Expr{}, false
	}
	return e.Given(ir.Literal(impl.Float, 1)), true
}

// appliesOnly reports whether e is Result 0, once, with f applied to it and other things any number of times.
func appliesOnly(f *ir.Func, e ir.Expr) bool {
	if e.Func() != f {
		return e == ir.Result(impl.Float, 0)
	}
	args := slices.DeleteFunc(e.Args(), func(arg ir.Expr) bool { return len(arg.Find(ir.KindResult)) == 0 })
	return len(args) == 1 && appliesOnly(f, args[0])
}
