package emit

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A formula is a scalar function in OpenCL C, of x and y of type T. Without one, a function of floats is the built-in
// of the same name.
type formula struct{ float, integer string }

func either(text string) formula { return formula{text, text} }

var formulas = map[string]formula{
	"add": either("$x + $y"),
	"sub": either("$x - $y"),
	"mul": either("$x * $y"),
	"neg": either("-$x"),
	// Dividing by 0, or the lowest integer by -1, would trap on a CPU.
	"div": {"$x / $y", "$y == 0 ? 0 : $y == ($T)-1 && $y < 0 ? -$x : $x / $y"},
	"rem": {"fmod($x, $y)", "$y == 0 || ($y == ($T)-1 && $y < 0) ? 0 : $x % $y"},
	// The built-ins drop NaN.
	"min": {"$x < $y || $x != $x ? $x : $y", "$x < $y ? $x : $y"},
	"max": {"$x > $y || $x != $x ? $x : $y", "$x > $y ? $x : $y"},

	"abs":   {"fabs($x)", "abs($x)"},
	"round": {float: "rint($x)"},
	// Some drivers compute this from exponentials, which overflow long after it has reached 1.
	"tanh": {float: "tanh(fabs($x) > 20 ? copysign(($T)20, $x) : $x)"},

	"equal":   either("$x == $y"),
	"less":    either("$x < $y"),
	"at_most": either("$x <= $y"),

	"mul_hi": {integer: "mul_hi(($T)$x, ($T)$y)"},

	"and": {integer: "$x & $y"},
	"or":  {integer: "$x | $y"},
	"xor": {integer: "$x ^ $y"},
	// OpenCL takes a shift's count modulo the width.
	"shift_left":  {integer: "(ulong)$y < 8 * sizeof($T) ? $x << $y : 0"},
	"shift_right": {integer: "(ulong)$y < 8 * sizeof($T) ? $x >> $y : -($x < 0)"},
}

func apply(e ir.Expr, width int, x []string) string {
	t, name := e.Args()[0].Type(), e.Func().Name
	text := formulas[name].integer
	if t.IsFloat() {
		text = formulas[name].float
	}
	switch {
	case t == tensor.Float32 && (e.Func() == ir.Div || e.Func() == ir.Sqrt) && !isEstimate(e):
		return fmt.Sprintf("%s(%d, %s)", strings.ToUpper(name), width, strings.Join(x, ", "))
	case text == "" && t.IsFloat():
		return fmt.Sprintf("%s(%s)", name, strings.Join(x, ", "))
	case text == "":
		status.Throw(status.NotImplemented, "a device can't compute %s of %v", name, t)
	}
	text = strings.NewReplacer("$x", x[0], "$y", x[len(x)-1], "$T", TypeName(t, width)).Replace(text)
	if t == tensor.Bool {
		return "(" + text + ") != 0"
	}
	return text
}

// isEstimate reports a function of an exponential, as a sigmoid is, whose last bits are the driver's anyway.
func isEstimate(e ir.Expr) bool {
	return slices.ContainsFunc(e.Args(), func(arg ir.Expr) bool {
		return arg.Func() == ir.Exp || arg.Func() == ir.Add && arg.Args()[0].Func() == ir.Exp
	})
}

// isRoundTrip reports a cast to a float of an integer, of 32 bits or more, that was cast from one.
func isRoundTrip(e ir.Expr) bool {
	whole := e.Args()[0]
	return e.Type().IsFloat() && whole.Kind() == ir.KindCast && whole.Target().IsInteger() && whole.Target().Bits() >= 32 &&
		whole.Args()[0].Type().IsFloat()
}

func cast(from, to tensor.DType, x string) string {
	switch {
	case to == tensor.Bool:
		return x + " != 0"
	case to == tensor.Float16:
		return fmt.Sprintf("round_to_half((float)%s)", x)
	case to != to.Compute() && to.IsFloat():
		return decode(to, encode(to, "(float)"+x))
	case to != to.Compute():
		return wrap(to, "(int)"+x)
	case from.IsFloat() && !to.IsFloat() && to.Bits() < 32:
		return fmt.Sprintf("(%s)(int)%s", TypeName(to, 1), x) // Wraps, as the host does.
	}
	return fmt.Sprintf("(%s)%s", TypeName(to, 1), x)
}

// literal spells a constant.
func literal(e ir.Expr) string {
	value, _ := e.Constant()
	switch t := e.Type(); {
	case t == tensor.Float32:
		return floatLiteral(value.Float, "f")
	case t == tensor.Float64:
		return "((double)" + floatLiteral(value.Float, "") + ")"
	case (t == tensor.Int32 || t == tensor.Bool) && value.Int >= 0:
		return strconv.FormatInt(value.Int, 10)
	}
	return fmt.Sprintf("((%s)%#xUL)", TypeName(e.Type(), 1), uint64(value.Int))
}

func floatLiteral(x float64, suffix string) string {
	text := strconv.FormatFloat(math.Abs(x), 'x', -1, 64) + suffix
	switch {
	case math.IsNaN(x):
		return "NAN"
	case math.IsInf(x, 0):
		text = "INFINITY"
	}
	if math.Signbit(x) {
		return "(-" + text + ")"
	}
	return text
}
