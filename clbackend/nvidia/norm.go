package nvidia

import (
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A row gives a vector to at least half of the work-items, and fits in their registers.
const (
	normWidth                 = 8
	shortestNorm, longestNorm = normWidth * persistentSize / 2, normWidth * persistentSize * mostNormVectors
)

// planNorm takes the RMS norms that stand between a decoding step's products, where the whole device waits for them.
func planNorm(p impl.Problem[ir.NormOp], dev impl.Device) (impl.Plan, error) {
	x, shape := p.Operands[0], sym.Shape{p.Shape[:p.Rank()-1].Count(), p.Dim(-1)}
	length, fixed := shape[1].Static()
	gain, hasGain := onlyConstant(p.Epilogue)
	switch {
	case p.Op.Center || x.Type.Compute() != impl.Float || !hasGain:
		return impl.Decline("it serves RMS norms with a constant gain")
	case !fixed || length%normWidth != 0 || length < shortestNorm || length > longestNorm:
		return impl.Decline("rows must be a fixed multiple of %d long, from %d to %d", normWidth, shortestNorm, longestNorm)
	case !shape[0].AtMost(mostStreamed):
		return impl.Decline("too many rows for a step of a persistent kernel")
	}
	k := newPersistent(dev, tensor.Float16, shape[0], emit.Shared(emit.Float.Field("squares", persistentWarps)), "norm")
	k.Define(emit.Macros{"LENGTH": length, "EPSILON": p.Op.Epsilon})
	finish := p.Epilogue.Replace(func(old ir.Expr, _ []ir.Expr) ir.Expr {
		if old == gain {
			return ir.Result(impl.Float, 1)
		}
		return ir.Expr{}
	})
	at := ir.Axes(shape)
	inRows := ir.Reindex(at, shape, p.Shape)
	k.Load("load", x.Reshape(shape), normWidth)
	k.Function("load_gain", len(shape), normWidth, gain.At(inRows...))
	k.Put("store", len(shape), normWidth, p.Reshape(shape), at, finish.At(inRows...))
	return impl.Plan{k}, nil
}

// onlyConstant returns an epilogue's one load of a constant, if no input and no condition has a say in it.
func onlyConstant(epilogue ir.Expr) (ir.Expr, bool) {
	loads := slices.DeleteFunc(epilogue.Find(ir.KindLoad), func(load ir.Expr) bool { return !load.Source().IsConstant() })
	if len(loads) != 1 || len(epilogue.Find(ir.KindSelect)) > 0 {
		return ir.Expr{}, false
	}
	load := loads[0]
	return load, load.Type() == impl.Float && len(load.Find(ir.KindLoad)) == 1 && len(load.Find(ir.KindResult)) == 0
}
