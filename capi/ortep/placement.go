package ortep

// #include "bridge.h"
import "C"

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/ort-cl/ort_cl/core/status"
)

// placement tells the user which of a session's nodes run where.
type placement struct {
	// summarises says that the session will be announced in one line, which takes the place of a warning.
	summarises bool
	explained  map[string]bool
	model      string
	taken      int
	// left counts the nodes of each graph that stay with ORT.
	left map[string]int
}

func newPlacement(summarises bool) *placement {
	return &placement{summarises: summarises, explained: map[string]bool{}, left: map[string]int{}, model: "a model in memory"}
}

// explain warns of the first node that a session leaves to ORT, and lists the others only on request.
func (p *placement) explain(reason error) {
	switch {
	case len(p.explained) == 0 && !p.summarises:
		status.Logf(status.Warning, "left to ONNX Runtime's other providers: %v (ORT_CL_LOG=info lists any more)", reason)
	case !p.explained[reason.Error()]:
		status.Logf(status.Info, "left to ONNX Runtime's other providers: %v", reason)
	}
	p.explained[reason.Error()] = true
}

// leave replaces any earlier count for the graph. ORT's pointers differ from call to call, so names tell graphs apart.
func (p *placement) leave(graph, parent ref, count int) {
	key := ""
	if parent != 0 {
		outputs := list(C.OrtApi_Graph_GetNumOutputs, C.OrtApi_Graph_GetOutputs, graph)
		key = fmt.Sprint(namesOf(outputsOf(parent)), getText(C.OrtApi_Graph_GetName, graph), namesOf(outputs))
	} else if path := modelPathOf(graph); path != "" {
		p.model = fmt.Sprintf("%q", filepath.Base(path))
	}
	p.left[key] = count
}

// epAnnounce is called once a session has been made, by whoever put the plugin in it unasked.
//
//export epAnnounce
func epAnnounce(handle C.uintptr_t) ref {
	return enter(func() {
		p := objectOf[*provider](handle)
		if status.Logging(status.Warning) {
			fmt.Fprintln(os.Stderr, "ort_cl:", p.placement.summary(p.memory.device.Name))
		}
	})
}

func (p *placement) summary(device string) string {
	const why = " (ORT_CL_LOG=info says why)"
	left := 0
	for _, count := range p.left {
		left += count
	}
	switch {
	case p.taken == 0:
		return fmt.Sprintf("%s runs on the CPU, where %d of %d nodes stay%s", p.model, left, left, why)
	case left == 0:
		return fmt.Sprintf("%s runs on OpenCL device %s; 0 of %d nodes stay on the CPU", p.model, device, p.taken)
	}
	return fmt.Sprintf("%s runs on OpenCL device %s; %d of %d nodes stay on the CPU%s", p.model, device, left, left+p.taken, why)
}
