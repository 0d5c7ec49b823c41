package nvidia

import (
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
)

// loadHeads defines load_NAME(ARGS, batch, head, 0, element, scale) for new queries, keys or values. Where each head comes
// from one row of an RMS norm, the kernel absorbs that: NORMED_NAME is set, plain_NAME gives the row, and scale is what
// normalises it.
func loadHeads(k *emit.Kernel, name string, heads ir.Value) {
	const rank, width = 4, 8
	element, plain := heads.Load(ir.Axes(heads.Shape)...), ir.Literal(impl.Float, 0)
	var op ir.NormOp
	norm, row := headNorm(element, heads.Dim(-1).Fix())
	if norm.Exists() {
		input := norm.Operands[0]
		op, plain = norm.Op.(ir.NormOp), input.Load(append(row, ir.Axis(rank-1))...)
		element = element.Replace(func(old ir.Expr, args []ir.Expr) ir.Expr {
			if old.Kind() != ir.KindLoad || old.Source().Base() != norm {
				return ir.Expr{}
			}
			at := ir.Reindex(args, old.Source().Shape, norm.Shape)
			return norm.Epilogue.At(at...).Given(input.Load(at...).Mul(ir.Result(impl.Float, 0)))
		})
	} else {
		element = element.Mul(ir.Result(impl.Float, 0))
	}
	k.Define(emit.Macros{"NORMED_" + name: norm.Exists(), "EPSILON_" + name: op.Epsilon})
	k.Function("plain_"+name, rank, width, plain)
	k.Function("load_"+name, rank, width, element)
}

// headNorm returns the RMS norm that all elements of a head load one row of, and that row. It must fill a power of two
// of a warp's lanes.
func headNorm(element ir.Expr, size int) (norm ir.Value, row []ir.Expr) {
	if size != impl.PowerOfTwo(size) || size > 8*warpSize {
		return ir.Value{}, nil
	}
	varies := func(coordinate ir.Expr) bool { return slices.Contains(coordinate.Find(ir.KindAxis), ir.Axis(3)) }
	for _, load := range element.Find(ir.KindLoad) {
		v := load.Source().Base()
		op, isNorm := v.Op.(ir.NormOp)
		if !isNorm {
			continue
		}
		at := ir.Reindex(load.Args(), load.Source().Shape, v.Shape)[:v.Rank()-1]
		fits := !op.Center && v.Dim(-1).Is(size) && v.Operands[0].Type.Compute() == impl.Float && !slices.ContainsFunc(at, varies)
		if !fits || norm.Exists() && (v != norm || !slices.Equal(at, row)) {
			return ir.Value{}, nil
		}
		norm, row = v, at
	}
	return norm, row
}
