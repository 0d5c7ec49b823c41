package ir

import (
	"math"
	"unique"

	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Expr is a scalar expression. Expressions are interned, so equal ones compare equal with ==. The zero Expr is none.
type Expr struct{ handle unique.Handle[exprData] }

type exprData struct {
	kind    Kind
	dtype   tensor.DType
	a, b, c Expr
	fn      *Func
	dim     sym.Dim
	number  uint64 // a float's bits, an axis, a result's index or a cast's target
	source  Value
	text    string
}

// Kind says what an expression is.
type Kind uint8

// The kinds of expression.
const (
	KindNone   Kind = iota
	KindInt         // Dim: an integer or a bool, which may be symbolic
	KindFloat       // a constant
	KindAxis        // the coordinate along axis Index
	KindResult      // in an epilogue, the primitive's own result number Index
	KindLoad        // Source at the coordinates Args
	KindApply       // Func of Args
	KindCast        // Args[0] rounded to Target
	KindSelect      // Args[1] if Args[0], else Args[2]; only the chosen one is evaluated
	KindFault       // fails the run with Text, and is 0 meanwhile
	KindEncode      // the bits of Args[0] as a float of type Target
	KindDecode      // the float of type Target whose bits are Args[0]
	kindList        // a load's coordinates
)

// Coordinate is the type of coordinates. It limits a tensor to 2^31-1 elements.
const Coordinate = tensor.Int32

func intern(d exprData) Expr { return Expr{unique.Make(d)} }

func (e Expr) data() exprData {
	if e == (Expr{}) {
		return exprData{}
	}
	return e.handle.Value()
}

// Kind returns what e is. The accessors below each apply to the kinds that name them.
func (e Expr) Kind() Kind { return e.data().kind }

// Exists reports whether e is an expression.
func (e Expr) Exists() bool { return e != Expr{} }

// Type is always a type that arithmetic is done in.
func (e Expr) Type() tensor.DType { return e.data().dtype }

// Func returns the function that e applies.
func (e Expr) Func() *Func { return e.data().fn }

// Dim returns an integer's value.
func (e Expr) Dim() sym.Dim { return e.data().dim }

// Index returns the number of an axis or result.
func (e Expr) Index() int { return int(e.data().number) }

// Target returns the type that a cast rounds to, or that bits are in.
func (e Expr) Target() tensor.DType { return tensor.DType(e.data().number) }

// Source returns the value that e loads from.
func (e Expr) Source() Value { return e.data().source }

// Text returns a fault's message.
func (e Expr) Text() string { return e.data().text }

// Args returns e's operands.
func (e Expr) Args() []Expr { return e.appendArgs(nil) }

// mostUsualArgs is the rank of nearly every load.
const mostUsualArgs = 6

func (e Expr) appendArgs(args []Expr) []Expr {
	d := e.data()
	if d.kind == KindLoad {
		for list := d.a.data(); list.kind == kindList; list = list.b.data() {
			args = append(args, list.a)
		}
		return args
	}
	for _, arg := range [...]Expr{d.a, d.b, d.c} {
		if arg.Exists() {
			args = append(args, arg)
		}
	}
	return args
}

// Constant returns e's value if it is the same in every run.
func (e Expr) Constant() (Scalar, bool) {
	d := e.data()
	if d.kind == KindFloat {
		return Scalar{Float: math.Float64frombits(d.number)}, true
	}
	n, static := d.dim.Static()
	return Scalar{Int: int64(n)}, static && d.kind == KindInt
}

// Is reports whether e is the constant n.
func (e Expr) Is(n float64) bool {
	s, ok := e.Constant()
	return ok && s.Float+float64(s.Int) == n
}

// Literal returns x as an expression for type t. x is a Go number, a bool, a Dim, a Scalar or already an Expr.
func Literal(t tensor.DType, x any) Expr {
	t = t.Compute()
	switch x := x.(type) {
	case Expr:
		return x
	case Scalar:
		if t.IsFloat() {
			return intern(exprData{kind: KindFloat, dtype: t, number: math.Float64bits(x.Float)})
		}
		if t == Coordinate && x.Int >= 0 && x.Int < int64(len(smallCoordinates)) {
			return smallCoordinates[x.Int]
		}
		return intern(exprData{kind: KindInt, dtype: t, dim: sym.Const(int(x.Int))})
	case sym.Dim:
		if size, static := x.Static(); static && t == Coordinate && size == int(int32(size)) {
			return Literal(t, size)
		}
		return intern(exprData{kind: KindInt, dtype: tensor.Int64, dim: x}).Cast(t)
	case bool:
		return Literal(t, truth[int64](x))
	case int:
		return Literal(t, int64(x))
	case int64:
		return Literal(t, Scalar{Int: x}.Convert(tensor.Int64, t))
	case float32:
		return Literal(t, float64(x))
	}
	return Literal(t, Scalar{Float: x.(float64)}.Convert(tensor.Float64, t))
}

// Interning these again and again would slow the loading of large models.
var smallCoordinates = func() (table [1 << 10]Expr) {
	for i := range table {
		table[i] = intern(exprData{kind: KindInt, dtype: Coordinate, dim: sym.Const(i)})
	}
	return table
}()

// Coord returns an int or a Dim as a coordinate.
func Coord(x any) Expr { return Literal(Coordinate, x) }

// Axis returns the coordinate along an axis of the value being defined.
func Axis(i int) Expr { return intern(exprData{kind: KindAxis, dtype: Coordinate, number: uint64(i)}) }

// Result stands, in an epilogue, for a result of the primitive itself.
func Result(t tensor.DType, i int) Expr {
	return intern(exprData{kind: KindResult, dtype: t.Compute(), number: uint64(i)})
}

// Fault fails the run if it is evaluated. The message never reaches a kernel's source.
func Fault(t tensor.DType, message string) Expr {
	return intern(exprData{kind: KindFault, dtype: t.Compute(), text: message})
}

// Select evaluates one of two expressions, so it can guard a load. One of them may be anything that Literal takes.
func Select(condition Expr, yes, no any) Expr {
	typed, ok := yes.(Expr)
	if !ok {
		typed = no.(Expr)
	}
	a, b := Literal(typed.Type(), yes), Literal(typed.Type(), no)
	requireSameType("select", a, b)
	switch {
	case condition.Type() != tensor.Bool:
		status.Throw(status.InvalidGraph, "a condition must be bool, not %v", condition.Type())
	case condition.Is(0):
		return b
	case condition.Is(1), a == b:
		return a
	}
	return intern(exprData{kind: KindSelect, dtype: a.Type(), a: condition, b: a, c: b})
}

// Cast converts e, and rounds it as storing it as t would.
func (e Expr) Cast(t tensor.DType) Expr {
	if e.Type() == t {
		return e
	}
	if s, ok := e.Constant(); ok {
		return Literal(t, s.Convert(e.Type(), t))
	}
	if e.Kind() == KindInt && holdsDims(t) {
		return intern(exprData{kind: KindInt, dtype: t, dim: e.Dim()})
	}
	return intern(exprData{kind: KindCast, dtype: t.Compute(), a: e, number: uint64(t)})
}

// Encode returns the bits of e as a float of type t, in a uint64 for float64 and otherwise a uint32.
func (e Expr) Encode(t tensor.DType) Expr {
	if s, ok := e.Constant(); ok {
		return Literal(bitsType(t), s.Encode(t))
	}
	return intern(exprData{kind: KindEncode, dtype: bitsType(t), a: e, number: uint64(t)})
}

// Decode returns the float of type t whose bits are the unsigned integer e.
func (e Expr) Decode(t tensor.DType) Expr {
	if s, ok := e.Constant(); ok {
		return Literal(t, s.Decode(t))
	}
	return intern(exprData{kind: KindDecode, dtype: t.Compute(), a: e.Cast(bitsType(t)), number: uint64(t)})
}

func bitsType(t tensor.DType) tensor.DType {
	if t == tensor.Float64 {
		return tensor.Uint64
	}
	return tensor.Uint32
}

func holdsDims(t tensor.DType) bool { return t == tensor.Int32 || t == tensor.Int64 }

// Apply returns f(e), or f(e, x) for an x that Literal takes.
func (e Expr) Apply(f *Func, x ...any) Expr {
	f.require(e.Type())
	d := exprData{kind: KindApply, dtype: e.Type(), fn: f, a: e}
	if len(x) > 0 {
		d.b = Literal(e.Type(), x[0])
		requireSameType(f.Name, e, d.b)
	}
	if f.Test {
		d.dtype = tensor.Bool
	}
	if simpler := simplify(d); simpler.Exists() {
		return simpler
	}
	return intern(d)
}

func requireSameType(what string, a, b Expr) {
	if a.Type() != b.Type() {
		status.Throw(status.InvalidGraph, "%s needs operands of one type, not %v and %v", what, a.Type(), b.Type())
	}
}
