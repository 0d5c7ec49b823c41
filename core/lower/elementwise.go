package lower

import (
	"math"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var elementwiseOps = operators{
	"Abs": unary(ir.Abs), "Neg": unary(ir.Neg), "Sqrt": unary(ir.Sqrt),
	"Ceil": unary(ir.Ceil), "Floor": unary(ir.Floor), "Round": unary(ir.Round),
	"Exp": unary(ir.Exp), "Expm1": unary(ir.Expm1), "Log": one(logarithm), "Log1p": unary(ir.Log1p),
	"Sin": unary(ir.Sin), "Cos": unary(ir.Cos), "Tan": unary(ir.Tan),
	"Asin": unary(ir.Asin), "Acos": unary(ir.Acos), "Atan": one(arcTangent),
	"Sinh": unary(ir.Sinh), "Cosh": unary(ir.Cosh), "Tanh": unary(ir.Tanh),
	"Asinh": unary(ir.Asinh), "Acosh": unary(ir.Acosh), "Atanh": unary(ir.Atanh),

	"Add": binary(ir.Add), "Sub": binary(ir.Sub), "Mul": binary(ir.Mul), "Div": binary(ir.Div),
	"And": binary(ir.And), "Or": binary(ir.Or), "Xor": binary(ir.Xor),
	"BitwiseAnd": binary(ir.And), "BitwiseOr": binary(ir.Or), "BitwiseXor": binary(ir.Xor),
	"Max": variadic(ir.Max), "Min": variadic(ir.Min), "Sum": variadic(ir.Add),

	"BitShift":   one(bitShift, "direction=LEFT|RIGHT").takes(2),
	"BitwiseNot": pointwise(func(_ *Node, x ir.Expr) ir.Expr { return x.Apply(ir.Xor, -1) }),
	"Clip":       one(clip, "max min").takes(3),
	"Erf":        pointwise(func(_ *Node, x ir.Expr) ir.Expr { return asFloat(x).Apply(ir.Erf) }),
	"Mean":       one(func(n *Node) ir.Value { return fold(ir.Add, n.Inputs()).Div(len(n.inputs)) }).takes(unbounded),
	"Mod":        one(mod, "fmod=0|1").takes(2),
	"Not":        pointwise(func(_ *Node, x ir.Expr) ir.Expr { return x.Not() }),
	"Pow":        one(pow).takes(2),
	"Reciprocal": pointwise(func(_ *Node, x ir.Expr) ir.Expr { return x.Like(1).Div(x) }),
	"Where":      one(func(n *Node) ir.Value { return n.Input(0).Where(n.Input(1), n.Input(2)) }).takes(3),

	"com.microsoft.BiasAdd": variadic(ir.Add).takes(3),
	"com.microsoft.GatedAdd": one(func(n *Node) ir.Value {
		return n.Input(0).Add(n.Input(1).Mul(n.Input(2)))
	}).takes(4).without("input 3: gate_weight"),
}

var (
	infinity         = math.Inf(1)
	negativeInfinity = math.Inf(-1)
)

func unary(f *ir.Func) operator {
	return one(func(n *Node) ir.Value { return n.Input(0).Apply(f) })
}

func binary(f *ir.Func) operator {
	return one(func(n *Node) ir.Value { return n.Input(0).Apply(f, n.Input(1)) }).takes(2)
}

func variadic(f *ir.Func) operator {
	return one(func(n *Node) ir.Value { return fold(f, n.Inputs()) }).takes(unbounded)
}

func fold(f *ir.Func, values []ir.Value) ir.Value {
	total := values[0]
	for _, v := range values[1:] {
		total = total.Apply(f, v)
	}
	return total
}

// pointwise registers a function of each element, whose result is converted to the input's type.
func pointwise(f func(*Node, ir.Expr) ir.Expr, attributes ...string) operator {
	return one(func(n *Node) ir.Value {
		return n.Input(0).Each(func(x ir.Expr) ir.Expr { return x.Like(f(n, x)) })
	}, attributes...)
}

// zip combines two values with broadcasting, into the first one's type.
func zip(a, b ir.Value, f func(a, b ir.Expr) ir.Expr) ir.Value {
	return ir.Zip(a.Type, func(x ...ir.Expr) ir.Expr { return f(x[0], x[1]) }, a, b)
}

// floatFor returns the type in which to compute a real function of t.
func floatFor(t tensor.DType) tensor.DType {
	if t == tensor.Float64 {
		return t
	}
	return tensor.Float32
}

func asFloat(x ir.Expr) ir.Expr { return x.Cast(floatFor(x.Type())) }

func clip(n *Node) ir.Value {
	x := n.Input(0)
	limit := func(f *ir.Func, input int, attribute string) {
		if n.Has(input) {
			x = x.Apply(f, n.Scalar(input))
		} else if n.HasAttribute(attribute) {
			x = x.Apply(f, n.Float(attribute))
		}
	}
	limit(ir.Max, 1, "min")
	limit(ir.Min, 2, "max")
	return x
}

func bitShift(n *Node) ir.Value {
	return zip(n.Input(0), n.Input(1), func(x, by ir.Expr) ir.Expr {
		inRange := by.Within(x.Type().Bits())
		if n.Text("direction") == "LEFT" {
			return ir.Select(inRange, x.Apply(ir.ShiftLeft, by), 0)
		}
		return ir.Select(inRange, x.Apply(ir.ShiftRight, by), ir.Select(x.Less(0), x.Like(-1), 0))
	})
}

func mod(n *Node) ir.Value {
	if n.Flag("fmod", false) {
		return n.Input(0).Apply(ir.Rem, n.Input(1))
	}
	return zip(n.Input(0), n.Input(1), floorMod)
}

// floorMod returns the remainder that has the divisor's sign.
func floorMod(a, b ir.Expr) ir.Expr {
	rest := a.Rem(b)
	zero := ir.Select(b.Less(0), rest.Like(0).Neg(), 0)
	return ir.Select(rest.Equal(0), zero, ir.Select(rest.Less(0).Equal(b.Less(0)), rest, rest.Add(b)))
}

// floorDiv divides integers, rounding down, by a positive divisor.
func floorDiv(a, b ir.Expr) ir.Expr { return a.Sub(floorMod(a, b)).Div(b) }

func pow(n *Node) ir.Value {
	return zip(n.Input(0), n.Input(1), func(base, exponent ir.Expr) ir.Expr {
		if base.Type().IsFloat() {
			return base.Apply(ir.Pow, base.Like(exponent))
		}
		exact := integerPower(base, exponent.Cast(tensor.Int64))
		if !exponent.Type().IsFloat() {
			return exact
		}
		return ir.Select(exponent.Equal(exponent.Apply(ir.Floor)), exact, base.Like(exponent.Like(base).Apply(ir.Pow, exponent)))
	})
}

// integerPower squares and multiplies. Beyond the sixth bit of the exponent only 0, 1 and -1 don't overflow.
func integerPower(base, exponent ir.Expr) ir.Expr {
	const bits = 6
	magnitude := exponent.Abs()
	magnitude = magnitude.Min(magnitude.And(1).Add(1<<bits - 2))
	power := base.Like(1)
	for bit := range bits {
		power, base = power.Mul(ir.Select(magnitude.And(1<<bit).Equal(0), 1, base)), base.Mul(base)
	}
	return ir.Select(exponent.Less(0), power.Like(1).Div(power), power)
}
