package ir

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/sym"
)

// RowsAreIndependent reports whether it can prove that each row of the outputs depends on that row of the inputs and on
// nothing else: no other row, nor its own position, nor the number of rows. rows is the graph's only symbol, and the
// first dimension of its inputs.
//
// The proof is that moving on one row in a value moves each of its loads on one row, and changes nothing else. A graph
// that is also valid for a single row then reads its own row.
func RowsAreIndependent(outputs []Value, rows sym.Dim) bool {
	for whole := false; !whole; {
		whole = true
		outputs = Rewrite(outputs, func(_, v Value) Value {
			if composite, ok := v.Op.(Composite); ok {
				whole = false
				return composite.Decompose(v)
			}
			return v
		})
	}
	for _, v := range Sorted(outputs...) {
		if !v.IsFixed() && !keepsRowsApart(v, rows) {
			return false
		}
	}
	return !slices.ContainsFunc(outputs, func(v Value) bool { return v.Rank() == 0 || v.Dim(0) != rows })
}

// rowAxis finds the one axis that grows with the rows, and how many of its elements make a row.
func rowAxis(shape sym.Shape, rows sym.Dim) (axis, each int, ok bool) {
	axis = slices.IndexFunc(shape, func(size sym.Dim) bool { return !sym.Shape{size}.Static() })
	if axis < 0 || !shape[axis+1:].Static() {
		return 0, 0, false
	}
	each = shape[axis].Factor()
	return axis, each, shape[axis] == rows.Mul(each)
}

func keepsRowsApart(v Value, rows sym.Dim) bool {
	axis, each, ok := rowAxis(v.Shape, rows)
	if !ok || !v.Over.Static() {
		return false
	}
	if v.Base() != v {
		from, _, _ := rowAxis(v.Base().Shape, rows)
		return v.Shape[:axis].Count() == v.Base().Shape[:from].Count()
	}
	// steps holds how much each expression grows from one row to the next.
	steps := map[Expr]int{Axis(axis): each}
	moves := func(e Expr) bool { return steps[e] != 0 }
	note := func(e Expr) {
		switch args := e.Args(); {
		case e.Kind() == KindInt:
			ok = ok && sym.Shape{e.Dim()}.Static()
		case e.Kind() == KindLoad:
			from, length, _ := rowAxis(e.Source().Shape, rows)
			for i, coordinate := range args {
				ok = ok && (i == from && steps[coordinate] == length || i != from && !moves(coordinate))
			}
		case slices.ContainsFunc(args, moves):
			step, steady := stepOf(e, steps)
			steps[e], ok = step, ok && steady
		}
	}
	v.Body.Visit(note)
	v.Epilogue.Visit(note)
	return ok && !moves(v.Body) && !moves(v.Epilogue)
}

// stepOf returns how much arithmetic on coordinates grows, if that is the same for every row.
func stepOf(e Expr, steps map[Expr]int) (int, bool) {
	args := e.Args()
	if e.Kind() != KindApply || len(args) != 2 {
		return 0, false
	}
	a, b := steps[args[0]], steps[args[1]]
	constant, known := args[1].Constant()
	by := int(constant.Int)
	switch f := e.Func(); {
	case f == Add:
		return a + b, true
	case f == Sub:
		return a - b, true
	case f == Mul:
		return a * by, known
	case f == Div && by > 0:
		return a / by, a%by == 0
	case f == Rem && by > 0:
		return 0, a%by == 0
	}
	return 0, false
}
