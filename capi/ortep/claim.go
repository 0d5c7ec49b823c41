package ortep

// #include "bridge.h"
import "C"

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ort-cl/ort_cl/core/lower"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
)

// epClaim may be called several times for a graph: ORT asks again after it has inlined functions.
//
//export epClaim
func epClaim(handle C.uintptr_t, graph, claims ref) ref {
	return enter(func() {
		p, t := objectOf[*provider](handle), newTranslator(graph, false)
		t.noDoubles, t.overrides, t.rehearsal = !p.backend.HasDoubles(), p.overrides, p.rehearsal
		parent := get[ref](C.OrtApi_Graph_GetParentNode, graph)
		// ORT asks about subgraphs first. One whose node will be claimed whole must be left as it is.
		if parent != 0 && t.judge(parent) == nil {
			return
		}
		nodes := nodesOf(graph)
		open := slices.DeleteFunc(slices.Clone(nodes), isAssigned)
		taken := p.choose(t, open, parent != 0)
		groups := partition(nodes, taken)
		left := len(open) - len(taken)
		for _, node := range open {
			if isOwnContext(node) {
				groups, left = append(groups, []ref{node}), left-1
			}
		}
		p.placement.leave(graph, parent, left)
		for _, group := range groups {
			call(C.OrtEpApi_EpGraphSupportInfo_AddNodesToFuse, claims, group, len(group), &C.fusion_options)
		}
	})
}

func isAssigned(node ref) bool { return getText(C.OrtApi_Node_GetEpName, node) != "" }

// choose returns the nodes that can run on the device, and are worth it.
func (p *provider) choose(t translator, nodes []ref, inSubgraph bool) map[ref]bool {
	taken := map[ref]bool{}
	for _, node := range slices.DeleteFunc(slices.Clone(nodes), isOwnContext) {
		if err := t.judge(node); err != nil {
			p.placement.explain(err)
		} else {
			taken[node] = true
		}
	}
	if err := p.refusesAll(t.model.Graph, inSubgraph); err != nil {
		p.placement.explain(err)
		return nil
	}
	if p.contexts.saving {
		leaveCaptured(nodes, taken)
	}
	if !p.options.SmallIslands && (inSubgraph || len(taken) < len(nodes)) {
		for _, island := range islandsOf(nodes, taken) {
			if !island.paysForItsCopies() {
				status.Logf(status.Info, "left to ONNX Runtime's other providers: %v", island)
				for _, node := range island.nodes {
					delete(taken, node)
				}
			}
		}
	}
	return taken
}

// leaveCaptured gives up the nodes whose outputs ORT's own subgraphs read. ORT saves no type for such a value, and
// then can't infer it from an EPContext node.
func leaveCaptured(nodes []ref, taken map[ref]bool) {
	captured := map[string]bool{}
	for _, node := range slices.Backward(nodes) {
		if slices.ContainsFunc(namesOf(outputsOf(node)), func(name string) bool { return captured[name] }) {
			delete(taken, node)
		}
		for _, name := range namesOf(capturesOf(node)) {
			captured[name] = captured[name] || !taken[node]
		}
	}
}

// refusesAll returns the reason why nothing in a graph can be taken, or nil. judged has the graph's constants.
func (p *provider) refusesAll(judged *onnx.Graph, isSubgraph bool) error {
	weights := 0
	for _, constant := range judged.Initializers {
		weights += constant.Type.Bytes(constant.Len())
	}
	switch device := p.memory.device; {
	case isSubgraph && bool(C.host_is_before(24, 4)):
		return errors.New("a subgraph, since before 1.24.4 the names of its partitions clash with others")
	case isSubgraph && p.contexts.saving:
		return errors.New("a subgraph, since EPContext nodes can only be saved in the main graph")
	case weights > device.GlobalMem:
		return fmt.Errorf("every node, since the weights take %d bytes and %s has %d", weights, device.Name, device.GlobalMem)
	}
	return nil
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

// partition divides the taken nodes into the fewest groups that can each run in one go. A node's stage is the most times
// that any path to it leaves the device, so no path leaves a stage and comes back. nodes are in order.
func partition(nodes []ref, taken map[ref]bool) (stages [][]ref) {
	type origin struct {
		stage    int
		onDevice bool
	}
	origins := map[string]origin{}
	for _, node := range nodes {
		here := origin{onDevice: taken[node]}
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
