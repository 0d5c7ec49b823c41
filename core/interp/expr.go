package interp

import (
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A frame evaluates one primitive's expressions at one place after another.
type frame struct {
	machine
	at       []int
	result   ir.Scalar
	step     int // changes whenever at or result does
	compiled map[ir.Expr]thunk
}

type thunk func() ir.Scalar

func (m machine) newFrame(v ir.Value) *frame {
	return &frame{machine: m, at: make([]int, v.Rank()+len(v.Over)), compiled: map[ir.Expr]thunk{}}
}

func (f *frame) fill(v ir.Value, element thunk) *tensor.Tensor {
	result := tensor.New(v.Type.Compute(), f.sizes(v.Shape)...)
	f.each(f.at[:v.Rank()], result.Shape, func(i int) { element().Store(result, i) })
	return result
}

// each counts at through a shape. That leaves it at zero again.
func (f *frame) each(at, shape []int, visit func(index int)) {
	for i := range tensor.Count(shape) {
		f.step++
		visit(i)
		for axis := len(at) - 1; axis >= 0; axis-- {
			at[axis]++
			if at[axis] < shape[axis] {
				break
			}
			at[axis] = 0
		}
	}
}

// compile remembers each subexpression's last value, since a shared one would otherwise cost once for every path to it.
func (f *frame) compile(e ir.Expr) thunk {
	if f.compiled[e] == nil {
		evaluate := f.translate(e)
		var last ir.Scalar
		step := -1
		f.compiled[e] = func() ir.Scalar {
			if step != f.step {
				last, step = evaluate(), f.step
			}
			return last
		}
	}
	return f.compiled[e]
}

func (f *frame) translate(e ir.Expr) thunk {
	var args []thunk
	var argType tensor.DType
	for _, arg := range e.Args() {
		args, argType = append(args, f.compile(arg)), arg.Type()
	}
	switch e.Kind() {
	case ir.KindInt:
		n := ir.Scalar{Int: int64(f.size(e.Dim()))}
		return func() ir.Scalar { return n }
	case ir.KindFloat:
		x, _ := e.Constant()
		return func() ir.Scalar { return x }
	case ir.KindAxis:
		coordinate := &f.at[e.Index()]
		return func() ir.Scalar { return ir.Scalar{Int: int64(*coordinate)} }
	case ir.KindResult:
		return func() ir.Scalar { return f.result }
	case ir.KindLoad:
		source, shape := f.value(e.Source()), f.sizes(e.Source().Shape)
		return func() ir.Scalar {
			index := 0
			for axis, coordinate := range args {
				index = index*shape[axis] + int(coordinate().Int)
			}
			return ir.ScalarAt(source, index)
		}
	case ir.KindApply:
		fn, a, b := e.Func(), args[0], args[len(args)-1]
		return func() ir.Scalar { return fn.Eval(argType, a(), b()) }
	case ir.KindCast:
		target := e.Target()
		return func() ir.Scalar { return args[0]().Convert(argType, target) }
	case ir.KindEncode:
		return func() ir.Scalar { return args[0]().Encode(e.Target()) }
	case ir.KindDecode:
		return func() ir.Scalar { return args[0]().Decode(e.Target()) }
	case ir.KindSelect:
		return func() ir.Scalar { return args[2-args[0]().Int]() }
	}
	return func() ir.Scalar {
		status.Throw(status.InvalidArgument, "%s", e.Text())
		return ir.Scalar{}
	}
}
