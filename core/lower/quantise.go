package lower

import (
	"cmp"
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var quantiseOps = operators{
	"ConvInteger":           one(convInteger, convAttributes).takes(4),
	"DequantizeLinear":      one(dequantizeLinear, "axis block_size output_dtype").takes(3),
	"DynamicQuantizeLinear": many(func(n *Node) []ir.Value { return quantiseToFit(n.Input(0)) }).gives(3),
	"MatMulInteger":         one(matMulInteger).takes(4),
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
	if x.Type == tensor.Int32 && t.Compute() == tensor.Float32 {
		x = cmp.Or(n.floatSums(x), x)
	}
	y := dequantise(x, scale, zero, t)
	if isWeightMatrix(x, n.Input(1), n.Optional(2)) {
		along, block := 1, n.Int("block_size", 0)
		switch {
		case scale.Rank() == 0:
			block = 0
		case block <= 0:
			along = 1 - n.Axis(2, 1)
		default:
			along = n.Axis(2, 1)
		}
		y = asCodes(x, scale, zero, along, cmp.Or(max(block, 0), x.Dim(along).Fix()), t)
	}
	n.scope.codes[y] = codes{x, scale, zero}
	return y
}

// isWeightMatrix reports a large matrix of small integers that is fixed, as its parameters are.
func isWeightMatrix(x ir.Value, parameters ...ir.Value) bool {
	const fewestWeights = 1 << 10
	varies := func(v ir.Value) bool { return v.Exists() && !v.IsFixed() }
	return x.IsFixed() && !slices.ContainsFunc(parameters, varies) &&
		x.Rank() == 2 && x.Type.IsInteger() && x.Type.Bits() <= 8 && x.Shape.Count().AtLeast(fewestWeights)
}

// asCodes gives such a matrix the form that products and gathers read without expanding it. A row of that form goes along
// an axis, in blocks that share their scales.
func asCodes(x, scale, zero ir.Value, along, block int, t tensor.DType) ir.Value {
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
	// One reduction finds both bounds: the lower is minus the largest of the negatives.
	flat := x.Flat()
	bounds := ir.Reduce(maximising, x.Type, sym.ShapeOf(2), flat.Shape, func(at, i []ir.Expr) ir.Expr {
		return flat.At(i...).Mul(at[0].Mul(2).Sub(1).Cast(x.Type.Compute()))
	})
	bound := func(i int) ir.Expr { return bounds.At(ir.Coord(i)).Max(0) }
	scale := ir.Full(x.Type, sym.Shape{}, ir.Select(bound(0).Add(bound(1)).Equal(0), 1, bound(1).Add(bound(0)).Div(255)))
	zero := quantise(ir.Full(x.Type, sym.Shape{}, bound(0).Div(scale.At())), ir.Full(tensor.Uint8, sym.Shape{}, 0))
	return []ir.Value{quantise(x.Div(scale), zero), scale, zero}
}

// perRow returns a parameter so that it broadcasts over a matrix's rows.
func perRow(parameter ir.Value) ir.Value {
	if parameter.Exists() && parameter.Rank() == 1 && !parameter.Dim(0).Equal(1) {
		return parameter.Unsqueeze(1)
	}
	return parameter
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
