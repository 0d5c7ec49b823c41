package ortep

// #include "bridge.h"
import "C"

import (
	"context"
	"runtime/cgo"
	"unsafe"

	"github.com/ort-cl/ort_cl/clbackend"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
	"github.com/ort-cl/ort_cl/internal/refcount"
)

// provider serves one of ORT's sessions.
type provider struct {
	options options.Options
	memory  *memory
	backend *clbackend.Backend
	// users counts the partitions too, which ORT may release before or after their provider.
	users     *refcount.Count
	reported  map[string]bool
	overrides *overrides
	// precompiling says that ORT wants an EPContext node for each partition.
	precompiling bool
}

func newProvider(m *memory, opts options.Options) *provider {
	backend := m.newBackend(opts)
	return &provider{options: opts, memory: m, backend: backend, users: refcount.New(backend.Close), reported: map[string]bool{}}
}

func (p *provider) close() {
	p.overrides.release()
	p.users.Close()
}

// fused is a partition of ORT's graph, loaded as a model of its own.
type fused struct {
	provider *provider
	model    *onnx.Model
	engine   *session.Session
}

func (f *fused) close() {
	if f.engine != nil {
		f.engine.Close()
	}
	f.model.Close()
	f.provider.users.Release()
}

//export epCompile
func epCompile(handle C.uintptr_t, graphs, nodes *ref, count C.size_t, results *ref) ref {
	return enter(func() {
		if objectOf[*provider](handle).precompiling {
			status.Throw(status.NotImplemented, "EPContext models can't be made; unset ep.context_enable, as compiled programs are kept in cache_dir")
		}
		for i, graph := range unsafe.Slice(graphs, count) {
			unsafe.Slice(results, count)[i] = compile(handle, graph, unsafe.Slice(nodes, count)[i])
		}
	})
}

// compile returns an OrtNodeComputeInfo for the node that replaces a graph.
func compile(owner C.uintptr_t, graph, node ref) (result ref) {
	p, t := objectOf[*provider](owner), newTranslator(graph, true)
	f := &fused{provider: p, model: t.model}
	p.users.Retain()
	defer func() {
		if result == 0 {
			f.close()
		}
	}()
	t.fill(t.model.Graph, graph, inputsOf(node), outputsOf(node))
	if missing := t.model.Graph.Captures; len(missing) > 0 {
		status.Throw(status.Fail, "ONNX Runtime made a partition without its inputs %q", missing)
	}
	f.engine = must(session.New(t.model, p.backend, p.options))
	return allocated(C.new_compute_info(C.uintptr_t(cgo.NewHandle(f)), owner))
}

//export epCompute
func epCompute(handle C.uintptr_t, kernelContext ref, terminate *C.char) ref {
	return enter(func() { objectOf[*fused](handle).run(newRunContext(terminate), kernelContext) })
}

func (f *fused) run(ctx context.Context, kernelContext ref) {
	graph := f.model.Graph
	inputs := make(map[string]*session.Value, len(graph.Inputs))
	for i, input := range graph.Inputs {
		v := inputOf(kernelContext, i)
		if !f.canAddress(v, input.Name) {
			v = v.onHost()
		}
		inputs[input.Name] = &session.Value{Tensor: v.Tensor, Region: v.region}
	}
	outputs := make([]session.Output, len(graph.Outputs))
	var afterwards []func()
	for i, output := range graph.Outputs {
		outputs[i] = session.Output{Name: output.Name, Place: func(shape []int) (into *session.Value, err error) {
			defer status.Catch(&err)
			v := outputOf(kernelContext, i, shape)
			if target := v; !f.canAddress(v, output.Name) {
				v = view{Tensor: *tensor.New(v.Type, v.Shape...), bytes: v.bytes}
				afterwards = append(afterwards, func() { v.copyTo(target) })
			}
			return &session.Value{Tensor: v.Tensor, Region: v.region}, nil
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
