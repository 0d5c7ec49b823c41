// Package interp evaluates primitives on the host: constants, shape arithmetic, and an oracle for tests.
package interp

import (
	"errors"
	"math"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Evaluate computes v from the graph's inputs. It fixes every dimension that it meets.
func Evaluate(v ir.Value, inputs ...*tensor.Tensor) (*tensor.Tensor, error) {
	return evaluate(v, sym.Dim.Fix, inputs, math.Inf(1))
}

const (
	// MaxFolded bounds the terms that Fold evaluates, and so its time and memory.
	MaxFolded = 1 << 20
	// Each primitive counts as this many terms more, which bounds the depth of the recursion.
	primitiveTerms = 256
)

var errTooMuch = status.Errorf(status.NotImplemented, "it is too large to evaluate on the host")

// Fold is Evaluate, but returns nil for a value that is a job for the device. It throws.
func Fold(v ir.Value, inputs ...*tensor.Tensor) *tensor.Tensor {
	result, err := evaluate(v, sym.Dim.Fix, inputs, MaxFolded)
	if err != nil && !errors.Is(err, errTooMuch) {
		panic(err)
	}
	return result
}

// Run computes v with the sizes of one run. If v is made of Maps alone it leaves the scope as it is, and so is safe
// after compiling.
func Run(v ir.Value, env sym.Env, inputs []*tensor.Tensor) (*tensor.Tensor, error) {
	return evaluate(v, func(d sym.Dim) int { return d.Eval(env) }, inputs, math.Inf(1))
}

func evaluate(v ir.Value, size func(sym.Dim) int, inputs []*tensor.Tensor, terms float64) (result *tensor.Tensor, err error) {
	defer status.Catch(&err)
	m := machine{inputs, size, map[ir.Value]*tensor.Tensor{}, &terms}
	return convert(m.value(v), v.Type), nil
}

// Like a device, a machine keeps what it computes in the type that it was computed in.
type machine struct {
	inputs []*tensor.Tensor
	size   func(sym.Dim) int
	done   map[ir.Value]*tensor.Tensor
	// terms is how many more may be evaluated.
	terms *float64
}

func (m machine) sizes(shape sym.Shape) []int {
	sizes := make([]int, len(shape))
	for i, d := range shape {
		sizes[i] = m.size(d)
	}
	return sizes
}

func (m machine) value(v ir.Value) *tensor.Tensor {
	if m.done[v] == nil {
		*m.terms -= primitiveTerms
		if !v.IsGiven() {
			*m.terms -= float64(tensor.Count(m.sizes(v.Shape))) * float64(max(tensor.Count(m.sizes(v.Over)), 1))
		}
		if *m.terms < 0 {
			panic(errTooMuch)
		}
		m.done[v] = m.compute(v)
	}
	return m.done[v]
}

func (m machine) compute(v ir.Value) *tensor.Tensor {
	switch op := v.Op.(type) {
	case ir.InputOp:
		return m.inputs[op.Index]
	case ir.ConstantOp:
		if v.InFile() {
			panic(errTooMuch)
		}
		return op.Tensor
	case ir.WeightOp:
		return convert(m.value(op.Recipe), v.Type)
	case ir.ViewOp:
		view := *m.value(v.Base())
		view.Shape = m.sizes(v.Shape)
		return &view
	case ir.MapOp:
		f := m.newFrame(v)
		return f.fill(v, f.compile(v.Body))
	case ir.ReduceOp:
		return m.reduce(v, op)
	case ir.Composite:
		return m.value(op.Decompose(v))
	}
	panic("can't evaluate " + v.Op.Name())
}

func (m machine) reduce(v ir.Value, op ir.ReduceOp) *tensor.Tensor {
	f := m.newFrame(v)
	term, epilogue := f.compile(v.Body), f.compile(v.Epilogue)
	t, over := v.Body.Type(), m.sizes(v.Over)
	identity, _ := op.Identity(t).Constant()
	sumType := t
	if t.IsFloat() {
		sumType = tensor.Float64
	}
	return f.fill(v, func() ir.Scalar {
		best, position := identity, 0
		f.each(f.at[v.Rank():], over, func(i int) {
			x := term()
			next := op.Combine.Eval(sumType, best, x)
			if op.Position == ir.First && !same(next, best) || op.Position == ir.Last && same(next, x) {
				position = i
			}
			best = next
		})
		f.result = best.Convert(sumType, t)
		if op.Position != ir.NoPosition {
			f.result = ir.Scalar{Int: int64(position)}
		}
		f.step++
		return epilogue()
	})
}

func same(a, b ir.Scalar) bool { return a == b || math.IsNaN(a.Float) && math.IsNaN(b.Float) }

func convert(t *tensor.Tensor, to tensor.DType) *tensor.Tensor {
	if t.Type == to {
		return t
	}
	result := tensor.New(to, t.Shape...)
	for i := range t.Len() {
		ir.ScalarAt(t, i).Store(result, i)
	}
	return result
}
