package ortep

// #include "bridge.h"
import "C"

import (
	"runtime/cgo"
	"slices"
	"unsafe"

	"github.com/ort-cl/ort_cl/clbackend"
	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/refcount"
)

// provider serves one of ORT's sessions.
type provider struct {
	options options.Options
	memory  *memory
	backend *clbackend.Backend
	// users counts the partitions too, which ORT may release before or after their provider.
	users     *refcount.Count
	contexts  contextSettings
	overrides *overrides
	rehearsal *rehearsal
	placement *placement
}

func newProvider(m *memory, opts options.Options, sessionOptions ref, config map[string]string) *provider {
	if opts.CompileFor != "" {
		status.Logf(status.Warning, "the plugin ignores compile_for, since its partitions have inputs of their own")
	}
	backend := m.newBackend(opts)
	return &provider{
		options: opts, memory: m, backend: backend, users: refcount.New(backend.Close),
		contexts: contextSettingsOf(config), overrides: newOverrides(sessionOptions),
		rehearsal: &rehearsal{backend, opts.NoHostEvaluation, map[string]error{}},
		placement: newPlacement(providerOptions(config)[C.ANNOUNCE_KEY] != ""),
	}
}

func (p *provider) close() {
	p.overrides.release()
	p.users.Close()
}

//export epCompile
func epCompile(handle C.uintptr_t, graphs, nodes *ref, count C.size_t, results, contextNodes *ref) ref {
	return enter(func() {
		p := objectOf[*provider](handle)
		for i, graph := range unsafe.Slice(graphs, count) {
			node := unsafe.Slice(nodes, count)[i]
			f := p.compile(graph, node)
			unsafe.Slice(results, count)[i] = allocated(C.new_compute_info(C.uintptr_t(cgo.NewHandle(f))))
			if p.contexts.saving {
				unsafe.Slice(contextNodes, count)[i] = p.contexts.save(f.model, p.precompile(f.model), node, modelPathOf(graph))
			}
		}
	})
}

// compile loads the graph that a node replaces.
func (p *provider) compile(graph, node ref) *fused {
	f := &fused{provider: p, backend: p.backend}
	p.users.Retain()
	defer func() {
		if f.engine == nil {
			f.close()
		}
	}()
	if nodes := nodesOf(graph); isOwnContext(nodes[0]) {
		f.loadContext(graph, nodes[0], node)
	} else {
		f.translate(graph, node)
	}
	p.placement.taken += len(f.model.Graph.Nodes)
	f.engine = must(session.New(f.model, f.backend, p.options))
	return f
}

func (f *fused) translate(graph, node ref) {
	t := newTranslator(graph, true)
	f.model = t.model
	t.fill(t.model.Graph, graph, inputsOf(node), outputsOf(node))
	if missing := t.model.Graph.Captures; len(missing) > 0 {
		status.Throw(status.Fail, "ONNX Runtime made a partition without its inputs %q", missing)
	}
	for i := range t.model.Graph.Inputs {
		f.sources = append(f.sources, i)
	}
	f.outputs = namesOf(outputsOf(node))
}

// loadContext connects a context by position, since ORT may have renamed, merged or folded the values around its node.
func (f *fused) loadContext(graph, contextNode, node ref) {
	p := f.provider
	f.model = p.contexts.open(contextNode, modelPathOf(graph))
	// A program holds the kernels that its back end hadn't met, so one that other partitions had used would miss these.
	f.backend = p.memory.newBackend(p.options)
	f.backend.UseBundle(program.BundleOf(f.model.Metadata))
	g := f.model.Graph
	var inputs []onnx.ValueInfo
	for i, value := range inputsOf(contextNode) {
		if isConstant(value) {
			constant := viewOf(C.view_value(get[ref](C.OrtApi_ValueInfo_GetInitializerValue, value))).onHost()
			g.Initializers[g.Inputs[i].Name] = &constant.Tensor
		} else {
			inputs = append(inputs, g.Inputs[i])
			f.sources = append(f.sources, slices.Index(namesOf(inputsOf(node)), describe(value).Name))
		}
	}
	g.Inputs = inputs
	for _, name := range namesOf(outputsOf(node)) {
		f.outputs = append(f.outputs, g.Outputs[slices.Index(namesOf(outputsOf(contextNode)), name)].Name)
	}
}
