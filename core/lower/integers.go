package lower

import (
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// These reductions of integers are exact whenever the result fits its type, though their sums may not. They round
// toward zero. A reduction has fewer than 2^31 terms, so 64 bits hold any sum of 32-bit halves.

const halfBits, lowHalf = 32, 1<<32 - 1

// byType picks a reducer by whether the elements are floats.
func byType(floats, integers reducer) reducer {
	return func(x ir.Value, axes ...int) ir.Value {
		if x.Type.IsFloat() {
			return floats(x, axes...)
		}
		return integers(x, axes...)
	}
}

// widest returns x in the 64-bit type that holds it.
func widest(x ir.Value) ir.Value {
	if x.Type == tensor.Uint64 {
		return x
	}
	return x.Cast(tensor.Int64)
}

// sumHalves returns the sums of the high and of the low halves of 64-bit integers.
func sumHalves(x ir.Value, axes ...int) (high, low ir.Value) {
	return sum(x.Apply(ir.ShiftRight, halfBits), axes...), sum(x.Apply(ir.And, lowHalf), axes...)
}

func integerMean(x ir.Value, axes ...int) ir.Value {
	count := sym.Const(1)
	for _, axis := range axes {
		count = count.Mul(x.Dim(axis))
	}
	if x.Type.Bits() < 64 {
		return widest(x).Mean(axes...).Cast(x.Type)
	}
	high, low := sumHalves(x, axes...)
	return zip(high, low, func(high, low ir.Expr) ir.Expr {
		// Long division in two digits gives the floor.
		n, unsigned := high.Like(count), ir.Literal(tensor.Uint64, count)
		rest := floorMod(high, n).Cast(tensor.Uint64).Apply(ir.ShiftLeft, halfBits).Add(low.Cast(tensor.Uint64))
		floor := floorDiv(high, n).Apply(ir.ShiftLeft, halfBits).Add(high.Like(rest.Div(unsigned)))
		return floor.Add(floor.Like(floor.Less(0).And(rest.Rem(unsigned).Greater(0))))
	})
}

func integerL2(x ir.Value, axes ...int) ir.Value {
	size := widest(x).Apply(ir.Abs).Cast(tensor.Uint64)
	middle, bottom := sumHalves(size.Mul(size), axes...)
	return ir.Zip(x.Type, func(e ...ir.Expr) ir.Expr {
		middle, bottom, top := e[0], e[1], e[2]
		carry := middle.Add(bottom.Apply(ir.ShiftRight, halfBits)).Apply(ir.ShiftRight, halfBits)
		return wholeRoot(top.Add(carry), middle.Apply(ir.ShiftLeft, halfBits).Add(bottom), x.Type.Bits()).Cast(x.Type)
	}, middle, bottom, sum(size.Apply(ir.MulHigh, size), axes...))
}

// wholeRoot finds the square root of a 128-bit number, a bit at a time from the highest that it may have.
func wholeRoot(high, low ir.Expr, bits int) ir.Expr {
	root := high.Like(0)
	for bit := bits - 1; bit >= 0; bit-- {
		tried := root.Or(int64(1) << bit)
		above := tried.Apply(ir.MulHigh, tried)
		fits := above.Less(high).Or(above.Equal(high).And(tried.Mul(tried).AtMost(low)))
		root = root.Or(root.Like(fits).Mul(int64(1) << bit))
	}
	return root
}

// integerLogSumExp keeps the largest term, which has all the digits, out of the floats.
func integerLogSumExp(x ir.Value, axes ...int) ir.Value {
	top := x.Reduce(ir.Max, axes...)
	gaps := widest(top).Sub(widest(x)).Cast(tensor.Uint64).Cast(tensor.Float32)
	return zip(top, logSumExp(gaps.Apply(ir.Neg), axes...), func(top, excess ir.Expr) ir.Expr {
		floor := top.Add(top.Like(excess.Max(0)))
		// A negative result rounds up, unless the other terms are too small to show even in float64.
		return floor.Add(floor.Like(floor.Less(0).And(excess.Greater(0x1p-53))))
	})
}
