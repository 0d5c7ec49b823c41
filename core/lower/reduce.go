package lower

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var reduceOps = operators{
	"ArgMax":          argReduction(ir.Max),
	"ArgMin":          argReduction(ir.Min),
	"CumProd":         cumulative(ir.Mul),
	"CumSum":          cumulative(ir.Add),
	"LogCumSumExp":    one(logCumSumExp, "axis"),
	"ReduceL1":        reduction(func(x ir.Value, axes ...int) ir.Value { return sum(x.Apply(ir.Abs), axes...) }),
	"ReduceL2":        reduction(byType(func(x ir.Value, axes ...int) ir.Value { return sumOfSquares(x, axes...).Apply(ir.Sqrt) }, integerL2)),
	"ReduceLogSum":    reduction(logSum),
	"ReduceLogSumExp": reduction(byType(logSumExp, integerLogSumExp)),
	"ReduceMax":       reduction(combining(ir.Max)),
	"ReduceMean":      reduction(byType(ir.Value.Mean, integerMean)),
	"ReduceMin":       reduction(combining(ir.Min)),
	"ReduceProd":      reduction(combining(ir.Mul)),
	"ReduceSum":       reduction(sum),
	"ReduceSumSquare": reduction(sumOfSquares),
}

var (
	summing      = ir.ReduceOp{Combine: ir.Add}
	maximising   = ir.ReduceOp{Combine: ir.Max}
	firstLargest = ir.ReduceOp{Combine: ir.Max, Position: ir.First}
)

// A reducer leaves the axes in the shape, with size 1.
type reducer func(x ir.Value, axes ...int) ir.Value

func combining(f *ir.Func) reducer {
	return func(x ir.Value, axes ...int) ir.Value { return x.Reduce(f, axes...) }
}

func sum(x ir.Value, axes ...int) ir.Value { return x.Reduce(ir.Add, axes...) }

func sumOfSquares(x ir.Value, axes ...int) ir.Value { return sum(x.Mul(x), axes...) }

func logSum(x ir.Value, axes ...int) ir.Value {
	if x.Type.IsFloat() {
		return sum(x, axes...).Apply(ir.Log)
	}
	high, low := sumHalves(widest(x), axes...)
	high, low = high.Add(low.Apply(ir.ShiftRight, halfBits)), low.Apply(ir.And, lowHalf)
	return high.Cast(tensor.Float32).Mul(1 << halfBits).Add(low.Cast(tensor.Float32)).Apply(ir.Log).Cast(x.Type)
}

// logSumExp takes the largest term outside the sum, so that it can't overflow, or round the smaller terms away.
func logSumExp(x ir.Value, axes ...int) ir.Value {
	top := x.Reduce(ir.Max, axes...)
	tied := x.Apply(ir.Equal, top)
	others := sum(tied.Where(0, x.Sub(top).Apply(ir.Exp)), axes...)
	ties := sum(tied.Cast(ir.Coordinate), axes...).Sub(1).Apply(ir.Max, 0)
	return top.Add(others.Add(ties.Cast(x.Type.Compute())).Apply(ir.Log1p))
}

// logarithm recognises logSumExp where an exporter has written it out.
func logarithm(n *Node) ir.Value {
	x := n.Input(0)
	total := x.Base()
	powers := total.Body.Source()
	if total.Op != summing || !powers.Exists() || !powers.IsMap() || powers.Body.Func() != ir.Exp {
		return x.Apply(ir.Log)
	}
	// The body's axes are those of the result, and then those that are summed.
	exponents := ir.Map(x.Type, sym.ShapeOf(total.Shape, total.Over), func([]ir.Expr) ir.Expr {
		return powers.Body.Args()[0].At(total.Body.Args()...)
	})
	return logSumExp(exponents, ir.Range(total.Rank(), exponents.Rank())...).Reshape(x.Shape)
}

func reduction(reduce reducer) operator {
	return one(func(n *Node) ir.Value { return n.reduce(n.Input(0), reduce) }, "axes keepdims noop_with_empty_axes").takes(2)
}

func (n *Node) reduce(x ir.Value, reduce reducer) ir.Value {
	axes := slices.Compact(slices.Sorted(slices.Values(n.Axes(1, x.Rank()))))
	if !n.Flag("noop_with_empty_axes", false) {
		axes = orAll(axes, x.Rank())
	}
	return n.keepDims(reduce(x, axes...), axes...)
}

func argReduction(combine *ir.Func) operator {
	return one(func(n *Node) ir.Value {
		x, position := n.Input(0), ir.First
		if n.Flag("select_last_index", false) {
			position = ir.Last
		}
		axis := n.Axis(x.Rank(), 0)
		if x.Dim(axis).Equal(0) && !x.Shape.With(axis, 1).Count().Equal(0) {
			invalid("axis %d of %v is empty, so it has no largest or smallest element", axis, x.Shape)
		}
		return n.keepDims(positionOf(x, combine, position, axis), axis)
	}, "axis keepdims select_last_index")
}

func (n *Node) keepDims(reduced ir.Value, axes ...int) ir.Value {
	if n.Flag("keepdims", true) {
		return reduced
	}
	return dropAxes(reduced, axes...)
}

func cumulative(f *ir.Func) operator {
	return one(func(n *Node) ir.Value {
		x := n.Input(0)
		axis, with := checkAxis(n.Size(1).Fix(), x.Rank()), x.Accumulator(f)
		orient := func(v ir.Value) ir.Value {
			if n.Flag("reverse", false) {
				return v.Flip(axis)
			}
			return v
		}
		x = orient(x)
		if n.Flag("exclusive", false) {
			x = padWith(x, axis, sym.Const(1), sym.Const(-1), with.Identity)
		}
		return orient(x.Prefix(axis, with))
	}, "exclusive reverse").takes(2)
}

func logCumSumExp(n *Node) ir.Value {
	x := n.Input(0)
	logAddExp := func(a, b ir.Expr) ir.Expr {
		gap := ir.Select(a.Equal(b), 0, a.Sub(b).Abs()) // Equal infinities have no difference.
		return a.Max(b).Add(gap.Neg().Apply(ir.Exp).Apply(ir.Log1p))
	}
	return x.Prefix(n.Axis(x.Rank(), 0), ir.Accumulator{Combine: logAddExp, Identity: ir.Literal(x.Type, negativeInfinity)})
}
