package passes

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A pattern matches the expression for one element. Patterns see through Maps, views and casts between floats, so it
// makes no difference how an exporter split a formula into operators.
type pattern func(ir.Expr) bool

// opened returns the first step of e that computes something, or its load of a primitive that isn't a Map.
func opened(e ir.Expr) ir.Expr {
	for {
		e = moved(e)
		switch {
		case e.Kind() == ir.KindLoad && e.Source().IsMap():
			e = e.Source().Compute(e.Args()...)
		case e.Kind() == ir.KindCast && e.Args()[0].Type() == tensor.Float32 && (e.Target() == tensor.Float16 || e.Target() == tensor.BFloat16):
			e = e.Args()[0]
		default:
			return e
		}
	}
}

// moved follows a load through views, and through the Maps that only move or widen elements.
func moved(e ir.Expr) ir.Expr {
	for e.Kind() == ir.KindLoad {
		switch source := e.Source(); {
		case source.Base() != source:
			e = source.Base().At(ir.Reindex(e.Args(), source.Shape, source.Base().Shape)...)
		case source.IsMap() && source.Body.Kind() == ir.KindLoad:
			e = source.Compute(e.Args()...)
		default:
			return e
		}
	}
	return e
}

// apply matches f of its arguments, in either order if that makes no difference.
func apply(f *ir.Func, args ...pattern) pattern {
	return func(e ir.Expr) bool {
		e = opened(e)
		if e.Func() != f {
			return false
		}
		got := e.Args()
		return all(args, got...) || (f == ir.Add || f == ir.Mul) && all(args, got[1], got[0])
	}
}

func selects(condition, yes, no pattern) pattern {
	return func(e ir.Expr) bool {
		e = opened(e)
		return e.Kind() == ir.KindSelect && all([]pattern{condition, yes, no}, e.Args()...)
	}
}

func all(patterns []pattern, args ...ir.Expr) bool {
	return slices.EqualFunc(patterns, args, func(p pattern, arg ir.Expr) bool { return p(arg) })
}

func either(choices ...pattern) pattern {
	return func(e ir.Expr) bool { return slices.ContainsFunc(choices, func(p pattern) bool { return p(e) }) }
}

func both(a, b pattern) pattern { return func(e ir.Expr) bool { return a(e) && b(e) } }

// anything matches every expression, and keeps it.
func anything(kept *ir.Expr) pattern {
	return func(e ir.Expr) bool {
		*kept = e
		return true
	}
}

// same matches what an earlier part of the pattern kept.
func same(kept *ir.Expr) pattern { return func(e ir.Expr) bool { return opened(e) == opened(*kept) } }

// number matches a constant, and keeps it.
func number(kept *float64) pattern {
	return func(e ir.Expr) bool {
		s, constant := opened(e).Constant()
		*kept = s.Float + float64(s.Int)
		return constant
	}
}

func is(n float64) pattern { return func(e ir.Expr) bool { return opened(e).Is(n) } }

// scaled matches a product or a quotient with a constant, and keeps the factor.
func scaled(p pattern, factor *float64) pattern {
	reciprocal := func(e ir.Expr) bool {
		constant := number(factor)(e)
		*factor = 1 / *factor
		return constant
	}
	return either(apply(ir.Mul, number(factor), p), apply(ir.Div, p, reciprocal))
}

// rowsOf matches the load that gives a value of this shape the rows of an Op, each in its own place, and keeps the Op.
func rowsOf[Op ir.Primitive](shape sym.Shape, kept *ir.Value) pattern {
	return func(e ir.Expr) bool {
		e = opened(e)
		if e.Kind() != ir.KindLoad {
			return false
		}
		*kept = e.Source()
		_, ok := kept.Op.(Op)
		reader := ir.Map(kept.Type, shape, func([]ir.Expr) ir.Expr { return e })
		return ok && kept.Epilogue.Kind() == ir.KindResult && readsInOrder(reader, *kept) && kept.Dim(-1).Equal(reader.Dim(-1))
	}
}

// rowTotal matches a term combined along the last axis of v.
func rowTotal(v ir.Value, combine *ir.Func, term pattern) pattern {
	last := v.Rank() - 1
	return func(e ir.Expr) bool {
		e = opened(e)
		if e.Kind() != ir.KindLoad || dependsOn(e, last) {
			return false
		}
		r := e.Source()
		return r.Op == ir.ReduceOp{Combine: combine} && r.Epilogue.Kind() == ir.KindResult && r.Over.Equal(v.Shape[last:]) &&
			term(r.Body.At(append(e.Args(), ir.Axis(last))...))
	}
}

// valueOf returns the value whose elements are e. One that only loads keeps its source's type.
func valueOf(shape sym.Shape, e ir.Expr) ir.Value {
	t := e.Type()
	if source := e.Source(); source.Exists() {
		t = source.Type
		if slices.Equal(shape, source.Shape) && e == elementOf(source) {
			return source
		}
	}
	return ir.Map(t, shape, func(at []ir.Expr) ir.Expr { return e.At(at...) })
}

func elementOf(v ir.Value) ir.Expr { return v.At(ir.Axes(v.Shape)...) }

func dependsOn(e ir.Expr, axis int) bool { return slices.Contains(e.Find(ir.KindAxis), ir.Axis(axis)) }

// passOver logs why v, which is nearly a match, stays as it is.
func passOver(v ir.Value, fusion, reason string) ir.Value {
	status.Logf(status.Debug, "%v is not %s: %s", v, fusion, reason)
	return v
}
