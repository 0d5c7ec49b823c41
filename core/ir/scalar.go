package ir

import (
	"math"
	"math/bits"

	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Scalar is one number on the host. Floats are in Float; integers and bools are in Int.
type Scalar struct {
	Int   int64
	Float float64
}

// Func is a scalar function of one or two arguments of the same type. Its definition here is what constant folding
// uses, and what a back end's spelling of it is tested against.
type Func struct {
	Name string
	// Cost is a rough count of instructions, which decides whether fusion may compute it twice.
	Cost int
	// Test marks a function that returns a bool.
	Test bool

	float    func(a, b float64) float64
	integer  func(a, b int64) int64
	unsigned func(a, b uint64) uint64 // only where the sign matters
}

const transcendental = 8

// The scalar functions. Integer division rounds toward zero, and dividing by zero gives 0.
var (
	Add = &Func{Name: "add", Cost: 1,
		float: func(a, b float64) float64 { return a + b }, integer: func(a, b int64) int64 { return a + b }}
	Sub = &Func{Name: "sub", Cost: 1,
		float: func(a, b float64) float64 { return a - b }, integer: func(a, b int64) int64 { return a - b }}
	Mul = &Func{Name: "mul", Cost: 1,
		float: func(a, b float64) float64 { return a * b }, integer: func(a, b int64) int64 { return a * b }}
	Div = &Func{Name: "div", Cost: 2,
		float: func(a, b float64) float64 { return a / b }, integer: quotient[int64], unsigned: quotient[uint64]}
	Rem = &Func{Name: "rem", Cost: 2, float: math.Mod, integer: remainder[int64], unsigned: remainder[uint64]}
	Min = &Func{Name: "min", Cost: 1, float: smaller[float64], integer: smaller[int64], unsigned: smaller[uint64]}
	Max = &Func{Name: "max", Cost: 1, float: larger[float64], integer: larger[int64], unsigned: larger[uint64]}

	Equal  = &Func{Name: "equal", Cost: 1, Test: true, float: equal[float64], integer: equal[int64]}
	Less   = &Func{Name: "less", Cost: 1, Test: true, float: less[float64], integer: less[int64], unsigned: less[uint64]}
	AtMost = &Func{Name: "at_most", Cost: 1, Test: true,
		float: atMost[float64], integer: atMost[int64], unsigned: atMost[uint64]}

	And        = &Func{Name: "and", Cost: 1, integer: func(a, b int64) int64 { return a & b }}
	Or         = &Func{Name: "or", Cost: 1, integer: func(a, b int64) int64 { return a | b }}
	Xor        = &Func{Name: "xor", Cost: 1, integer: func(a, b int64) int64 { return a ^ b }}
	ShiftLeft  = &Func{Name: "shift_left", Cost: 1, integer: func(a, b int64) int64 { return a << uint64(b) }}
	ShiftRight = &Func{Name: "shift_right", Cost: 1,
		integer: func(a, b int64) int64 { return a >> uint64(b) }, unsigned: func(a, b uint64) uint64 { return a >> b }}

	// MulHigh is the upper half of a product of uint64s.
	MulHigh = &Func{Name: "mul_hi", Cost: 4, integer: func(a, b int64) int64 {
		high, _ := bits.Mul64(uint64(a), uint64(b))
		return int64(high)
	}}

	Neg = &Func{Name: "neg", Cost: 1,
		float: func(a, _ float64) float64 { return -a }, integer: func(a, _ int64) int64 { return -a }}
	Pow  = &Func{Name: "pow", Cost: 2 * transcendental, float: math.Pow}
	Sqrt = unary("sqrt", 2, math.Sqrt)
	Exp  = unary("exp", transcendental, math.Exp)
	Log  = unary("log", transcendental, math.Log)
	Tanh = unary("tanh", transcendental, math.Tanh)
	Erf  = unary("erf", transcendental, math.Erf)

	Abs = &Func{Name: "abs", Cost: 1, float: func(a, _ float64) float64 { return math.Abs(a) },
		integer: func(a, _ int64) int64 { return max(a, -a) }, unsigned: func(a, _ uint64) uint64 { return a }}
	Floor = unary("floor", 1, math.Floor)
	Ceil  = unary("ceil", 1, math.Ceil)
	Round = unary("round", 1, math.RoundToEven)
	Expm1 = unary("expm1", transcendental, math.Expm1)
	Log1p = unary("log1p", transcendental, math.Log1p)
	Sin   = unary("sin", 2*transcendental, math.Sin)
	Cos   = unary("cos", 2*transcendental, math.Cos)
	Tan   = unary("tan", 2*transcendental, math.Tan)
	Asin  = unary("asin", 2*transcendental, math.Asin)
	Acos  = unary("acos", 2*transcendental, math.Acos)
	Atan  = unary("atan", 2*transcendental, math.Atan)
	Sinh  = unary("sinh", 2*transcendental, math.Sinh)
	Cosh  = unary("cosh", 2*transcendental, math.Cosh)
	Asinh = unary("asinh", 2*transcendental, math.Asinh)
	Acosh = unary("acosh", 2*transcendental, math.Acosh)
	Atanh = unary("atanh", 2*transcendental, math.Atanh)
)

func unary(name string, cost int, f func(float64) float64) *Func {
	return &Func{Name: name, Cost: cost, float: func(a, _ float64) float64 { return f(a) }}
}

type number interface{ int64 | uint64 | float64 }

func smaller[T number](a, b T) T { return min(a, b) }
func larger[T number](a, b T) T  { return max(a, b) }
func equal[T number](a, b T) T   { return truth[T](a == b) }
func less[T number](a, b T) T    { return truth[T](a < b) }
func atMost[T number](a, b T) T  { return truth[T](a <= b) }

func truth[T number](holds bool) T {
	if holds {
		return 1
	}
	return 0
}

func quotient[T int64 | uint64](a, b T) T {
	if b == 0 {
		return 0
	}
	return a / b
}

func remainder[T int64 | uint64](a, b T) T {
	if b == 0 {
		return 0
	}
	return a % b
}

func (f *Func) require(t tensor.DType) {
	if t.IsFloat() && f.float == nil || !t.IsFloat() && f.integer == nil {
		status.Throw(status.NotImplemented, "%s is not defined on %v", f.Name, t)
	}
}

// Eval applies f to arguments of type t.
func (f *Func) Eval(t tensor.DType, a, b Scalar) Scalar {
	switch {
	case t.IsFloat() && f.Test:
		return Scalar{Int: int64(f.float(a.Float, b.Float))}
	case t.IsFloat():
		return Scalar{Float: t.Round(f.float(a.Float, b.Float))}
	case t == tensor.Uint64 && f.unsigned != nil:
		return Scalar{Int: int64(f.unsigned(uint64(a.Int), uint64(b.Int)))}
	}
	return Scalar{Int: t.Wrap(f.integer(a.Int, b.Int))}
}

// Convert casts s from one type to another.
func (s Scalar) Convert(from, to tensor.DType) Scalar {
	switch {
	case from.IsFloat() && to.IsFloat():
		return Scalar{Float: to.Round(s.Float)}
	case from == tensor.Uint64 && to.IsFloat():
		return Scalar{Float: to.Round(float64(uint64(s.Int)))}
	case to.IsFloat():
		return Scalar{Float: to.Round(float64(s.Int))}
	case from.IsFloat() && to == tensor.Bool:
		return Scalar{Int: truth[int64](s.Float != 0)}
	case from.IsFloat() && to == tensor.Uint64 && s.Float > 0:
		return Scalar{Int: int64(uint64(s.Float))}
	case from.IsFloat():
		return Scalar{Int: to.Wrap(int64(s.Float))}
	}
	return Scalar{Int: to.Wrap(s.Int)}
}

// Encode returns the bits of s as a float of type t.
func (s Scalar) Encode(t tensor.DType) Scalar { return Scalar{Int: int64(t.Encode(s.Float))} }

// Decode undoes Encode.
func (s Scalar) Decode(t tensor.DType) Scalar { return Scalar{Float: t.Decode(uint64(s.Int))} }

// ScalarAt reads element i of t.
func ScalarAt(t *tensor.Tensor, i int) Scalar {
	if t.Type.IsFloat() {
		return Scalar{Float: t.Float(i)}
	}
	return Scalar{Int: t.Int(i)}
}

// Store writes s to element i of t.
func (s Scalar) Store(t *tensor.Tensor, i int) {
	if t.Type.IsFloat() {
		t.SetFloat(i, s.Float)
	} else {
		t.SetInt(i, s.Int)
	}
}
