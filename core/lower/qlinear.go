package lower

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var qlinearOps = operators{
	"QLinearConv":   one(qlinearConv, convAttributes).takes(9),
	"QLinearMatMul": one(qlinearMatMul).takes(8),

	"com.microsoft.QEmbedLayerNormalization": many(quantisedEmbedLayerNorm, "epsilon").takes(18).gives(2),
	"com.microsoft.QGemm":                    one(qGemm, "alpha transA transB").takes(9),
	"com.microsoft.QLinearAdd":               qlinear(2, func(n *Node) ir.Value { return n.Input(0).Add(n.Input(1)) }),
	"com.microsoft.QLinearAveragePool":       qlinear(1, channelsFirst(qlinearAveragePool), averageAttributes, "channels_last"),
	"com.microsoft.QLinearConcat":            one(qlinearConcat, "axis").takes(unbounded),
	"com.microsoft.QLinearConv":              one(channelsFirst(qlinearConv), convAttributes, "channels_last").takes(9),
	"com.microsoft.QLinearGlobalAveragePool": qlinear(1, channelsFirst(globalAveragePool), "channels_last"),
	"com.microsoft.QLinearLeakyRelu":         qlinear(1, func(n *Node) ir.Value { return activationOp("LeakyRelu").lower(n)[0] }, "alpha"),
	"com.microsoft.QLinearMul":               qlinear(2, func(n *Node) ir.Value { return n.Input(0).Mul(n.Input(1)) }),
	"com.microsoft.QLinearSigmoid":           qlinear(1, func(n *Node) ir.Value { return n.Input(0).Each(sigmoid) }),
	"com.microsoft.QLinearSoftmax":           qlinear(1, softmaxOfOpset, "axis opset"),
	"com.microsoft.QLinearWhere":             one(qlinearWhere).takes(9),
}

// dequantised returns input i by the scale and optional zero point that follow it.
func (n *Node) dequantised(i int) ir.Value {
	return dequantise(n.Input(i), n.Scalar(i+1), n.Optional(i+2), tensor.Float32)
}

// requantised returns y as type t, by the scale in input i and the optional zero point after it.
func (n *Node) requantised(y ir.Value, i int, t tensor.DType) ir.Value {
	zero := ir.Full(t, sym.Shape{}, 0)
	if n.Has(i + 1) {
		zero = n.Scalar(i + 1)
	}
	return quantise(y.Div(n.Scalar(i).Widen()), zero)
}

// qlinear registers the quantised form of an operator.
func qlinear(operands int, lower func(*Node) ir.Value, attributes ...string) operator {
	return one(func(n *Node) ir.Value {
		inputs := each(ir.Range(0, operands), func(i int) ir.Value { return n.dequantised(3 * i) })
		return n.requantised(lower(n.With(inputs...)), 3*operands, n.Input(0).Type)
	}, attributes...).takes(3*operands + 2)
}

func channelsFirst(lower func(*Node) ir.Value) func(*Node) ir.Value {
	return func(n *Node) ir.Value {
		if !n.Flag("channels_last", false) {
			return lower(n)
		}
		last, inputs := n.RankedFrom(0, 3).Rank()-1, slices.Clone(n.inputs)
		inputs[0] = inputs[0].Move(last, 1)
		return lower(n.With(inputs...)).Move(1, last)
	}
}

// qlinearAveragePool differs from AveragePool where it counts the padding: what ceil_mode adds counts too.
func qlinearAveragePool(n *Node) ir.Value {
	if !n.Flag("count_include_pad", false) {
		return averagePool(n)
	}
	sums, w := n.pool(n.Input(0), summing, tensor.Float32)
	return sums.Div(w.kernel.Count())
}

func softmaxOfOpset(n *Node) ir.Value { return n.byRows(n.Input(0), n.Int("opset"), -1, softmax) }

func qlinearConcat(n *Node) ir.Value {
	var parts []ir.Value
	for i := 2; i < len(n.inputs); i += 3 {
		parts = append(parts, n.dequantised(i))
	}
	return n.requantised(concat(n.With(parts...)), 0, n.Input(2).Type)
}

func qlinearWhere(n *Node) ir.Value {
	return n.requantised(n.Input(0).Where(n.dequantised(1), n.dequantised(4)), 7, n.Input(1).Type)
}

// rescaled returns sums in steps of the scale in input i. The scales are combined first, as ONNX Runtime does.
func (n *Node) rescaled(sums, scale ir.Value, i int) ir.Value {
	return quantise(sums.Mul(scale.Div(n.Input(i).Widen())), n.Input(i+1))
}

func qlinearMatMul(n *Node) ir.Value {
	scale := perRow(n.Input(1)).Widen().Mul(n.Input(4))
	sums := quantisedMatMul(n, tensor.Float32, n.Input(0), n.Input(3), n.Input(2), n.Input(5))
	if n.Input(7).Type.IsFloat() {
		return quantizeLinear(n.With(sums.Mul(scale), n.Input(6).Widen(), n.Input(7)))
	}
	return n.rescaled(sums, scale, 6)
}

// floatBias returns the node with input i, if it is given, as its one input and as float32.
func (n *Node) floatBias(i int) *Node {
	if n.Has(i) {
		return n.With(n.Input(i).Cast(tensor.Float32))
	}
	return n.With()
}

func qlinearConv(n *Node) ir.Value {
	sums := n.floatBias(8).plusChannels(quantisedConv(n, tensor.Float32, n.Input(0), n.Input(3), n.Scalar(2), n.Input(5)), 0)
	return n.rescaled(sums, along(n.Scalar(1).Mul(n.Input(4)), 1, sums.Rank()), 6)
}

func qGemm(n *Node) ir.Value {
	a, b := n.transposedIf("transA", n.Ranked(0, 2)), n.transposedIf("transB", n.Ranked(3, 2))
	sums := n.floatBias(6).Plus(quantisedMatMul(n, tensor.Float32, a, b, n.Input(2), n.Input(5)), 0)
	scale := n.Scalar(1).Mul(n.Input(4)).Mul(n.Float("alpha", 1))
	switch {
	case n.Has(8):
		return n.rescaled(sums, scale, 7)
	case n.Has(7):
		scale = scale.Div(n.Scalar(7))
	}
	return dequantise(sums, scale, ir.Value{}, tensor.Float32)
}

// quantisedEmbedLayerNorm has five tables from input 2 on, whose scales start at input 8 and zero points at 13.
func quantisedEmbedLayerNorm(n *Node) []ir.Value {
	inputs := each(ir.Range(0, 8), n.Optional)
	for i := 2; i < 7; i++ {
		if n.Has(i) {
			inputs[i] = dequantise(n.Input(i), n.Scalar(i+6), n.Scalar(i+11), tensor.Float32)
		}
	}
	return embedLayerNorm(n.With(inputs...))
}
