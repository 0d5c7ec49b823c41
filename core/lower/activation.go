package lower

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/ir"
)

var activationOps = operators{
	"Celu":            activationOp("Celu"),
	"Elu":             activationOp("Elu"),
	"HardSigmoid":     activationOp("HardSigmoid"),
	"HardSwish":       activationOp("HardSwish"),
	"LeakyRelu":       activationOp("LeakyRelu"),
	"Mish":            activationOp("Mish"),
	"Relu":            activationOp("Relu"),
	"Selu":            activationOp("Selu"),
	"Shrink":          activationOp("Shrink"),
	"Sigmoid":         activationOp("Sigmoid"),
	"Softplus":        activationOp("Softplus"),
	"Softsign":        activationOp("Softsign"),
	"Swish":           activationOp("Swish"),
	"ThresholdedRelu": activationOp("ThresholdedRelu"),

	"GeGLU":  gated(approximateGelu, "approximate=none|tanh"),
	"Gelu":   pointwise(approximateGelu, "approximate=none|tanh"),
	"PRelu":  one(func(n *Node) ir.Value { return zip(n.Input(0), n.Input(1), leaky) }).takes(2),
	"SwiGLU": gated(func(n *Node, x ir.Expr) ir.Expr { return swish(x, n.Float("alpha", 1)) }, "alpha"),

	"com.microsoft.BiasGelu":      one(func(n *Node) ir.Value { return n.Input(0).Add(n.Input(1)).Each(gelu) }).takes(2),
	"com.microsoft.BiasSplitGelu": one(biasSplitGelu).takes(2),
	"com.microsoft.FastGelu":      one(func(n *Node) ir.Value { return n.Plus(n.Input(0), 1).Each(tanhGelu) }).takes(2),
	"com.microsoft.Gelu":          one(func(n *Node) ir.Value { return n.Input(0).Each(gelu) }),
	"com.microsoft.QuickGelu":     pointwise(func(n *Node, x ir.Expr) ir.Expr { return swish(x, n.Float("alpha", 1.702)) }, "alpha"),
}

// An activation is a function that recurrent and fused operators can name. Its parameters are attributes of the
// operator of the same name.
type activation struct {
	parameters []string
	defaults   []float32
	apply      func(x ir.Expr, p []float32) ir.Expr
}

func plain(f func(ir.Expr) ir.Expr) activation {
	return activation{apply: func(x ir.Expr, _ []float32) ir.Expr { return f(x) }}
}

func withAlpha(otherwise float32, f func(x ir.Expr, alpha float32) ir.Expr) activation {
	return activation{[]string{"alpha"}, []float32{otherwise}, func(x ir.Expr, p []float32) ir.Expr { return f(x, p[0]) }}
}

func withTwo(names string, first, second float32, f func(x ir.Expr, a, b float32) ir.Expr) activation {
	return activation{strings.Fields(names), []float32{first, second}, func(x ir.Expr, p []float32) ir.Expr { return f(x, p[0], p[1]) }}
}

var activations = map[string]activation{
	"Affine":      withTwo("alpha beta", 1, 0, affine),
	"Celu":        withAlpha(1, func(x ir.Expr, alpha float32) ir.Expr { return elu(x.Div(alpha), 1).Mul(alpha) }),
	"Clip":        withTwo("min max", -math.MaxFloat32, math.MaxFloat32, clamp),
	"Elu":         withAlpha(1, elu),
	"HardSigmoid": withTwo("alpha beta", 0.2, 0.5, hardSigmoid),
	"HardSwish":   plain(func(x ir.Expr) ir.Expr { return x.Mul(x.Div(6).Add(0.5).Clamp(0, 1)) }),
	"LeakyRelu":   withAlpha(0.01, func(x ir.Expr, alpha float32) ir.Expr { return leaky(x, x.Like(alpha)) }),
	"Mish":        plain(func(x ir.Expr) ir.Expr { return x.Mul(softplus(x).Apply(ir.Tanh)) }),
	"Relu":        plain(func(x ir.Expr) ir.Expr { return x.Max(0) }),
	"ScaledTanh":  withTwo("alpha beta", 1, 1, scaledTanh),
	"Selu":        withTwo("alpha gamma", 1.6732632, 1.050701, selu),
	"Shrink":      withTwo("bias lambd", 0, 0.5, shrink),
	"Sigmoid":     plain(sigmoid),
	"Softplus":    plain(softplus),
	"Softsign":    plain(func(x ir.Expr) ir.Expr { return x.Div(x.Abs().Add(1)) }),
	"Swish":       withAlpha(1, swish),
	"Tanh":        plain(func(x ir.Expr) ir.Expr { return x.Apply(ir.Tanh) }),

	"ThresholdedRelu": withAlpha(1, func(x ir.Expr, alpha float32) ir.Expr { return ir.Select(x.Greater(alpha), x, 0) }),
}

