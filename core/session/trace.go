package session

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/interp"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/lower"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Trace is the run that a variant is being compiled for. Whatever is asked of it becomes an assumption.
type Trace struct {
	assumptions
	lane  *Lane
	given []*Value
	dims  []sym.Dim // by symbol
}

// newTrace returns the inputs as values. Dimensions share a symbol if they have the same name and the same size.
func newTrace(l *Lane, declared []onnx.ValueInfo, given []*Value) (*Trace, []ir.Value) {
	t := &Trace{assumptions: assumptions{scope: sym.NewScope()}, lane: l, given: given}
	named := map[onnx.Dim]int{}
	values := make([]ir.Value, len(given))
	for i, input := range given {
		assumed, shape := inputAssumption{dtype: input.Type, size: -1}, sym.Shape{}
		for axis, size := range input.Shape {
			dim := onnx.Dim{Size: -1}
			if axis < len(declared[i].Type.Shape) {
				dim = declared[i].Type.Shape[axis]
			}
			if dim.Size >= 0 || isSpecial(size) {
				assumed.dims, shape = append(assumed.dims, extent{-1, size}), append(shape, sym.Const(size))
				continue
			}
			dim.Size = size
			if _, known := named[dim]; !known || dim.Name == "" {
				named[dim] = t.newSymbol(size)
			}
			assumed.dims, shape = append(assumed.dims, extent{symbol: named[dim]}), append(shape, t.dims[named[dim]])
		}
		t.inputs, values[i] = append(t.inputs, assumed), ir.Input(i, input.Type, shape)
	}
	return t, values
}

// noteAliases records which results are written to an input's memory.
func (t *Trace) noteAliases(results []ir.Value, outputs []Output) error {
	if _, err := t.bindInputs(t.lane, t.given); err != nil {
		return err
	}
	for i := range outputs {
		if err := outputs[i].place(results[i].Shape, t.lane.env); err != nil {
			return err
		}
		t.aliases = append(t.aliases, aliasOf(outputs[i], t.given))
	}
	return nil
}

func (t *Trace) newSymbol(example int) int {
	t.dims = append(t.dims, t.scope.Symbol(example))
	t.symbols++
	return t.symbols - 1
}

// Model returns outputs of the session's model as functions of its inputs.
func (t *Trace) Model(inputs map[string]ir.Value, outputs []string) ([]ir.Value, error) {
	return lower.Graph(t.lane.session.model, inputs, outputs, t)
}

// Contents implements lower.Data.
func (t *Trace) Contents(v ir.Value) *tensor.Tensor {
	inputs := make([]*tensor.Tensor, len(t.given))
	for _, i := range interp.NeedsInputs(v) {
		host := t.input(i)
		inputs[i] = &tensor.Tensor{Type: host.Type, Shape: slices.Clone(host.Shape), Data: slices.Clone(host.Data)}
		t.inputs[i].contents = inputs[i]
	}
	result, err := interp.Evaluate(v, inputs...)
	if err != nil {
		status.Throw(status.CodeOf(err), "%w", err)
	}
	return result
}

// Size implements lower.Data.
func (t *Trace) Size(v ir.Value) sym.Dim {
	op, isInput := v.Base().Op.(ir.InputOp)
	if !v.Type.IsInteger() {
		status.Throw(status.InvalidArgument, "a size is %v, want an integer", v.Type)
	}
	if !isInput {
		return sym.Const(int(t.Contents(v).Int(0)))
	}
	if assumed := &t.inputs[op.Index]; assumed.size < 0 {
		assumed.size = t.newSymbol(int(t.input(op.Index).Int(0)))
	}
	return t.dims[t.inputs[op.Index].size]
}

func (t *Trace) input(i int) *tensor.Tensor {
	host, err := t.lane.contents(t.given[i])
	if err != nil {
		status.Throw(status.CodeOf(err), "%w", err)
	}
	return host
}
