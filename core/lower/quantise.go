package lower

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var quantiseOps = operators{
	"ConvInteger":           integerProduct(quantisedConv, convAttributes),
	"DequantizeLinear":      one(dequantizeLinear, "axis block_size output_dtype").takes(3),
	"DynamicQuantizeLinear": many(func(n *Node) []ir.Value { return quantiseToFit(n.Input(0)) }).gives(3),
	"MatMulInteger":         integerProduct(quantisedMatMul),
	"QuantizeLinear":        one(quantizeLinear, "axis block_size output_dtype precision saturate").takes(3),

	"com.microsoft.DequantizeLinear":      one(dequantizeLinear, "axis").takes(3),
	"com.microsoft.DynamicQuantizeMatMul": one(dynamicQuantizeMatMul).takes(5),
	"com.microsoft.MatMulIntegerToFloat":  one(matMulIntegerToFloat).takes(7),
	"com.microsoft.QuantizeLinear":        one(quantizeLinear, "axis").takes(3),
}

// spread returns input i, a scale or zero point, so that it broadcasts over input 0: as a whole, by axis or by block.
func (n *Node) spread(i int) ir.Value {
	x, parameter := n.Input(0), n.Optional(i)
	switch {
	case !parameter.Exists():
		return parameter
	case parameter.Shape.Count().Equal(1):
		return parameter.Reshape()
	}
	axis, block := n.Axis(x.Rank(), 1), n.Int("block_size", 0)
	if block <= 0 {
		return along(n.Shaped(i, x.Dim(axis)), axis, x.Rank())
	}
	blocks := n.Shaped(i, x.Shape.With(axis, x.Dim(axis).CeilDiv(block)))
	return ir.Map(blocks.Type, x.Shape, func(at []ir.Expr) ir.Expr { return blocks.At(ir.With(at, axis, at[axis].Div(block))...) })
}

// centred returns x minus its zero point, which may be absent, as type t.
func centred(x, zero ir.Value, t tensor.DType) ir.Value {
	if !zero.Exists() {
		return x.Cast(t)
	}
	return ir.Zip(t, func(e ...ir.Expr) ir.Expr { return e[0].Cast(t).Sub(e[1].Cast(t)) }, x, zero)
}

// dequantise is one Map of the quantised tensor, so that no pass stores a widened copy of it.
func dequantise(x, scale, zero ir.Value, t tensor.DType) ir.Value {
	if !zero.Exists() {
		zero = x.Like(0)
	}
	return ir.Zip(t, func(e ...ir.Expr) ir.Expr {
		wide := ir.Literal(t, 0)
		return wide.Like(e[0]).Sub(wide.Like(e[2])).Mul(wide.Like(e[1]))
	}, x, scale, zero)
}

func dequantizeLinear(n *Node) ir.Value {
	t := n.Input(1).Type
	if t == tensor.Float8E8M0 {
		t = tensor.Float32
	}
	t = n.Type("output_dtype", t)
	x, scale, zero := n.Input(0), n.spread(1), n.spread(2)
	if weights := n.asWeights(scale, zero, t); weights.Exists() {
		return weights
	}
	return dequantise(x, scale, zero, t)
}

// asWeights gives a constant matrix of integers the form that products and gathers read without expanding it. A row of
// that form is the elements that share their scales.
func (n *Node) asWeights(scale, zero ir.Value, t tensor.DType) ir.Value {
	const fewestWeights = 1 << 10
	x, along := n.Input(0), 1
	fixed := !slices.ContainsFunc(n.inputs, func(v ir.Value) bool { return v.Exists() && !v.IsConstant() })
	if !fixed || x.Rank() != 2 || !x.Type.IsInteger() || x.Type.Bits() > 8 || !x.Shape.Count().AtLeast(fewestWeights) {
		return ir.Value{}
	}
	block := n.Int("block_size", 0)
	if scale.Rank() == 0 {
		block = 0
	} else if along = n.Axis(2, 1); block <= 0 {
		along = 1 - along
	}
	if block <= 0 {
		block = x.Dim(along).Fix()
	}
	// As codes, signed numbers count from their lowest.
	shape, bits, lowest := sym.Shape{x.Dim(1 - along), x.Dim(along)}, x.Type.Bits(), 0
	if x.Type.IsSigned() {
		lowest = -1 << (bits - 1)
	}
	element := func(v ir.Value, row, column ir.Expr) ir.Expr {
		return v.AtBroadcast(ir.With([]ir.Expr{row, row}, along, column))
	}
	byBlock := func(t tensor.DType, of func(row, column ir.Expr) ir.Expr) ir.Value {
		return ir.Map(t, shape.With(1, shape[1].CeilDiv(block)), func(at []ir.Expr) ir.Expr { return of(at[0], at[1].Mul(block)) })
	}
	q := ir.Quantised{Format: ir.Format{Bits: bits, Block: block}}
	q.Codes = ir.Pack(shape, bits, func(row, column ir.Expr) ir.Expr { return element(x, row, column).Cast(ir.Coordinate).Sub(lowest) })
	q.Scales = byBlock(scale.Type, func(row, column ir.Expr) ir.Expr { return inlined(element(scale, row, column)) })
	if zero.Exists() || lowest == 0 {
		q.Zeros = byBlock(tensor.Uint8, func(row, column ir.Expr) ir.Expr {
			if !zero.Exists() {
				return ir.Literal(tensor.Uint8, 0)
			}
			return inlined(element(zero, row, column)).Cast(ir.Coordinate).Sub(lowest).Cast(tensor.Uint8)
		})
	}
	return q.Dequantise(t, shape[1]).Move(1, along)
}

