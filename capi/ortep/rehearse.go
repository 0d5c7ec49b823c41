package ortep

// #include "bridge.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/clbackend"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/lower"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/passes"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A rehearsal compiles single nodes as a first run would, short of the driver's compiler. Once a partition has been
// claimed it can't be handed back, so whatever the engine would refuse must be found before.
type rehearsal struct {
	backend          *clbackend.Backend
	noHostEvaluation bool
	// verdicts has one for each kind of node, since a model's layers repeat.
	verdicts map[string]error
}

// An operand is an input of a node. A constant has its tensor if its elements may matter.
type operand struct {
	onnx.ValueInfo
	constant *tensor.Tensor
}

// Constants up to this size may be shapes, axes or scales. Larger ones are weights, and only their types matter.
const largestSetting = 4 << 10

// check returns the reason why a node would fail its first run, or nil. Its subgraphs' nodes are checked one by one.
// top is the translated model, and g the node's graph in it.
func (r *rehearsal) check(top *onnx.Model, g *onnx.Graph, source ref, node *onnx.Node) error {
	if node.Op == "Scan" && top.Opsets[""] < 9 {
		return status.Errorf(status.NotImplemented, "before opset 9, only some sizes of batch are supported")
	}
	if get[int](C.OrtApi_Node_GetNumSubgraphs, source) > 0 {
		return nil
	}
	model := onnx.NewModel("")
	model.Opsets, model.Graph = top.Opsets, &onnx.Graph{Nodes: []*onnx.Node{node}}
	if lower.Supports(model, node) != nil {
		return nil // The judge says so, in its own words.
	}
	for _, output := range present(outputsOf(source)) {
		model.Graph.Outputs = append(model.Graph.Outputs, describe(output))
	}
	var operands []operand
	for _, input := range present(inputsOf(source)) {
		// ORT can't load an outer graph's external data for a subgraph, so the translator's constants are used.
		info := describe(input)
		constant := g.Initializers[info.Name]
		if constant == nil && isConstant(input) {
			constant = top.Graph.Initializers[info.Name]
		}
		operands = append(operands, r.operandOf(info, constant))
	}
	key := kindOf(node, operands, model.Graph.Outputs)
	if _, known := r.verdicts[key]; !known {
		r.verdicts[key] = r.verdict(model, operands)
	}
	return r.verdicts[key]
}

func (r *rehearsal) operandOf(info onnx.ValueInfo, constant *tensor.Tensor) operand {
	o := operand{ValueInfo: info}
	if constant == nil {
		return o
	}
	o.Type = onnx.Type{Elem: constant.Type, HasShape: true}
	for _, size := range constant.Shape {
		o.Type.Shape = append(o.Type.Shape, onnx.Dim{Size: size})
	}
	// Only a constant can be split between buffers.
	if bytes := len(constant.Data); bytes <= largestSetting || bytes > r.backend.MaxAlloc() {
		o.constant = constant
	}
	return o
}

// kindOf spells all that a verdict depends on.
func kindOf(node *onnx.Node, operands []operand, outputs []onnx.ValueInfo) string {
	var key strings.Builder
	fmt.Fprintln(&key, node.Domain, node.Op)
	for _, a := range slices.SortedFunc(slices.Values(node.Attributes), func(a, b *onnx.Attribute) int { return strings.Compare(a.Name, b.Name) }) {
		fmt.Fprintln(&key, a.Name, a.Int, a.Float, a.Ints, a.Floats, a.String, a.Strings, a.Tensor)
	}
	for _, name := range slices.Concat(node.Inputs, []string{""}, node.Outputs) {
		fmt.Fprint(&key, name != "")
	}
	for _, o := range operands {
		fmt.Fprintln(&key, o.Type)
		if o.constant != nil && o.Type.Elem.IsInteger() && len(o.constant.Data) <= largestSetting {
			key.Write(o.constant.Data)
		}
	}
	for _, output := range outputs {
		fmt.Fprintln(&key, output.Type.Elem)
	}
	return key.String()
}

