package lower

import (
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
)

// unrunItem returns a value with the type and shape that a loop's body would give an output, for a loop of no steps.
// first lowers the first step of a body that has only that output. Sizes that only running it could tell are 0.
func (n *Node) unrunItem(output onnx.ValueInfo, first func(n *Node) ir.Value) ir.Value {
	declared := output.Type
	shape := sym.Shape(each(declared.Shape, func(d onnx.Dim) sym.Dim { return sym.Const(max(d.Size, 0)) }))
	dry, inner := *n, *n.scope
	dry.scope, inner.tracer = &inner, dryRun{inner.tracer}
	var item ir.Value
	err := status.Attempt(func() { item = first(&dry) })
	n.scope.tracer.Proceed()
	switch {
	case err != nil && !declared.Elem.IsNumeric():
		return first(n)
	case err != nil:
		return ir.Full(declared.Elem, shape, 0)
	case len(shape) != item.Rank():
		return item
	}
	// A step that slices an empty input comes out smaller than a real one, so declared sizes win.
	for axis, size := range declared.Shape {
		if size.Size < 0 {
			shape[axis] = item.Dim(axis)
		}
	}
	return ir.Full(item.Type, shape, 0)
}

// A dryRun refuses to compute anything, since a step that never runs may not be able to.
type dryRun struct{ Tracer }

func (dryRun) Sizes(ir.Value, []ir.Value) sym.Shape {
	unsupported("reading sizes in a step that never runs")
	return nil
}

func (dryRun) Call(Call, []ir.Value) []ir.Value {
	unsupported("a call in a step that never runs")
	return nil
}
