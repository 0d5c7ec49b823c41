package compile

import (
	"context"
	"slices"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/profile"
)

// Work is what a device does for one graph. It doesn't change once its constants have their regions.
type Work struct {
	Plan    *plan.Plan
	Outputs []ir.Value
	// Bindings has an entry for each of the plan's tensors.
	Bindings []Binding
	// Profile is nil without the option profile.
	Profile *profile.Outline
}

// A Binding says where a tensor is: in an input, an output, a constant's region, or none of those for scratch.
type Binding struct {
	Input, Output int // -1 for none
	Constant      device.Region
}

// newWork plans a graph. Its constants have no regions yet, and its kernels must be awaited.
func (c *Compiler) newWork(ctx context.Context, outputs []ir.Value, aliases []int) (*Work, error) {
	compiled, err := plan.Start(ctx, c.Device, outputs, &c.Checks)
	if err != nil {
		return nil, err
	}
	w := &Work{Plan: compiled, Outputs: outputs}
	for place, t := range compiled.Tensors {
		b := Binding{Input: -1, Output: slices.Index(compiled.Outputs, place)}
		if input, ok := t.Value.Op.(ir.InputOp); ok {
			b.Input = input.Index
		}
		// An output that would overwrite an input while it is being read is made in scratch, and copied afterwards.
		if b.Output >= 0 && aliases != nil && aliases[b.Output] >= 0 && !t.Value.IsInPlace() {
			b.Output = -1
		}
		w.Bindings = append(w.Bindings, b)
	}
	return w, nil
}

// roles names each tensor's binding for a profile.
func (w *Work) roles() []string {
	roles := make([]string, len(w.Bindings))
	for i, b := range w.Bindings {
		switch {
		case w.Plan.Tensors[i].Value.IsConstant():
			roles[i] = "weight"
		case b.Input >= 0:
			roles[i] = "input"
		case b.Output >= 0:
			roles[i] = "output"
		default:
			roles[i] = "scratch"
		}
	}
	return roles
}
