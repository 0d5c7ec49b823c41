package lower

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var signalOps = operators{
	"BlackmanWindow":  cosineWindow(func(*Node) []float32 { return []float32{0.42, -0.5, 0.08} }),
	"DFT":             one(dft, "axis inverse onesided").takes(3),
	"HammingWindow":   cosineWindow(hammingTerms, "alpha beta"),
	"HannWindow":      cosineWindow(func(*Node) []float32 { return []float32{0.5, -0.5} }),
	"MelWeightMatrix": one(melWeightMatrix, "output_datatype").takes(5),
	"STFT":            one(stft, "onesided").takes(4),
}

func hammingTerms(n *Node) []float32 {
	if n.Opset < 29 {
		return []float32{25.0 / 46, -21.0 / 46}
	}
	return []float32{n.Float("alpha", 0.54), -n.Float("beta", 0.46)}
}

func cosineWindow(terms func(*Node) []float32, attributes ...string) operator {
	return one(func(n *Node) ir.Value {
		size, t := n.Size(0), n.Type("output_datatype", tensor.Float32)
		period := size.Sub(1)
		if n.Flag("periodic", true) {
			period = size
		}
		return ir.Map(t, checkShape(sym.Shape{size}), func(at []ir.Expr) ir.Expr {
			total := ir.Literal(floatFor(t), 0)
			for harmonic, weight := range terms(n) {
				total = total.Add(ir.CosineOfTurn(total.Type(), at[0].Mul(harmonic), period).Mul(weight))
			}
			return total.Cast(t)
		})
	}, append(attributes, "output_datatype periodic")...)
}

func dft(n *Node) ir.Value {
	x := n.RankedFrom(0, 2)
	last, axis := x.Rank()-1, n.Int("axis", 1)
	if n.Has(2) {
		axis = n.Size(2).Fix()
	} else if n.Opset >= 20 {
		axis = -2
	}
	axis = checkAxis(axis, x.Rank())
	if axis == last {
		invalid("the last axis holds the real and imaginary parts, and can't be transformed")
	}
	signal, inverse, onesided := x.Move(axis, last-1), n.Flag("inverse", false), n.Flag("onesided", false)
	period := x.Dim(axis)
	if n.Has(1) {
		period = n.Size(1)
	} else if inverse && onesided {
		period = period.Sub(1).Mul(2)
	}
	var y ir.Value
	switch {
	case inverse && onesided:
		y = fourier(mirrored(signal, period), period, period, 1).Slice(last, 0, 1).Div(period)
	case inverse:
		y = fourier(signal, period, period, 1).Div(period)
	default:
		y = fourier(signal, period, binsOf(period, onesided), -1)
	}
	return n.asSpectrum(y.Move(last-1, axis).Cast(x.Type))
}

func binsOf(period sym.Dim, onesided bool) sym.Dim {
	if onesided {
		return period.Div(2).Add(1)
	}
	return period
}

// mirrored counts each bin of half a real signal's spectrum for its mirror image too.
func mirrored(half ir.Value, period sym.Dim) ir.Value {
	axis := half.Rank() - 2
	return ir.Map(half.Type, half.Shape.With(axis, half.Dim(axis).Min(binsOf(period, true))), func(at []ir.Expr) ir.Expr {
		alone := at[axis].Equal(0).Or(at[axis].Mul(2).Equal(period))
		return ir.Select(alone, half.At(at...), half.At(at...).Mul(2))
	})
}

func stft(n *Node) ir.Value {
	if n.Input(0).Rank() == 2 { // PyTorch exports a real signal without its last axis.
		n = n.With(append([]ir.Value{n.Input(0).Unsqueeze(2)}, n.inputs[1:]...)...)
	}
	signal, hop := n.Ranked(0, 3), n.Size(1)
	length := signal.Dim(1)
	if n.Has(3) {
		length = n.Size(3)
	} else if n.Has(2) {
		length = n.Ranked(2, 1).Dim(0)
	}
	if !hop.AtLeast(1) || !length.AtLeast(1) || !length.AtMost(signal.Dim(1)) {
		invalid("can't cut %v into frames of %d, %d apart", signal.Shape, length.Example(), hop.Example())
	}
	shape := sym.Shape{signal.Dim(0), signal.Dim(1).Sub(length).Div(hop).Add(1), length, signal.Dim(2)}
	frames := ir.Map(signal.Type, shape, func(at []ir.Expr) ir.Expr { return signal.At(at[0], at[1].Mul(hop).Add(at[2]), at[3]) })
	if n.Has(2) {
		frames = frames.Mul(n.Shaped(2, length).Unsqueeze(1))
	}
	return n.asSpectrum(fourier(frames, length, binsOf(length, n.Flag("onesided", true)), -1).Cast(signal.Type))
}

func (n *Node) asSpectrum(v ir.Value) ir.Value {
	n.scope.spectra = append(n.scope.spectra, v.Base())
	return v
}

// arcTangent gives an empty bin of a spectrum the phase 0. Exporters write atan2 as the Atan of a Div, and rely on
// rounding errors to keep that from 0/0. A steady signal's bins are exactly 0 here.
func arcTangent(n *Node) ir.Value {
	const mostSteps = 4
	var fromSpectrum func(v ir.Value, steps int) bool
	fromSpectrum = func(v ir.Value, steps int) bool {
		onward := func(input ir.Value) bool { return fromSpectrum(input, steps-1) }
		return v.Exists() && (slices.Contains(n.scope.spectra, v.Base()) || steps > 0 && v.Base().IsMap() && slices.ContainsFunc(v.Base().Inputs(), onward))
	}
	x := n.Input(0)
	parts := x.Body.Args()
	if !x.IsMap() || x.Body.Func() != ir.Div || !fromSpectrum(parts[0].Source(), mostSteps) || !fromSpectrum(parts[1].Source(), mostSteps) {
		return x.Apply(ir.Atan)
	}
	return ir.Map(x.Type, x.Shape, func([]ir.Expr) ir.Expr {
		return ir.Select(parts[0].Equal(0).And(parts[1].Equal(0)), 0, x.Body.Apply(ir.Atan))
	})
}

func melWeightMatrix(n *Node) ir.Value {
	bands, length, t := n.Size(0), n.Size(1), n.Type("output_datatype", tensor.Float32)
	mel := func(i int) ir.Expr { return single(n.Scalar(i).At()).Div(700).Apply(ir.Log1p) }
	edge := func(i ir.Expr) ir.Expr {
		hertz := mel(4).Sub(mel(3)).Div(bands.Add(2)).Mul(single(i)).Add(mel(3)).Apply(ir.Expm1).Mul(700)
		return hertz.Mul(length.Add(1)).Div(single(n.Scalar(2).At())).Apply(ir.Floor)
	}
	return ir.Map(t, checkShape(sym.Shape{binsOf(length, true), bands}), func(at []ir.Expr) ir.Expr {
		bin, low, peak, high := single(at[0]), edge(at[1]), edge(at[1].Add(1)), edge(at[1].Add(2))
		slope := ir.Select(bin.Less(peak), bin.Sub(low).Div(peak.Sub(low)), high.Sub(bin).Div(high.Sub(peak)))
		return ir.Select(bin.Equal(peak), 1, slope.Max(0)).Cast(t)
	})
}