func activationOp(name string) operator {
	a := activations[name]
	return pointwise(func(n *Node, x ir.Expr) ir.Expr {
		given := slices.Clone(a.defaults)
		for i, parameter := range a.parameters {
			given[i] = n.Float(parameter, given[i])
		}
		return a.apply(x, given)
	}, a.parameters...)
}

// activationChoices lists the activations as an attribute's values.
func activationChoices() string { return strings.Join(slices.Sorted(maps.Keys(activations)), "|") }

// findActivation ignores letter case, as ONNX Runtime does.
func findActivation(name string) activation {
	for known, a := range activations {
		if strings.EqualFold(known, name) {
			return a
		}
	}
	unsupported("activation %q", name)
	return activation{}
}

// with fixes the leading parameters.
func (a activation) with(given ...float32) func(ir.Expr) ir.Expr {
	parameters := slices.Clone(a.defaults)
	copy(parameters, given)
	return func(x ir.Expr) ir.Expr { return a.apply(x, parameters) }
}

func affine(x ir.Expr, alpha, beta float32) ir.Expr { return x.Mul(alpha).Add(beta) }

func clamp(x ir.Expr, low, high float32) ir.Expr { return x.Clamp(low, high) }

func hardSigmoid(x ir.Expr, alpha, beta float32) ir.Expr { return affine(x, alpha, beta).Clamp(0, 1) }

func scaledTanh(x ir.Expr, alpha, beta float32) ir.Expr { return x.Mul(beta).Apply(ir.Tanh).Mul(alpha) }

func selu(x ir.Expr, alpha, gamma float32) ir.Expr { return elu(x, alpha).Mul(gamma) }

func sigmoid(x ir.Expr) ir.Expr { return x.Like(1).Div(x.Neg().Apply(ir.Exp).Add(1)) }

func swish(x ir.Expr, alpha float32) ir.Expr { return x.Mul(sigmoid(x.Mul(alpha))) }

func leaky(x, slope ir.Expr) ir.Expr { return ir.Select(x.Less(0), x.Mul(slope), x) }

func elu(x ir.Expr, alpha float32) ir.Expr {
	return ir.Select(x.Less(0), x.Apply(ir.Expm1).Mul(alpha), x)
}

// softplus never takes the exponential of a positive number, which could overflow.
func softplus(x ir.Expr) ir.Expr { return x.Max(0).Add(x.Abs().Neg().Apply(ir.Exp).Apply(ir.Log1p)) }

func shrink(x ir.Expr, bias, threshold float32) ir.Expr {
	x = asFloat(x)
	return ir.Select(x.Less(-threshold), x.Add(bias), ir.Select(x.Greater(threshold), x.Sub(bias), 0))
}

func gelu(x ir.Expr) ir.Expr { return x.Mul(0.5).Mul(x.Mul(1 / math.Sqrt2).Apply(ir.Erf).Add(1)) }

// tanhGelu uses (1 + tanh(u)) / 2 = sigmoid(2u), which doesn't cancel for negative x.
func tanhGelu(x ir.Expr) ir.Expr {
	return x.Mul(sigmoid(x.Add(x.Mul(x).Mul(x).Mul(0.044715)).Mul(2 * math.Sqrt(2/math.Pi))))
}

func approximateGelu(n *Node, x ir.Expr) ir.Expr {
	if n.Text("approximate", "none") == "tanh" {
		return tanhGelu(x)
	}
	return gelu(x)
}

func gated(gate func(*Node, ir.Expr) ir.Expr, attributes string) operator {
	return one(func(n *Node) ir.Value {
		return zip(n.Input(0), n.Shaped(1, n.Input(0).Shape), func(a, b ir.Expr) ir.Expr { return gate(n, a).Mul(b) })
	}, attributes).takes(2)
}

func biasSplitGelu(n *Node) ir.Value {
	x := n.Ranked(0, 3).Add(n.Input(1))
	half := x.Dim(2).Div(2)
	return x.Slice(2, 0, half).Mul(x.Slice(2, half, half).Each(gelu))
}
