package lower

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A product of quantised operands, whose zero points may be absent, sums in type t. int32 is exact. float32 has the
// fast kernels: it is exact up to largestWholeFloat, and rounds beyond that.
type product func(n *Node, t tensor.DType, a, b, zeroA, zeroB ir.Value) ir.Value

const largestWholeFloat = 1 << 24

func matMulInteger(n *Node) ir.Value {
	terms := n.RankedFrom(0, 1).Dim(-1)
	if n.scope.tracer.Target().ByteProducts && terms.MultipleOf(4) {
		return n.integerProduct(quantisedMatMul, 0)
	}
	return n.integerProduct(quantisedMatMul, digitBits(terms))
}

func convInteger(n *Node) ir.Value {
	return n.integerProduct(quantisedConv, digitBits(n.RankedFrom(1, 1).Shape[1:].Count()))
}

// integerProduct gives exact sums from float products that take so many bits of the first operand each, or with 0 bits
// from one in int32.
func (n *Node) integerProduct(multiply product, bits int) ir.Value {
	a, b, zeroA, zeroB := n.Input(0), n.Input(1), n.Optional(2), n.Optional(3)
	floats, exact := multiply(n, tensor.Float32, a, b, zeroA, zeroB), ir.Full(tensor.Int32, sym.Shape{}, 0)
	switch {
	case bits == 0 || !fitsHalves(tensor.Float32, a, b):
		exact = multiply(n, tensor.Int32, a, b, zeroA, zeroB)
	case bits == 8:
		exact = addDigit(exact, floats, 0)
	default:
		for shift := 0; shift < 8; shift += bits {
			digit := digitOf(centred(a, perRow(zeroA), tensor.Int32), shift, bits)
			exact = addDigit(exact, multiply(n, tensor.Float32, digit, b, ir.Value{}, zeroB), shift)
		}
	}
	n.scope.asFloats[exact.Base()] = floats
	if n.scope.tracer.Profiling() {
		ir.SetOrigin([]ir.Value{floats}, originOf(n.source))
	}
	return exact
}

// digitBits returns how many bits of one operand can be multiplied at a time for float sums to be exact, or else 0.
func digitBits(terms sym.Dim) int {
	for _, bits := range []int{8, 4, 2, 1} {
		if terms.AtMost(largestWholeFloat / (255 << bits)) {
			return bits
		}
	}
	return 0
}

// digitOf returns some bits of numbers from -255 to 255. The highest digit has the sign.
func digitOf(x ir.Value, shift, bits int) ir.Value {
	return ir.Zip(tensor.Int8, func(e ...ir.Expr) ir.Expr {
		shifted := e[0].Add(256).Apply(ir.ShiftRight, shift)
		if shift+bits < 8 {
			return shifted.And(1<<bits - 1)
		}
		return shifted.Sub(256 >> shift)
	}, x)
}

// addDigit rounds the sums, since matrix units needn't add as IEEE 754 does.
func addDigit(total, sums ir.Value, shift int) ir.Value {
	return ir.Zip(tensor.Int32, func(e ...ir.Expr) ir.Expr { return e[0].Add(e[1].Apply(ir.Round).Cast(tensor.Int32).Mul(1 << shift)) }, total, sums)
}

// floatSums returns x by way of a product that sums floats, if x is an integer product with perhaps a bias added.
func (n *Node) floatSums(x ir.Value) ir.Value {
	const mostSteps = 4
	var find func(x ir.Value, steps int) ir.Value
	find = func(x ir.Value, steps int) ir.Value {
		base := x.Base()
		if sums := n.scope.asFloats[base]; sums.Exists() {
			return sums.Reshape(x.Shape)
		}
		if steps == 0 || !base.IsMap() || base.Type != tensor.Int32 || base.Body.Func() != ir.Add {
			return ir.Value{}
		}
		for i, term := range base.Body.Args() {
			if term.Kind() != ir.KindLoad {
				continue
			}
			if sums := find(term.Source(), steps-1); sums.Exists() {
				return ir.Map(tensor.Float32, base.Shape, func([]ir.Expr) ir.Expr {
					return sums.At(term.Args()...).Add(base.Body.Args()[1-i].Cast(tensor.Float32))
				}).Reshape(x.Shape)
			}
		}
		return ir.Value{}
	}
	return find(x, mostSteps)
}

// fitsHalves reports whether the sums are floats, and float16 holds the operands' differences from their zero points.
func fitsHalves(t tensor.DType, operands ...ir.Value) bool {
	return t == tensor.Float32 && !slices.ContainsFunc(operands, func(v ir.Value) bool { return !v.Type.IsInteger() || v.Type.Bits() > 8 })
}

