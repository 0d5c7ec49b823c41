package lower

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var poolOps = operators{
	"AveragePool":       one(averagePool, averageAttributes),
	"GlobalAveragePool": one(globalAveragePool),
	"GlobalLpPool":      one(globalLpPool, "p"),
	"GlobalMaxPool":     one(func(n *Node) ir.Value { return n.Input(0).Reduce(ir.Max, n.spatialAxes()...) }),
	"LpPool":            one(lpPool, windowAttributes, "ceil_mode p"),
	"MaxPool":           many(maxPool, windowAttributes, "ceil_mode storage_order=0|1").gives(2),
	"MaxUnpool":         one(maxUnpool, "kernel_shape pads strides").takes(3),

	"com.microsoft.NhwcMaxPool": one(nhwcMaxPool, windowAttributes, "ceil_mode"),
}

const averageAttributes = windowAttributes + " ceil_mode count_include_pad"

func (n *Node) spatialAxes() []int { return ir.Range(2, n.RankedFrom(0, 2).Rank()) }

func globalAveragePool(n *Node) ir.Value { return n.Input(0).Mean(n.spatialAxes()...) }

func globalLpPool(n *Node) ir.Value {
	return lpNorm(n.Input(0), n.Positive("p", 2), func(powers ir.Value) ir.Value { return sum(powers, n.spatialAxes()...) })
}

func lpNorm(x ir.Value, p int, total func(ir.Value) ir.Value) ir.Value {
	switch p {
	case 1:
		return total(x.Apply(ir.Abs))
	case 2:
		return total(x.Mul(x)).Apply(ir.Sqrt)
	}
	return total(x.Apply(ir.Abs).Apply(ir.Pow, p)).Apply(ir.Pow, 1/float64(p))
}

// pool combines each window of x into a value of type t, leaving the padding out.
func (n *Node) pool(x ir.Value, op ir.ReduceOp, t tensor.DType) (ir.Value, window) {
	w, output := n.slide(n.RankedFrom(0, 3).Shape[2:], sym.ShapeOf(n.Ints("kernel_shape")), true)
	return ir.Reduce(op, t, sym.ShapeOf(x.Shape[:2], output), w.kernel, func(at, tap []ir.Expr) ir.Expr {
		from, inside := w.reads(x, at, tap)
		return ir.Select(inside, x.At(from...), op.Identity(x.Type))
	}), w
}

func lpPool(n *Node) ir.Value {
	return lpNorm(n.Input(0), n.Positive("p", 2), func(powers ir.Value) ir.Value {
		sums, _ := n.pool(powers, summing, powers.Type)
		return sums
	})
}

func averagePool(n *Node) ir.Value {
	x := n.Input(0)
	sums, w := n.pool(x, summing, x.Type)
	return ir.Map(x.Type, sums.Shape, func(at []ir.Expr) ir.Expr {
		count := ir.Coord(1)
		for i, axis := range w.axes {
			low, high := sym.Const(0), x.Dim(2+i)
			if n.Flag("count_include_pad", false) { // What ceil_mode adds beyond the padding never counts.
				low, high = low.Sub(axis.Pad), high.Add(w.after[i])
			}
			first, end := w.tapsWithin(i, at[2+i], low, high)
			count = count.Mul(end.Sub(first))
		}
		return sums.At(at...).Div(count.Max(1).Cast(x.Type.Compute()))
	})
}

func maxPool(n *Node) []ir.Value {
	x := n.Input(0)
	y, w := n.pool(x, maximising, x.Type)
	if !n.Wants(1) {
		return []ir.Value{y}
	}
	taps, _ := n.pool(x, firstLargest, ir.Coordinate)
	return []ir.Value{y, ir.Map(tensor.Int64, y.Shape, func(at []ir.Expr) ir.Expr {
		tap := ir.Unflatten(taps.At(at...), w.kernel)
		for i := range tap { // The padding ties with a window of lowest values.
			first, _ := w.tapsWithin(i, at[2+i], sym.Const(0), x.Dim(2+i))
			tap[i] = tap[i].Max(first)
		}
		from, _ := w.reads(x, at, tap)
		shape := slices.Clone(x.Shape)
		if n.Flag("storage_order", false) {
			slices.Reverse(from[2:])
			slices.Reverse(shape[2:])
		}
		return ir.Flatten(from, shape).Cast(tensor.Int64)
	})}
}

func nhwcMaxPool(n *Node) ir.Value {
	last := n.RankedFrom(0, 3).Rank() - 1
	return maxPool(n.With(n.Input(0).Move(last, 1)))[0].Move(1, last)
}

func maxUnpool(n *Node) ir.Value {
	x := n.RankedFrom(0, 3)
	w, shape := n.window(checkLength("kernel_shape", sym.ShapeOf(n.Ints("kernel_shape")), x.Rank()-2)), slices.Clone(x.Shape)
	for i, axis := range w.axes {
		shape[2+i] = shape[2+i].Sub(1).Mul(axis.Stride).Add(w.span(i)).Sub(axis.Pad).Sub(w.after[i])
	}
	if n.Has(2) {
		shape = checkLength("output_shape", n.Dims(2), x.Rank())
	}
	places := ir.Zip(ir.Coordinate, func(index ...ir.Expr) ir.Expr {
		return n.bounded(index[0], shape.Count(), func(i ir.Expr) ir.Expr { return i })
	}, n.Shaped(1, x.Shape))
	return n.scatter(ir.Full(x.Type, checkShape(shape), 0), len(shape), places, x)
}
