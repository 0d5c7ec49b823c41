package ortep

import (
	"context"
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// typicalSize stands for the sizes above 1, which share most of their kernels.
const typicalSize = 32

// precompile runs a partition on zeros, and returns the programs that it used. Whatever it misses is compiled by the
// run that needs it.
func (p *provider) precompile(model *onnx.Model) map[string]string {
	bundle := program.NewBundle()
	if model.HasLoops() {
		status.Logf(status.Warning, "a partition with a Loop is saved without programs, since a run on made-up inputs might never end")
		return bundle.Contents()
	}
	// A program holds the kernels that earlier runs haven't needed, so both orders are tried.
	orders := [][]int{{1}}
	if slices.ContainsFunc(model.Graph.Inputs, func(input onnx.ValueInfo) bool { return slices.Contains(p.shapeOf(input.Type, -1), -1) }) {
		orders = [][]int{{1, typicalSize}, {typicalSize, 1}}
	}
	var failure error
	for _, sizes := range orders {
		failure = status.Attempt(func() { p.runOnZeros(model, bundle, sizes) })
	}
	if len(bundle.Contents()) == 0 && failure != nil {
		status.Logf(status.Warning, "a partition is saved without programs, since it can't run on made-up inputs; "+
			"the option dimensions gives their sizes: %v", failure)
	}
	return bundle.Contents()
}

func (p *provider) shapeOf(t onnx.Type, unknown int) []int {
	shape, fixed := guessShape(t, unknownRank, unknown), p.options.Dimensions.Sizes()
	for axis, dim := range t.Shape {
		if size, given := fixed[dim.Name]; given {
			shape[axis] = size
		}
	}
	return shape
}

// runOnZeros throws the last failure, after it has tried every size.
func (p *provider) runOnZeros(model *onnx.Model, bundle *program.Bundle, sizes []int) {
	backend := p.memory.newBackend(p.options)
	defer backend.Close()
	backend.UseBundle(bundle)
	engine := must(session.New(model, backend, p.options))
	defer engine.Close()
	var outputs []session.Output
	for _, output := range model.Graph.Outputs {
		outputs = append(outputs, session.Output{Name: output.Name})
	}
	var err error
	for _, size := range sizes {
		inputs := map[string]*device.Value{}
		for _, input := range model.Graph.Inputs {
			inputs[input.Name] = &device.Value{Tensor: *tensor.New(input.Type.Elem, p.shapeOf(input.Type, size)...)}
		}
		_, err = engine.Run(context.Background(), inputs, outputs)
	}
	status.Check(err)
}
