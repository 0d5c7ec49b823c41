package ortep

// #include "bridge.h"
import "C"

import (
	"errors"
	"slices"

	"github.com/ort-cl/ort_cl/core/lower"
	"github.com/ort-cl/ort_cl/core/status"
)

//export epClaim
func epClaim(handle C.uintptr_t, graph, claims ref) ref {
	return enter(func() {
		p, t := objectOf[*provider](handle), newTranslator(graph, false)
		t.noDoubles, t.overrides = !p.backend.HasDoubles(), p.overrides
		parent := get[ref](C.OrtApi_Graph_GetParentNode, graph)
		// ORT asks about subgraphs first. One whose node will be claimed whole must be left as it is.
		if parent != 0 && t.judge(parent) == nil {
			return
		}
		if parent != 0 && C.host_is_before(24, 4) {
			p.report(errors.New("a subgraph, since before 1.24.4 the names of its partitions clash with others"))
			return
		}
		for _, nodes := range partition(nodesOf(graph), func(node ref) bool {
			if getText(C.OrtApi_Node_GetEpName, node) != "" {
				return false
			}
			err := t.judge(node)
			if err != nil {
				p.report(err)
			}
			return err == nil
		}) {
			call(C.OrtEpApi_EpGraphSupportInfo_AddNodesToFuse, claims, nodes, len(nodes), &C.fusion_options)
		}
	})
}

// judge returns the reason why a node must be left to ORT, or nil.
func (t translator) judge(node ref) error {
	return status.Attempt(func() {
		translated := t.node(t.model.Graph, node)
		status.Check(lower.Supports(t.model, translated))
		for _, name := range namesOf(capturesOf(node)) {
			if bool(C.host_is_before(27, 0)) && t.model.Graph.Initializers[name] == nil && !slices.Contains(translated.Inputs, name) {
				status.Throw(status.NotImplemented, "%v: before 1.27 a partition isn't given %q, which only a subgraph reads", translated, name)
			}
		}
	})
}

// partition divides the supported nodes, which are in order, into the fewest groups that can each run in one go. A
// node's stage is the most times that any path to it leaves the device, so no path leaves a stage and comes back.
func partition(nodes []ref, supported func(ref) bool) (stages [][]ref) {
	type origin struct {
		stage    int
		onDevice bool
	}
	origins := map[string]origin{}
	for _, node := range nodes {
		here := origin{onDevice: supported(node)}
		for _, name := range namesOf(readsOf(node)) {
			from := origins[name]
			if from.onDevice && !here.onDevice {
				from.stage++
			}
			here.stage = max(here.stage, from.stage)
		}
		for _, name := range namesOf(outputsOf(node)) {
			origins[name] = here
		}
		delete(origins, "")
		if here.onDevice {
			stages = append(stages, make([][]ref, max(here.stage+1-len(stages), 0))...)
			stages[here.stage] = append(stages[here.stage], node)
		}
	}
	return slices.DeleteFunc(stages, func(stage []ref) bool { return len(stage) == 0 })
}

// report warns of the first node that a session leaves to ORT, and lists the others only on request.
func (p *provider) report(reason error) {
	switch {
	case len(p.reported) == 0:
		status.Logf(status.Warning, "left to ONNX Runtime's other providers: %v (ORT_CL_LOG=info lists any more)", reason)
	case !p.reported[reason.Error()]:
		status.Logf(status.Info, "left to ONNX Runtime's other providers: %v", reason)
	}
	p.reported[reason.Error()] = true
}
