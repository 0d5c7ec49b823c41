package passes

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// The axes of an attention's scores that a linear form names, and the place of its constant.
const (
	queryAxis = iota + 2
	keyAxis
	constantTerm
)

// A linear is a sum of multiples of the four coordinates of a score, and a constant.
type linear [constantTerm + 1]sym.Dim

// plus returns f + factor*g.
func (f linear) plus(factor any, g linear) linear {
	for i := range f {
		f[i] = f[i].Add(g[i].Mul(factor))
	}
	return f
}

func (f linear) shifted(by int) linear { return f.plus(by, linear{constantTerm: sym.Const(1)}) }

func (f linear) isConstant() bool { return f == linear{constantTerm: f[constantTerm]} }

func linearOf(e ir.Expr) (f linear, ok bool) {
	if e.Type() != tensor.Int32 && e.Type() != tensor.Int64 {
		return f, false
	}
	var args [2]linear
	if e.Kind() == ir.KindApply || e.Kind() == ir.KindCast {
		for i, arg := range e.Args() {
			if args[i], ok = linearOf(arg); !ok {
				return f, false
			}
		}
	}
	switch a, b := args[0], args[1]; {
	case e.Kind() == ir.KindInt:
		f[constantTerm] = e.Dim()
	case e.Kind() == ir.KindAxis:
		f[e.Index()] = sym.Const(1)
	case e.Kind() == ir.KindCast && e.Target() == e.Type(), e.Func() == ir.Add:
		f = a.plus(1, b)
	case e.Func() == ir.Sub:
		f = a.plus(-1, b)
	case e.Func() == ir.Neg:
		f = f.plus(-1, a)
	case e.Func() == ir.Mul && a.isConstant():
		f = f.plus(a[constantTerm], b)
	case e.Func() == ir.Mul && b.isConstant():
		f = f.plus(b[constantTerm], a)
	default:
		return f, false
	}
	return f, true
}

// A region is the scores whose keys lie within some bounds, which include their ends.
type region struct {
	shape       sym.Shape
	lows, highs []linear
}

func regionOf(shape sym.Shape) region {
	return region{shape, []linear{{}}, []linear{{constantTerm: shape[keyAxis].Sub(1)}}}
}

func (r region) from(low linear) region {
	return region{r.shape, slices.Concat([]linear{low}, r.lows), r.highs}
}

func (r region) upTo(high linear) region {
	return region{r.shape, r.lows, slices.Concat([]linear{high}, r.highs)}
}

// proves reports whether f >= 0 all over the region. It guards only a yes, and only one that depends on sizes.
func (r region) proves(f linear) bool {
	factor, bounds := f[keyAxis], r.lows
	if !factor.AtLeast(0) {
		bounds = r.highs
	}
	f[keyAxis] = sym.Const(0)
	var minima sym.Shape
	for _, bound := range bounds {
		g := f.plus(factor, bound)
		least := g[constantTerm]
		for axis, size := range r.shape[:keyAxis] {
			least = least.Add(g[axis].Min(0).Mul(size.Sub(1)))
		}
		if n, static := least.Static(); static && n >= 0 {
			return true
		}
		minima = append(minima, least)
	}
	return slices.ContainsFunc(minima, func(least sym.Dim) bool { return least.Example() >= 0 && least.AtLeast(0) })
}

// mostOpened bounds the Maps that a mask is followed through. Exporters' masks take a few dozen.
const mostOpened = 256

// simplify returns what e is within the region, and the comparisons of coordinates that it met, each as f >= 0.
func (r region) simplify(e ir.Expr) (_ ir.Expr, comparisons []linear) {
	budget := mostOpened
	var step func(old ir.Expr, args []ir.Expr) ir.Expr
	step = func(old ir.Expr, args []ir.Expr) ir.Expr {
		if old.Kind() == ir.KindLoad && old.Source().Base().IsMap() && budget > 0 {
			budget--
			return old.Source().Compute(args...).Replace(step)
		}
		if old.Func() != ir.Less && old.Func() != ir.AtMost {
			return ir.Expr{}
		}
		f, ok := linearOf(args[1].Sub(args[0]))
		if !ok {
			return ir.Expr{}
		}
		if old.Func() == ir.Less {
			f = f.shifted(-1)
		}
		comparisons = append(comparisons, f)
		if holds := r.proves(f); holds || r.proves(linear{}.plus(-1, f).shifted(-1)) {
			return ir.Literal(ir.Truth, holds)
		}
		return ir.Expr{}
	}
	e = e.Replace(step)
	return e, comparisons
}
