package lower

import (
	"github.com/ort-cl/ort_cl/core/interp"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Data answers questions about what tensors hold in the run being compiled.
type Data interface {
	// Contents returns v's elements. Other contents will compile again.
	Contents(v ir.Value) *tensor.Tensor
	// Size returns the one integer in v as a dimension, which may differ from run to run.
	Size(v ir.Value) sym.Dim
}

// Graph is Trace for a model that runs as one segment.
func Graph(model *onnx.Model, inputs map[string]ir.Value, outputs []string, data Data) ([]ir.Value, error) {
	return Trace(model, inputs, outputs, oneSegment{data})
}

type oneSegment struct{ data Data }

func (s oneSegment) Sizes(v ir.Value, _ []ir.Value) sym.Shape {
	if v.Rank() == 0 {
		return sym.Shape{s.data.Size(v)}
	}
	dims, _ := interp.Dims(ir.Constant(s.data.Contents(v)))
	return dims
}

func (oneSegment) Call(Call, []ir.Value) []ir.Value {
	unsupported("a step on the host")
	return nil
}

func (oneSegment) Function(body Body) Function { return body }