// verdict tries two guesses at the sizes that aren't declared. A failure counts only if they can't be to blame.
func (r *rehearsal) verdict(model *onnx.Model, operands []operand) (verdict error) {
	for _, size := range []int{16, 1} {
		g := &guesser{scope: sym.NewScope(), size: size, noHostEvaluation: r.noHostEvaluation}
		err := status.Attempt(func() { r.compile(model, operands, g) })
		switch {
		case err == nil || errors.Is(err, errOnHost):
			return nil
		case status.CodeOf(err) == status.NotImplemented || !g.mattered():
			verdict = err
		}
	}
	return verdict
}

func (r *rehearsal) compile(model *onnx.Model, operands []operand, g *guesser) {
	inputs := map[string]ir.Value{}
	for i, o := range operands {
		if o.constant != nil {
			inputs[o.Name] = ir.Constant(o.constant)
		} else {
			inputs[o.Name] = ir.Input(i, o.Type.Elem, g.shape(o.Type))
		}
	}
	g.start = g.scope.Mark()
	var names []string
	for _, output := range model.Graph.Outputs {
		names = append(names, output.Name)
	}
	results := must(lower.Graph(model, inputs, names, g))
	for i, result := range results {
		if declared := model.Graph.Outputs[i]; result.Type != declared.Type.Elem {
			status.Throw(status.NotImplemented, "%q would be %v, not %v", declared.Name, result.Type, declared.Type.Elem)
		}
	}
	accepts := func(v ir.Value) bool {
		_, err := r.backend.Select(v, ir.Uses{})
		return err == nil
	}
	largest := max(r.backend.MaxAlloc()/device.Alignment, 1) * device.Alignment
	results = passes.Split(passes.Optimise(results, accepts), largest)
	for _, t := range must(plan.Compile(context.Background(), r.backend.WithoutCompiler(), results, new(plan.Checks))).Tensors {
		if count, fixed := t.Count.Static(); fixed && t.Value.Type.Bytes(count) > largest {
			status.Throw(status.OutOfMemory, "a tensor of %d bytes is above the device's largest allocation, %d", t.Value.Type.Bytes(count), largest)
		}
	}
}

// errOnHost ends the rehearsal of a node that the host directs.
var errOnHost = errors.New("it needs a real run")

// A guesser is a lower.Tracer without a run. It makes up whatever it is asked.
type guesser struct {
	scope            *sym.Scope
	size             int
	noHostEvaluation bool
	// start is the scope before lowering. madeUp says that something was guessed which the scope doesn't follow.
	start  sym.Mark
	madeUp bool
}

// mattered reports whether anything has depended on a guess.
func (g *guesser) mattered() bool { return g.madeUp || g.scope.Mark() != g.start }

func (g *guesser) shape(t onnx.Type) sym.Shape {
	g.madeUp = g.madeUp || !t.HasShape
	var shape sym.Shape
	for _, size := range guessShape(t, unknownRank, -1) {
		switch {
		case size >= 0:
			shape = append(shape, sym.Const(size))
		case g.size == 1: // As in a run, that is never a symbol.
			shape, g.madeUp = append(shape, sym.Const(1)), true
		default:
			shape = append(shape, g.scope.Symbol(g.size))
		}
	}
	return shape
}

func (g *guesser) Sizes(v ir.Value, _ []ir.Value) sym.Shape {
	g.madeUp = true
	return sym.ShapeOf(slices.Repeat([]int{1}, v.Shape.Count().Fix()))
}

func (g *guesser) Call(call lower.Call, _ []ir.Value) []ir.Value {
	if call.Computes != "" && g.noHostEvaluation {
		status.Throw(status.NotImplemented, "it computes on the host, but the option host_evaluation is off")
	}
	panic(status.Errorf(status.Fail, "%w", errOnHost))
}

func (*guesser) Function(lower.Body) lower.Function { return nil }
func (*guesser) Profiling() bool                    { return false }
func (*guesser) Target() ir.Target                  { return ir.Target{} }
func (*guesser) Proceed()                           {}
