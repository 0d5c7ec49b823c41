package emit

import (
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

// A spread says how an expression differs between the lanes of a vector accessor. It decides what is computed only
// once, and which loads and stores are one aligned vector.
type spread int

const (
	uniform     spread = iota // the same in every lane
	consecutive               // a multiple of the width, plus the lane's number
	varying
)

// facts are what is known of an integer expression in every run.
type facts struct {
	spread spread
	// factor is a power of two that divides the first lane's value.
	factor  int
	natural bool // never negative
}

const largestFactor = 64

// Width returns the largest power of two, up to limit, that divides size in every run.
func Width(size sym.Dim, limit int) int {
	width := 1
	for width*2 <= limit && size.MultipleOf(width*2) {
		width *= 2
	}
	return width
}

type analysis struct {
	axis, width int
	known       map[ir.Expr]facts
}

func (n *analysis) of(e ir.Expr) facts {
	if _, done := n.known[e]; !done {
		n.known[e] = n.derive(e)
	}
	return n.known[e]
}

func (n *analysis) derive(e ir.Expr) facts {
	switch e.Kind() {
	case ir.KindInt:
		value, constant := e.Constant()
		return facts{uniform, Width(e.Dim(), largestFactor), constant && value.Int >= 0}
	case ir.KindAxis:
		if e.Index() == n.axis && n.width > 1 {
			return facts{consecutive, n.width, true}
		}
		return facts{uniform, 1, true}
	case ir.KindResult:
		return facts{varying, 1, false}
	}
	result := facts{uniform, 1, false}
	var args []facts
	for _, arg := range e.Args() {
		args = append(args, n.of(arg))
		if n.of(arg).spread != uniform {
			result.spread = varying
		}
	}
	switch {
	case e.Kind() == ir.KindSelect && e.Type() == ir.Coordinate:
		if args[0].spread == uniform && args[1].spread == args[2].spread {
			return facts{args[1].spread, min(args[1].factor, args[2].factor), args[1].natural && args[2].natural}
		}
	case e.Kind() == ir.KindApply && len(args) == 2 && e.Args()[0].Type() == ir.Coordinate:
		return n.arithmetic(e.Func(), args[0], args[1], result)
	}
	return result
}

func (n *analysis) arithmetic(f *ir.Func, a, b, result facts) facts {
	// Lanes stay together when the other operand is a multiple of their number.
	together := func(lanes, other facts) bool {
		return lanes.spread == consecutive && other.spread == uniform && other.factor >= n.width
	}
	natural := a.natural && b.natural
	switch f {
	case ir.Add, ir.Sub:
		result.factor, result.natural = min(a.factor, b.factor), natural && f == ir.Add
		if together(a, b) || f == ir.Add && together(b, a) {
			result.spread = consecutive
		}
	case ir.Mul:
		result.factor, result.natural = min(a.factor*b.factor, largestFactor), natural
	case ir.Div:
		result.natural = natural
		if a.natural && together(a, b) {
			result.spread = uniform
		}
	case ir.Rem:
		result.factor, result.natural = min(a.factor, b.factor), a.natural
		if a.natural && together(a, b) {
			result.spread = consecutive
		}
	case ir.Less:
		if together(a, b) {
			result.spread = uniform
		}
	case ir.AtMost:
		if together(b, a) {
			result.spread = uniform
		}
	}
	return result
}
