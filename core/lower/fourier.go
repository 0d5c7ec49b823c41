package lower

import (
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

const (
	roundLength = 64
	// Up to this length, and at the padded one, the angles of a pass fit in a coordinate.
	longestTransform = 1 << 24
)

// fourier transforms [..., samples, 1 or 2] into [..., bins, 2], with a period that may differ from both. sign is that
// of the exponent.
func fourier(x ir.Value, period, bins sym.Dim, sign int) ir.Value {
	outer, parts := x.Shape[:x.Rank()-2], x.Dim(-1).Fix()
	if parts != 1 && parts != 2 || !period.AtLeast(1) {
		invalid("can't transform %v with a length of %d", x.Shape, period.Example())
	}
	if !period.AtMost(longestTransform) {
		unsupported("a transform of more than %d samples", longestTransform)
	}
	// A round length was chosen to be fast, and is worth compiling for. Any other that varies shares its kernels.
	if period.Mod(roundLength).Equal(0) {
		period = sym.Const(period.Fix())
	}
	signals := withLength(x.Widen().Reshape(outer.Count(), x.Dim(-2), parts), period)
	if hasSmallFactors(period) {
		return transform(signals, bins, sign).Reshape(outer, bins, 2)
	}
	return transformByChirps(signals, bins, sign).Reshape(outer, bins, 2)
}

// withLength cuts signals [count, samples, parts] short, or pads them with zeros.
func withLength(signals ir.Value, length sym.Dim) ir.Value {
	return ir.Map(signals.Type, signals.Shape.With(1, length), func(at []ir.Expr) ir.Expr {
		return ir.Select(at[1].Less(signals.Dim(1)).Or(length.AtMost(signals.Dim(1))), signals.At(at...), 0)
	})
}

// hasSmallFactors reports whether a length can be transformed as it is.
func hasSmallFactors(length sym.Dim) bool {
	rest, static := length.Static()
	if !static {
		return length.AtMost(ir.LargestRadix)
	}
	for factor := 2; factor <= ir.LargestRadix; factor++ {
		for rest%factor == 0 {
			rest /= factor
		}
	}
	return rest == 1
}

func transform(signals ir.Value, bins sym.Dim, sign int) ir.Value {
	return ir.Fourier(ir.FourierOp{Inverse: sign > 0}, signals, bins)
}

// transformByChirps is Bluestein's algorithm, which turns a transform of any length into a convolution of a longer one.
func transformByChirps(signals ir.Value, bins sym.Dim, sign int) ir.Value {
	t, period, padded := signals.Type, signals.Dim(1), 2*ir.LargestRadix
	for !period.AtMost(padded / 2) {
		padded *= 2
	}
	size := sym.Const(padded)
	// chirp[i] is exp(sign pi i^2 / period).
	chirp := ir.Map(t, sym.ShapeOf(1, period, 2), func(at []ir.Expr) ir.Expr {
		i := at[1].Cast(tensor.Int64)
		return ir.CosineOfTurn(t, i.Mul(i).Mul(2*sign).Sub(at[2].Cast(tensor.Int64).Mul(period)), period.Mul(4))
	}).WithOp(ir.MapOp{Stored: true})
	filter := ir.Map(t, sym.ShapeOf(1, size, 2), func(at []ir.Expr) ir.Expr {
		i := at[1].Min(ir.Coord(size).Sub(at[1]))
		part := chirp.At(at[0], i, at[2])
		return ir.Select(i.Less(period), ir.Select(at[2].Equal(0), part, part.Neg()), 0)
	})
	spectrum := transform(withLength(multiplyComplex(signals, chirp), size), size, -1)
	convolved := transform(multiplyComplex(spectrum, transform(filter, size, -1)), bins, 1)
	return multiplyComplex(convolved, chirp).Div(size)
}

// multiplyComplex multiplies signals [count, samples, 1 or 2] by one that is [1, at least as many, 2].
func multiplyComplex(signals, by ir.Value) ir.Value {
	return ir.Map(signals.Type, signals.Shape.With(2, 2), func(at []ir.Expr) ir.Expr {
		part := func(i int) ir.Expr { return signals.At(at[0], at[1], ir.Coord(i)) }
		product := part(0).Mul(by.At(ir.Coord(0), at[1], at[2]))
		if signals.Dim(2).Is(1) {
			return product
		}
		crossed := part(1).Mul(by.At(ir.Coord(0), at[1], ir.Coord(1).Sub(at[2])))
		return product.Add(ir.Select(at[2].Equal(0), crossed.Neg(), crossed))
	}).WithOp(ir.MapOp{Stored: true})
}
