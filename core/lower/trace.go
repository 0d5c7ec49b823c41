package lower

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/interp"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Tracer is the run during which a graph is lowered. Each question ends a segment: what it needs is computed, in this
// run and in every later one, before the rest. live lists the values that the rest may read. Its methods throw.
type Tracer interface {
	// Sizes returns a symbol for each element of a small tensor of integers or bools.
	Sizes(v ir.Value, live []ir.Value) sym.Shape
	// Call returns the results of a step on the host, with symbols for their dimensions.
	Call(call Call, live []ir.Value) []ir.Value
	// Function returns a handle for running body, which is traced whenever it meets new kinds of argument.
	Function(body Body) Function
	// Profiling reports whether values are to remember their nodes.
	Profiling() bool
	// Target describes the device.
	Target() ir.Target
	// Proceed throws if the run has been cancelled.
	Proceed()
}

// Body lowers a function. It must not use the values or dimensions of another trace, unless they are fixed.
type Body func(args []ir.Value, t Tracer) []ir.Value

// Function is a Body and whatever has been compiled for it.
type Function any

// Call is a step that the host takes in every run: a loop, or an operator on containers or strings.
type Call struct {
	Args []ir.Value
	// Run may throw. Its arguments and results may be on the device.
	Run func(m Machine, args []*tensor.Tensor) []*tensor.Tensor
	// Node describes the node for errors.
	Node string
	// Computes is the node's operator if the host computes its elements, and empty if it only directs the device.
	Computes string
}

// Machine is the device as a Call sees it. Its methods throw.
type Machine interface {
	Run(f Function, args ...*tensor.Tensor) []*tensor.Tensor
	// Read returns a tensor on the host.
	Read(t *tensor.Tensor) *tensor.Tensor
	// Stack joins tensors of one shape along a new first axis.
	Stack(parts []*tensor.Tensor) *tensor.Tensor
	// Keep says that of the tensors that this Call has made, only these are still needed.
	Keep(live ...[]*tensor.Tensor)
	// Draw returns how many times it has been called in this session.
	Draw() int64
}

// longestQuestion bounds the tensors that decide shapes. The longest in practice hold the sizes of a Split.
const longestQuestion = 1 << 16

// dims returns the integers in v. Those that come from shapes stay symbolic, and others become new symbols.
// keep lists values that the lowering has made and will use again.
func (n *Node) dims(v ir.Value, keep ...ir.Value) sym.Shape {
	if !v.Type.IsInteger() && v.Type != tensor.Bool || !v.Shape.Count().AtMost(longestQuestion) {
		invalid("got %v %v, want a few integers", v.Type, v.Shape)
	}
	if dims, ok := interp.Dims(v); ok {
		return dims
	}
	if v.IsFixed() {
		if folded := interp.Fold(v); folded != nil {
			return n.dims(ir.Constant(folded))
		}
	}
	return n.scope.tracer.Sizes(v, n.scope.live(keep))
}

// size returns the one integer in v.
func (n *Node) size(v ir.Value, keep ...ir.Value) sym.Dim { return n.dims(v.Reshape(), keep...)[0] }

// sizeOf returns a number that doesn't depend on coordinates, rounded toward zero.
func (n *Node) sizeOf(e ir.Expr) sym.Dim {
	return n.size(ir.Full(tensor.Int64, sym.Shape{}, e.Cast(tensor.Int64)))
}

// holds returns the one bool in v, and guards the answer.
func (n *Node) holds(v ir.Value) bool { return !n.size(v).Equal(0) }

// floats returns the numbers in v. Other numbers will compile again.
func (n *Node) floats(v ir.Value) []float64 {
	t := tensor.Float32
	if v.Type == tensor.Float64 {
		t = v.Type
	}
	bits := ir.Zip(tensor.Int64, func(x ...ir.Expr) ir.Expr { return x[0].Cast(t).Encode(t).Cast(tensor.Int64) }, v)
	var numbers []float64
	for _, code := range n.dims(bits).Fix() {
		numbers = append(numbers, t.Decode(uint64(code)))
	}
	return numbers
}

// direct has the host direct the device, or handle containers, in every run.
func (n *Node) direct(run func(Machine, []*tensor.Tensor) []*tensor.Tensor, args ...ir.Value) []ir.Value {
	return n.scope.tracer.Call(Call{Args: args, Run: run, Node: describe(n.source)}, n.scope.live(nil))
}

// onHost has the host compute the node's elements in every run. The arguments arrive on the host.
func (n *Node) onHost(run func(Machine, []*tensor.Tensor) []*tensor.Tensor, args ...ir.Value) []ir.Value {
	read := func(m Machine, args []*tensor.Tensor) []*tensor.Tensor { return run(m, each(args, m.Read)) }
	return n.scope.tracer.Call(Call{args, read, describe(n.source), n.source.Op}, n.scope.live(nil))
}

// function compiles body apart from the graph around it. body's node has the attributes of n, but no inputs.
func (n *Node) function(body func(n *Node, args []ir.Value) []ir.Value) Function {
	source, outer, repeats := n.source, n.scope, n.repeats
	return outer.tracer.Function(func(args []ir.Value, t Tracer) []ir.Value {
		inner := &scope{model: outer.model, opsets: outer.opsets, caller: outer.caller, tracer: t, repeats: repeats}
		return body(inner.node(source), args)
	})
}

// capture splits values into those that a function must take as arguments, and those that it can keep as constants.
// restore puts them together again.
func capture(values []ir.Value) (args []ir.Value, restore func(args []ir.Value) []ir.Value) {
	var places []int
	var shapes [][]int
	constants := make([]ir.Value, len(values))
	for i, v := range values {
		if !v.Exists() || v.IsFixed() {
			constants[i] = v
		} else {
			args, places, shapes = append(args, v), append(places, i), append(shapes, staticSizes(v))
		}
	}
	return args, func(args []ir.Value) []ir.Value {
		all := append([]ir.Value{}, constants...)
		for i, place := range places {
			all[place] = withSizes(args[i], shapes[i])
		}
		return all
	}
}

// staticSizes returns v's shape, with -1 for the sizes that vary.
func staticSizes(v ir.Value) []int {
	return each(v.Shape, func(d sym.Dim) int {
		if size, static := d.Static(); static {
			return size
		}
		return -1
	})
}

// withSizes gives a function's argument back the constant sizes that it had outside, which kernels are faster for.
func withSizes(arg ir.Value, sizes []int) ir.Value {
	shape := sym.Shape(slices.Clone(checkLength("a carried value's shape", arg.Shape, len(sizes))))
	for axis, size := range sizes {
		if size >= 0 {
			shape[axis] = sym.Const(size)
		}
	}
	return arg.Reshape(shape)
}

// each returns f of every item.
func each[T, U any](items []T, f func(T) U) []U {
	results := make([]U, len(items))
	for i, item := range items {
		results[i] = f(item)
	}
	return results
}