// wholeHalves is centred for such an operand. By way of int16, constants are converted once.
func wholeHalves(x, zero ir.Value) ir.Value {
	if x.IsFixed() {
		return centred(x, zero, tensor.Int16).Cast(tensor.Float16)
	}
	return centred(x, zero, tensor.Float32).With(func(n *ir.Node) { n.Type = tensor.Float16 })
}

// summedInFloats marks a product of wholeHalves, and gives it the type of its sums.
func summedInFloats(v ir.Value) ir.Value {
	return v.Base().With(func(n *ir.Node) {
		n.Type = tensor.Float32
		switch op := n.Op.(type) {
		case ir.MatMulOp:
			op.Whole = true
			n.Op = op
		case ir.ConvOp:
			op.Whole = true
			n.Op = op
		}
	}).Reshape(v.Shape)
}

func quantisedMatMul(_ *Node, t tensor.DType, a, b, zeroA, zeroB ir.Value) ir.Value {
	if !fitsHalves(t, a, b) {
		// Transposing before widening lets constant weights be stored by rows, and still as bytes.
		transposed := func(v ir.Value) ir.Value {
			if !v.Exists() || b.Rank() < 2 || v.Rank() < 2 {
				return v
			}
			return v.Swap(v.Rank()-2, v.Rank()-1)
		}
		return matMul(centred(a, perRow(zeroA), t), transposed(centred(transposed(b), perRow(transposed(zeroB)), t)))
	}
	if zeroB.Exists() && zeroB.Shape.Count().Equal(1) {
		zeroB = zeroB.Reshape()
	}
	weights := wholeHalves(b, zeroB)
	if isWeightMatrix(b, zeroB) && (!zeroB.Exists() || zeroB.Rank() <= 1) {
		weights = asCodes(b, ir.Full(tensor.Float16, sym.Shape{}, 1), zeroB, 0, b.Dim(0).Fix(), tensor.Float16)
	}
	rows := wholeHalves(a, perRow(zeroA))
	if !a.IsFixed() { // A product would otherwise quantise them again for each tile of its columns.
		rows = rows.WithOp(ir.MapOp{Stored: true})
	}
	return summedInFloats(matMul(rows, weights))
}

func quantisedConv(n *Node, t tensor.DType, x, weights, zeroX, zeroW ir.Value) ir.Value {
	if zeroW.Exists() {
		zeroW = along(zeroW, 0, max(weights.Rank(), 1))
	}
	if !fitsHalves(t, x, weights) {
		return conv(n.With(centred(x, zeroX, t), centred(weights, zeroW, t)))
	}
	return summedInFloats(conv(n.With(wholeHalves(x, zeroX), wholeHalves(weights, zeroW))))
}

// codes are what a DequantizeLinear was given. The scale and the zero point, which may be absent, broadcast over x.
type codes struct{ x, scale, zero ir.Value }

// codesOf returns those of input i, if it was dequantised as a whole, or else by one axis if that isn't negative.
func (n *Node) codesOf(i, axis int) (c codes, ok bool) {
	c = n.scope.codes[n.Input(i)]
	if !c.x.Exists() || n.Input(i).Type != tensor.Float32 || !fitsHalves(tensor.Float32, c.x) {
		return c, false
	}
	fits := func(v ir.Value) bool {
		return !v.Exists() || v.Rank() == 0 || axis >= 0 && v.Rank() == c.x.Rank()-axis && v.Shape[1:].Count().Is(1)
	}
	return c, fits(c.scale) && fits(c.zero)
}

// matMulOfCodes multiplies a QDQ graph's operands as integers, and scales the sums. It is absent for other operands.
func (n *Node) matMulOfCodes(transposed bool) ir.Value {
	columns := 1
	if transposed {
		columns = 0
	}
	a, whole := n.codesOf(0, -1)
	b, byColumn := n.codesOf(1, columns)
	if !whole || !byColumn || b.x.Rank() != 2 || a.x.Rank() < 2 {
		return ir.Value{}
	}
	if b.zero.Exists() {
		b.zero = b.zero.Flat()
	}
	return quantisedMatMul(n, tensor.Float32, a.x, b.x.Swap(1, columns), a.zero, b.zero).Mul(a.scale.Widen().Mul(b.scale.Flat().Widen()))
}

// convOfCodes does the same for a Conv, apart from its bias.
func (n *Node) convOfCodes() ir.Value {
	x, whole := n.codesOf(0, -1)
	weights, byFilter := n.codesOf(1, 0)
	if !whole || !byFilter {
		return ir.Value{}
	}
	sums := quantisedConv(n, tensor.Float32, x.x, weights.x, x.zero, weights.zero)
	return sums.Mul(along(x.scale.Widen().Mul(weights.scale.Widen()), 1, sums.Rank()))
}
