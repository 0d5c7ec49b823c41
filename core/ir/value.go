// Package ir defines the primitives that every operator becomes, as a graph of immutable values.
package ir

import (
	"fmt"
	"slices"

	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Value is a tensor in a graph. The zero Value is an absent one.
type Value struct{ *Node }

// Node defines a Value. It never changes once it is in a graph.
type Node struct {
	// Type is the type that the model declares. Between primitives a narrow float may be kept as float32.
	Type  tensor.DType
	Shape sym.Shape
	Op    Primitive
	// Operands are a composite's inputs. Optional ones may be absent.
	Operands []Value
	// Body computes one element of a Map, or one term of a Reduce.
	Body Expr
	// Over holds the extents that a Reduce runs over. In Body their axes follow those of Shape.
	Over sym.Shape
	// Epilogue, on the primitives that have one, turns their Results into the element that is stored.
	Epilogue Expr

	inputs  []Value
	origins []Origin
	fixed   bool
}

// Primitive is a comparable description of an operation, apart from its inputs.
type Primitive interface{ Name() string }

// Composite is a primitive with written kernels.
type Composite interface {
	Primitive
	// Decompose returns the same value in simpler primitives. That is its fallback, and its definition in tests.
	Decompose(v Value) Value
}

// New returns the value that n defines.
func New(n Node) Value {
	n.inputs = nil
	add := func(v Value) {
		if v.Exists() && !slices.Contains(n.inputs, v) {
			n.inputs = append(n.inputs, v)
		}
	}
	for _, operand := range n.Operands {
		add(operand)
	}
	for _, load := range append(n.Body.Find(KindLoad), n.Epilogue.Find(KindLoad)...) {
		add(load.Source())
	}
	n.fixed = n.isFixed()
	return Value{&n}
}

// Exists reports whether v is present.
func (v Value) Exists() bool { return v.Node != nil }

// Inputs returns the distinct values that v reads.
func (v Value) Inputs() []Value { return v.inputs }

// ExampleBytes returns the size of the elements in the run that is being traced, and in every run for a constant.
func (v Value) ExampleBytes() int { return v.Type.Bytes(v.Shape.Count().Example()) }

// Rank returns the number of dimensions.
func (v Value) Rank() int { return len(v.Shape) }

// Dim returns one dimension. A negative axis counts from the end.
func (v Value) Dim(axis int) sym.Dim {
	if axis < 0 {
		axis += v.Rank()
	}
	return v.Shape[axis]
}

// With returns a changed copy of v.
func (v Value) With(change func(*Node)) Value {
	n := *v.Node
	n.Operands = slices.Clone(n.Operands)
	change(&n)
	return New(n)
}

// WithOp returns a copy of v with another primitive.
func (v Value) WithOp(op Primitive) Value { return v.With(func(n *Node) { n.Op = op }) }

// WithLoads returns v with each load replaced by what f returns, or kept where that is no expression.
func (v Value) WithLoads(f func(source Value, at []Expr) Expr) Value {
	replace := func(old Expr, at []Expr) Expr {
		if old.Kind() == KindLoad {
			return f(old.Source(), at)
		}
		return Expr{}
	}
	body, epilogue := v.Body.Replace(replace), v.Epilogue.Replace(replace)
	if body == v.Body && epilogue == v.Epilogue {
		return v
	}
	return v.With(func(n *Node) { n.Body, n.Epilogue = body, epilogue })
}

// WithInputs returns v with each input replaced by an equivalent value.
func (v Value) WithInputs(f func(Value) Value) Value {
	if !slices.ContainsFunc(v.inputs, func(input Value) bool { return f(input) != input }) {
		return v
	}
	if v.Op == (ViewOp{}) {
		return f(v.Operands[0]).Reshape(v.Shape)
	}
	return v.WithLoads(func(source Value, at []Expr) Expr { return f(source).At(at...) }).With(func(n *Node) {
		for i, operand := range n.Operands {
			if operand.Exists() {
				n.Operands[i] = f(operand)
			}
		}
	})
}

func (v Value) String() string { return fmt.Sprintf("%s %v %v", v.Op.Name(), v.Type, v.Shape) }

func invalid(format string, args ...any) { status.Throw(status.InvalidArgument, format, args...) }

// InputOp is an input of the graph.
type InputOp struct{ Index int }

// ConstantOp is a tensor on the host.
type ConstantOp struct{ Tensor *tensor.Tensor }

// WeightOp is a constant that the device computes once from Recipe, and keeps under Key for every plan of a session.
// An implementation that wants a constant in a layout of its own makes one with no Key.
type WeightOp struct {
	Key    string
	Recipe Value
}

// ScratchOp is memory that the launches of one implementation pass to each other.
type ScratchOp struct{}

// Name implements Primitive.
func (InputOp) Name() string { return "Input" }

// Name implements Primitive.
func (ConstantOp) Name() string { return "Constant" }

// Name implements Primitive.
func (WeightOp) Name() string { return "Weight" }

// Name implements Primitive.
func (ScratchOp) Name() string { return "Scratch" }

// Input returns a graph's input.
func Input(index int, t tensor.DType, shape sym.Shape) Value {
	return New(Node{Type: t, Shape: shape, Op: InputOp{index}})
}

// Constant returns a tensor as a value.
func Constant(t *tensor.Tensor) Value {
	return New(Node{Type: t.Type, Shape: sym.ShapeOf(t.Shape), Op: ConstantOp{t}})
}

// Scratch returns uninitialised memory.
func Scratch(t tensor.DType, shape ...any) Value {
	return New(Node{Type: t, Shape: sym.ShapeOf(shape...), Op: ScratchOp{}})
}

// IsGiven reports whether v is in memory before a run starts.
func (v Value) IsGiven() bool {
	_, input := v.Base().Op.(InputOp)
	return input || v.IsConstant()
}

// IsConstant reports whether v is a Constant, a Weight or a view of one.
func (v Value) IsConstant() bool {
	switch v.Base().Op.(type) {
	case ConstantOp, WeightOp:
		return true
	}
	return false
}

// InFile reports whether v is a Constant that the host must not read, or a view of one.
func (v Value) InFile() bool {
	constant, ok := v.Base().Op.(ConstantOp)
	return ok && constant.Tensor.InFile()
}

// IsFixed reports whether v is the same in every run: it depends on no input and on no symbolic dimension.
func (v Value) IsFixed() bool { return v.fixed }

func (n *Node) isFixed() bool {
	symbolic := func(e Expr) bool {
		_, constant := e.Constant()
		return !constant
	}
	_, input := n.Op.(InputOp)
	return !input && !slices.ContainsFunc(n.inputs, func(v Value) bool { return !v.fixed }) &&
		n.Shape.Static() && n.Over.Static() && !slices.ContainsFunc(n.Body.Find(KindInt), symbolic)
}
