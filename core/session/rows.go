package session

import (
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/lower"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// RowsAreIndependent reports whether the graph shows that inputs of these types and shapes, divided in any way along
// their first dimension, give the same outputs in parts. It reads no elements, and runs nothing.
func (s *Session) RowsAreIndependent(inputs map[string]*tensor.Tensor) bool {
	scope, values := sym.NewScope(), map[string]ir.Value{}
	var rows sym.Dim
	for _, declared := range s.model.Graph.Inputs {
		input := inputs[declared.Name]
		if input == nil || len(input.Shape) == 0 || checkType(declared.Type, input) != nil ||
			declared.Type.HasShape && declared.Type.Shape[0].Size >= 0 {
			return false
		}
		if len(values) == 0 {
			rows = scope.Symbol(input.Shape[0])
		}
		if input.Shape[0] != rows.Example() {
			return false
		}
		values[declared.Name] = ir.Input(len(values), input.Type, sym.ShapeOf(rows, input.Shape[1:]))
	}
	independent := false
	err := status.Attempt(func() {
		outputs, err := lower.Graph(s.model, values, namesOf(s.model.Graph.Outputs), straightLine{})
		status.Check(err)
		independent = len(values) > 0 && len(values) == len(inputs) && ir.RowsAreIndependent(outputs, rows)
	})
	if err != nil {
		status.Logf(status.Debug, "rows may not be independent: %v", err)
	}
	// Fewer rows must give the same graph.
	scope.ForgetBroadcasts()
	for fewer := 1; independent && fewer < rows.Example(); fewer++ {
		_, independent = scope.Bind(nil, []int{fewer}, sym.Mark{}, scope.Mark())
	}
	return independent
}

// straightLine lowers only graphs whose shapes and steps don't depend on data.
type straightLine struct{}

func dependsOnData() error {
	return status.Errorf(status.NotImplemented, "its shape or its steps depend on the data")
}

func (straightLine) Sizes(ir.Value, []ir.Value) sym.Shape   { panic(dependsOnData()) }
func (straightLine) Call(lower.Call, []ir.Value) []ir.Value { panic(dependsOnData()) }
func (straightLine) Function(lower.Body) lower.Function     { panic(dependsOnData()) }
func (straightLine) Profiling() bool                        { return false }
func (straightLine) Target() ir.Target                      { return ir.Target{} }
func (straightLine) Proceed()                               {}