// inlined computes a load from a Map.
func inlined(load ir.Expr) ir.Expr {
	if load.Kind() == ir.KindLoad && load.Source().IsMap() {
		return load.Source().Compute(load.Args()...)
	}
	return load
}

// saturate converts a whole number to an integer type, limiting it to the type's range. NaN becomes the lowest.
func saturate(x ir.Expr, t tensor.DType) ir.Expr {
	low, high := ir.Limits(t)
	return ir.Select(x.AtLeast(x.Like(high)), high, ir.Select(x.Greater(x.Like(low)), x.Cast(t), low))
}

// quantise rounds steps and adds a zero point, whose type the result has.
func quantise(steps, zero ir.Value) ir.Value {
	return ir.Zip(zero.Type, func(e ...ir.Expr) ir.Expr {
		return saturate(e[0].Apply(ir.Round).Add(e[0].Like(e[1])), zero.Type)
	}, steps, zero)
}

func quantizeLinear(n *Node) ir.Value {
	zero, precision := n.spread(2), n.Type("precision", n.Input(1).Type)
	if !zero.Exists() {
		zero = ir.Full(n.Type("output_dtype", tensor.Uint8), sym.Shape{}, 0)
	}
	if !precision.IsFloat() || precision == tensor.Float8E8M0 {
		precision = tensor.Float32
	}
	steps := ir.Zip(precision, func(e ...ir.Expr) ir.Expr {
		return e[0].Cast(precision).Div(e[1].Cast(precision)).Cast(precision)
	}, n.Input(0), n.spread(1))
	if !zero.Type.IsFloat() {
		return quantise(steps, zero)
	}
	return ir.Zip(zero.Type, func(e ...ir.Expr) ir.Expr { return n.convert(e[0].Add(e[0].Like(e[1])), zero.Type) }, steps, zero)
}

// quantiseToFit returns x as uint8, with the scale and zero point that just cover it and 0.
func quantiseToFit(x ir.Value) []ir.Value {
	bound := func(f *ir.Func) ir.Value { return x.Flat().Reduce(f, 0).Reshape().Apply(f, 0) }
	low := bound(ir.Min)
	scale := zip(low, bound(ir.Max), func(low, high ir.Expr) ir.Expr { return ir.Select(low.Equal(high), 1, high.Sub(low).Div(255)) })
	zero := quantise(low.Apply(ir.Neg).Div(scale), ir.Full(tensor.Uint8, sym.Shape{}, 0))
	return []ir.Value{quantise(x.Div(scale), zero), scale, zero}
}

// perRow returns a parameter so that it broadcasts over a matrix's rows.
func perRow(parameter ir.Value) ir.Value {
	if parameter.Exists() && parameter.Rank() == 1 && !parameter.Dim(0).Equal(1) {
		return parameter.Unsqueeze(1)
	}
	return parameter
}

// A product of quantised operands, whose zero points may be absent, sums in type t. int32 is exact. float32 has the
// fast kernels, and serves where the sums become floats anyway: it is exact up to 2^24, and rounds beyond that.
type product func(n *Node, t tensor.DType, a, b, zeroA, zeroB ir.Value) ir.Value

func integerProduct(multiply product, attributes ...string) operator {
	return one(func(n *Node) ir.Value {
		sums := func(t tensor.DType) ir.Value {
			return multiply(n, t, n.Input(0), n.Input(1), n.Optional(2), n.Optional(3))
		}
		exact := sums(tensor.Int32)
		n.scope.asFloats[exact] = sums(tensor.Float32)
		return exact
	}, attributes...).takes(4)
}

func quantisedMatMul(_ *Node, t tensor.DType, a, b, zeroA, zeroB ir.Value) ir.Value {
	// Transposing before widening lets constant weights be stored by rows, and still as bytes.
	transposed := func(v ir.Value) ir.Value {
		if !v.Exists() || b.Rank() < 2 || v.Rank() < 2 {
			return v
		}
		return v.Swap(v.Rank()-2, v.Rank()-1)
	}
	return matMul(centred(a, perRow(zeroA), t), transposed(centred(transposed(b), perRow(transposed(zeroB)), t)))
}

func quantisedConv(n *Node, t tensor.DType, x, weights, zeroX, zeroW ir.Value) ir.Value {
	if zeroW.Exists() {
		zeroW = along(zeroW, 0, max(weights.Rank(), 1))
	}
	return conv(n.With(centred(x, zeroX, t), centred(weights, zeroW, t)))
}

// matMulIntegerToFloat stands for a Cast and a Mul, so both scales broadcast over the result.
func matMulIntegerToFloat(n *Node) ir.Value {
	sums := quantisedMatMul(n, tensor.Float32, n.Input(0), n.Input(1), n.Optional(4), n.Optional(5))
	return n.Plus(dequantise(sums, n.Input(2).Mul(n.Input(3)), ir.Value{}, n.Input(2).Type), 6)
}

func dynamicQuantizeMatMul(n *Node) ir.Value {
	a := quantiseToFit(n.Input(0))
	return matMulIntegerToFloat(n.With(a[0], n.Input(1), a[1], n.Input(2), a[2], n.Optional(3), n.Optional(4)))
}
