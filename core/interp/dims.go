package interp

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

// Dims returns the elements of a small integer tensor that is made from shapes and constants, keeping them symbolic.
// It reports false for one that needs anything else.
func Dims(v ir.Value) (sym.Shape, bool) {
	known := &shapeArithmetic{loads: map[ir.Expr]ir.Expr{}}
	dims := make(sym.Shape, v.Shape.Count().Fix())
	for i := range dims {
		element := known.resolve(v.At(ir.Unflatten(ir.Coord(i), sym.ShapeOf(v.Shape.Fix()))...))
		if element.Kind() != ir.KindInt {
			return nil, false
		}
		dims[i] = element.Dim()
	}
	return dims, true
}

type shapeArithmetic struct {
	// loads holds those that have been worked out.
	loads map[ir.Expr]ir.Expr
	depth int
}

// deepest is far above the steps that exporters take to compute a shape. It bounds the stack.
const deepest = 4096

// longest is far above any tensor's rank, which is the length of what shape arithmetic works on.
const longest = 64

func (known *shapeArithmetic) resolve(e ir.Expr) ir.Expr {
	return e.Replace(func(old ir.Expr, at []ir.Expr) ir.Expr {
		if old.Kind() != ir.KindLoad || slices.ContainsFunc(at, func(c ir.Expr) bool { return c.Kind() != ir.KindInt }) {
			return ir.Expr{}
		}
		load := old.Source().At(at...)
		if _, ok := known.loads[load]; !ok && known.depth < deepest {
			known.depth++
			known.loads[load] = known.element(old.Source(), at)
			known.depth--
		}
		return known.loads[load]
	})
}

func (known *shapeArithmetic) element(v ir.Value, at []ir.Expr) ir.Expr {
	base := v.Base()
	if count, static := base.Shape.Count().Static(); len(base.Inputs()) > 0 && (!static || count > longest) {
		return v.At(at...) // Following a large tensor's indexing would take long, and guard every comparison in it.
	}
	if base.IsMap() {
		return known.resolve(v.Compute(at...))
	}
	op, reduces := base.Op.(ir.ReduceOp)
	terms, static := base.Over.Count().Static()
	if !reduces || op.Position != ir.NoPosition || !static || terms > longest {
		return v.At(at...)
	}
	at = ir.Reindex(at, v.Shape, base.Shape)
	total := op.Identity(base.Body.Type())
	for i := range terms {
		total = total.Apply(op.Combine, base.Body.At(slices.Concat(at, ir.Unflatten(ir.Coord(i), base.Over))...))
	}
	return known.resolve(base.Epilogue.At(at...).Given(total))
}
