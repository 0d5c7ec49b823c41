package lower

import (
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var castOps = operators{
	"BitCast":  one(bitCast, "to"),
	"Cast":     one(func(n *Node) ir.Value { return n.cast(n.Input(0), tensor.DType(n.Int("to"))) }, "to", rounding).onAnyValue(),
	"CastLike": one(func(n *Node) ir.Value { return n.cast(n.Input(0), n.Input(1).Type) }, rounding).takes(2).onAnyValue(),
}

const rounding = "saturate round_mode=up|down|nearest"

func (n *Node) cast(x ir.Value, to tensor.DType) ir.Value {
	switch {
	case x.Type == to:
		return x
	case !x.Type.Valid() || !to.Valid():
		invalid("can't cast %v to %v", x.Type, to)
	case x.Type == tensor.String || to == tensor.String:
		return n.castStrings(x, to)
	case to == tensor.Bool:
		return isNonZero(x)
	case to.Compute() == tensor.Float32 && n.floatSums(x).Exists():
		return n.cast(n.floatSums(x), to)
	}
	return ir.Zip(to, func(e ...ir.Expr) ir.Expr { return n.convert(e[0], to) }, x)
}

// convert is Cast with the rules that ONNX adds for the narrowest types.
func (n *Node) convert(x ir.Expr, to tensor.DType) ir.Expr {
	if x.Type().IsFloat() && to.IsInteger() && to.Bits() < 8 {
		// ONNX leaves numbers out of range undefined. Its reference makes them 0.
		low, high := ir.Limits(to)
		return ir.Select(x.Greater(x.Like(low).Sub(1)).And(x.Less(x.Like(high).Add(1))), x.Cast(to), 0)
	}
	if !to.IsFloat() || to.Bits() != 8 {
		return x.Cast(to)
	}
	x = asFloat(x)
	if to == tensor.Float8E8M0 {
		x = roundToPower(x.Cast(tensor.Float32).Abs(), n.Text("round_mode", "up"))
	}
	if n.Flag("saturate", true) {
		x = x.Clamp(-to.Largest(), to.Largest())
	}
	return x.Cast(to)
}

// roundToPower carries from the mantissa into the exponent, so that dropping the mantissa rounds as asked.
func roundToPower(x ir.Expr, mode string) ir.Expr {
	const mantissa = 1<<23 - 1
	carry := map[string]int{"down": 0, "nearest": mantissa/2 + 1, "up": mantissa}[mode]
	rounded := x.Encode(tensor.Float32).Add(carry).And(^mantissa).Decode(tensor.Float32)
	// The smallest power is subnormal in float32, and so has a mantissa.
	return ir.Select(x.Greater(tensor.Float8E8M0.Decode(0)).And(x.Less(infinity)), rounded, x)
}

func bitCast(n *Node) ir.Value {
	x, to := n.Input(0), tensor.DType(n.Int("to"))
	if x.Type.Bits() != to.Bits() {
		invalid("%v and %v differ in width", x.Type, to)
	}
	return ir.Zip(to, func(e ...ir.Expr) ir.Expr {
		bits := e[0]
		if x.Type.IsFloat() {
			bits = bits.Encode(x.Type)
		}
		if to.IsFloat() {
			return bits.Cast(tensor.Uint64).And(^(-1 << to.Bits())).Decode(to)
		}
		return bits.Cast(to)
	}, x)
}
