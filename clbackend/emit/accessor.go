package emit

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

// A function is a generated accessor. It takes the Args, a coordinate for each axis, and then any results.
//
// One that is wider than 1 handles that many neighbours along the last axis at once, as a vector. Its last coordinate
// must be a multiple of the width, and all the neighbours must exist.
type function struct {
	name        string
	rank, width int
	value       ir.Expr
	// target, if it exists, is the load whose element the function overwrites with value.
	target ir.Expr
	// results is how many it takes, even if value uses fewer.
	results int
}

// Function defines an accessor that returns an expression of rank axes, and of the Results that it uses.
func (k *Kernel) Function(name string, rank, width int, value ir.Expr) {
	k.add(function{name: name, rank: rank, width: width, value: value})
}

// FunctionOf defines a scalar accessor that takes so many Results, whether or not it uses them.
func (k *Kernel) FunctionOf(name string, rank, results int, value ir.Expr) {
	k.add(function{name: name, rank: rank, width: 1, value: value, results: results})
}

// Load defines an accessor that returns v's elements. It computes those of a Map that may be inlined.
func (k *Kernel) Load(name string, v ir.Value, width int) {
	k.Function(name, v.Rank(), width, v.Load(ir.Axes(v.Shape)...))
}

// Put defines an accessor that stores an expression in an element of v.
func (k *Kernel) Put(name string, rank, width int, v ir.Value, at []ir.Expr, value ir.Expr) {
	k.operand(Operand{Value: v, Write: true})
	k.add(function{name: name, rank: rank, width: width, value: value, target: v.Element(at...)})
}

// Store defines an accessor that takes a primitive's results, applies its epilogue if it has one, and stores that.
// The accessor sees v in the given shape.
func (k *Kernel) Store(name string, v ir.Value, shape sym.Shape, width int) {
	k.StoreWith(name, v, shape, width, cmp.Or(v.Epilogue, ir.Result(v.Type, 0)))
}

// StoreWith is Store with another epilogue.
func (k *Kernel) StoreWith(name string, v ir.Value, shape sym.Shape, width int, epilogue ir.Expr) {
	at := ir.Axes(shape)
	k.Put(name, len(shape), width, v.Reshape(shape), at, epilogue.At(ir.Reindex(at, shape, v.Shape)...))
	product, _ := v.Op.(ir.MatMulOp)
	k.functions[len(k.functions)-1].results = max(product.Parts, 1)
}

// add notes what a function uses, since planning needs that before there is any source.
func (k *Kernel) add(f function) {
	k.functions = append(k.functions, f)
	seen := map[ir.Expr]bool{}
	var note func(e ir.Expr)
	note = func(e ir.Expr) {
		if seen[e] {
			return
		}
		seen[e] = true
		switch e.Kind() {
		case ir.KindInt:
			k.integer(e)
		case ir.KindFault:
			indexOf(&k.Checks, e.Text())
		case ir.KindLoad:
			k.operand(Operand{Value: e.Source()})
			address(e).Visit(note)
		}
	}
	f.value.Visit(note)
	f.target.Visit(note)
}

// address returns the index of the element that a load reads.
func address(load ir.Expr) ir.Expr { return ir.Flatten(load.Args(), load.Source().Shape) }

func (f function) source(k *Kernel, storage Storage) string {
	parameters := []string{"WITH_ARGS"}
	for axis := range f.rank {
		parameters = append(parameters, fmt.Sprintf("int i%d", axis))
	}
	count, resultType := f.results, f.value.Type()
	for _, result := range f.value.Find(ir.KindResult) {
		count, resultType = max(count, result.Index()+1), result.Type()
	}
	for i := range count {
		parameters = append(parameters, fmt.Sprintf("%s r%d", TypeName(resultType, f.width), i))
	}

	w := newWriter(k, storage, f)
	returns, lanes := TypeName(f.value.Type(), f.width), w.evaluate(f.value, w.allLanes())
	if f.target.Exists() {
		returns = "void"
		w.store(f.target, lanes)
	} else {
		w.line("return %s;", vector(f.value.Type(), lanes))
	}
	return fmt.Sprintf("INLINE %s %s(%s) {\n%s}\n", returns, f.name, strings.Join(parameters, ", "), w.text.String())
}
