package passes

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A group with fewer outputs than this would leave a product's tiles empty.
const fewestProductOutputs = 8

// convolve computes a Conv from x with its channels last, and gives the result so too.
func convolve(v, x ir.Value) ir.Value {
	op, w := v.Op.(ir.ConvOp), v.Operands[ir.ConvW]
	shape := permuted(v.Shape, toChannelsLast(v.Rank()))
	if op.Groups > 1 && w.Dim(0).Is(op.Groups) && w.Dim(1).Is(1) && x.Rank() <= 4 {
		return convolveDepthwise(op, x, w, shape)
	}
	if op.Groups > 1 && w.Dim(0).Div(op.Groups).AtMost(fewestProductOutputs-1) {
		return convolveDirectly(op, x, w, shape)
	}
	return convolveAsProduct(op, x, w.Transpose(toChannelsLast(w.Rank())...), shape)
}

// convolveAsProduct multiplies patches by filters. The patches are a Map that the product computes as it loads.
func convolveAsProduct(op ir.ConvOp, x, filters ir.Value, shape sym.Shape) ir.Value {
	last := x.Rank() - 1
	if op.Groups == 1 && !isOnePixel(x) {
		perLoad := 128 / x.Type.Bits()
		x, filters = padChannels(x, perLoad), padChannels(filters, perLoad)
	}
	x, channels := stored(x), filters.Dim(last)
	patches := ir.Map(x.Type, sym.ShapeOf(op.Groups, shape[:last], filters.Shape[1:].Count()), func(at []ir.Expr) ir.Expr {
		tap := ir.Unflatten(at[last+1], filters.Shape[1:])
		return tapped(op, x, shape, filters.Shape[1:last], at[1:], tap, at[0].Mul(channels).Add(tap[last-1]))
	})
	outputs := filters.Dim(0).Div(op.Groups)
	if op.Groups == 1 {
		return multiply(op, patches.Reshape(patches.Shape[1:]), filters.Reshape(outputs, patches.Dim(-1)))
	}
	byGroup := multiply(op, patches.Reshape(op.Groups, shape[:last].Count(), patches.Dim(-1)), filters.Reshape(op.Groups, outputs, patches.Dim(-1)))
	return byGroup.Swap(0, 1).Reshape(shape)
}

func multiply(op ir.ConvOp, patches, filters ir.Value) ir.Value {
	return ir.MatMul(patches, filters).With(func(n *ir.Node) {
		product := n.Op.(ir.MatMulOp)
		product.Whole = op.Whole
		n.Op, n.Type = product, sumType(op, n.Type)
	})
}

// sumType keeps the sums of whole numbers from being rounded to their operands' float16 where they are constant.
func sumType(op ir.ConvOp, operands tensor.DType) tensor.DType {
	if op.Whole {
		return tensor.Float32
	}
	return operands
}

// isOnePixel reports the input of a squeeze-and-excite block, whose product is too small to pay for a launch that pads it.
func isOnePixel(x ir.Value) bool { return x.Shape[1 : x.Rank()-1].Count().Is(1) }

// convolveDepthwise takes a sequence as an image of one row.
func convolveDepthwise(op ir.ConvOp, x, w ir.Value, shape sym.Shape) ir.Value {
	axes, output := [2]ir.Sliding{op.Axes[0], op.Axes[1]}, shape[1:x.Rank()-1]
	if x.Rank() == 3 {
		axes, output = [2]ir.Sliding{{Stride: 1, Dilation: 1}, op.Axes[0]}, sym.ShapeOf(1, output)
		x, w = x.Unsqueeze(1), w.Unsqueeze(2)
	}
	sums := ir.Depthwise(axes, stored(x), w.Pick(1, 0).Transpose(1, 2, 0), output)
	return sums.With(func(n *ir.Node) { n.Type = sumType(op, n.Type) }).Reshape(shape)
}

// convolveDirectly serves groups of few channels. Neighbouring outputs read neighbouring weights.
func convolveDirectly(op ir.ConvOp, x, w ir.Value, shape sym.Shape) ir.Value {
	last := x.Rank() - 1
	x, filters := stored(x), w.Transpose(append(ir.Range(2, last+1), 1, 0)...)
	return ir.Reduce(ir.ReduceOp{Combine: ir.Add}, sumType(op, x.Type), shape, filters.Shape[:last], func(at, tap []ir.Expr) ir.Expr {
		channel := at[last].Div(w.Dim(0).Div(op.Groups)).Mul(w.Dim(1)).Add(tap[last-1])
		return tapped(op, x, shape, w.Shape[2:], at, tap, channel).Mul(filters.At(slices.Concat(tap, at[last:])...))
	})
}

// tapped returns the element of x that a tap reads for the output at, or the padding's 0.
func tapped(op ir.ConvOp, x ir.Value, output, kernel sym.Shape, at, tap []ir.Expr, channel ir.Expr) ir.Expr {
	from, inside := []ir.Expr{at[0]}, ir.Literal(ir.Truth, true)
	for i, axis := range op.Axes[:len(kernel)] {
		from = append(from, axis.Input(at[1+i], tap[i]))
		reach := output[1+i].Sub(1).Mul(axis.Stride).Add(kernel[i].Sub(1).Mul(axis.Dilation))
		if !axis.Pad.Is(0) || reach.AtLeast(x.Dim(1+i)) {
			inside = inside.And(from[1+i].Within(x.Dim(1 + i)))
		}
	}
	return ir.Select(inside, x.At(append(from, channel)...), 0)
}

// padChannels adds zeros, so that a pixel is a whole number of vector loads.
func padChannels(x ir.Value, multiple int) ir.Value {
	last := x.Rank() - 1
	missing := (multiple - x.Dim(last).Fix()%multiple) % multiple
	if missing == 0 {
		return x
	}
	return ir.Concat(last, x, ir.Full(x.Type, x.Shape.With(last, missing), 0))
}

// stored keeps whatever computes x out of a kernel that reads each element many times.
func stored(x ir.Value) ir.Value {
	return x.Each(func(e ir.Expr) ir.Expr { return e }).WithOp(ir.MapOp{Stored: true})
}

func hasFastConv(v ir.Value) bool {
	_, isConv := v.Op.(ir.ConvOp)
	return isConv && v.Rank() > 2 && v.Type.Compute() == tensor.Float32 &&
		!slices.ContainsFunc(slices.Concat(v.Shape, v.Operands[ir.ConvX].Shape, v.Operands[ir.ConvW].Shape), func(size sym.Dim) bool { return size.Is(0) })
}
