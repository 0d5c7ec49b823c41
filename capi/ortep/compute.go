package ortep

// #include "bridge.h"
import "C"

import (
	"context"

	"github.com/ort-cl/ort_cl/clbackend"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// fused is a partition of ORT's graph, loaded as a model of its own.
type fused struct {
	provider *provider
	// backend is the provider's, unless the partition has brought its programs.
	backend *clbackend.Backend
	model   *onnx.Model
	engine  *session.Session
	// sources has the node's input for each of the model's, and outputs the model's output for each of the node's.
	sources []int
	outputs []string
}

func (f *fused) close() {
	if f.engine != nil {
		f.engine.Close()
	}
	if f.model != nil {
		f.model.Close()
	}
	if f.backend != f.provider.backend {
		f.backend.Close()
	}
	f.provider.users.Release()
}

//export epCompute
func epCompute(handle C.uintptr_t, kernelContext ref) ref {
	return enter(func() { objectOf[*fused](handle).run(newRunContext(), kernelContext) })
}

func (f *fused) run(ctx context.Context, kernelContext ref) {
	graph := f.model.Graph
	inputs := make(map[string]*device.Value, len(graph.Inputs))
	for i, input := range graph.Inputs {
		v := inputOf(kernelContext, f.sources[i])
		if !f.canAddress(v, input.Name) {
			v = v.onHost()
		}
		inputs[input.Name] = &device.Value{Tensor: v.Tensor, Region: v.region}
	}
	outputs := make([]session.Output, len(f.outputs))
	var afterwards []func()
	for i, name := range f.outputs {
		outputs[i] = session.Output{Name: name, Place: func(shape []int) (into *device.Value, err error) {
			defer status.Catch(&err)
			v := outputOf(kernelContext, i, shape)
			if !f.canAddress(v, name) {
				target := v
				v = view{Tensor: *tensor.New(v.Type, v.Shape...), bytes: v.bytes}
				afterwards = append(afterwards, func() { v.copyTo(target) })
			}
			return &device.Value{Tensor: v.Tensor, Region: v.region}, nil
		}}
	}
	must(f.engine.Run(ctx, inputs, outputs))
	for _, deliver := range afterwards {
		deliver()
	}
}

// canAddress is false for a tensor that a program has placed at an odd offset, which goes by way of the host.
func (f *fused) canAddress(v view, name string) bool {
	if own := f.provider.memory; v.memory != nil && v.memory != own {
		status.Throw(status.InvalidArgument, "%q is on device %v, but the session runs on %v", name, v.memory.device, own.device)
	}
	return v.region.Offset%device.Alignment == 0
}
