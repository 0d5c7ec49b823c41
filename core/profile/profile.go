// Package profile describes what each kernel of a run computed, read and wrote, and how long it took.
package profile

import (
	"slices"
	"strings"
	"time"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/sym"
)

// Kernel is one kernel's part in a run under the option profile.
type Kernel struct {
	Implementation string `json:"implementation"`
	// Declined has the reason of each implementation that was tried first.
	Declined []string `json:"declined"`
	// Nodes are those of the model that the kernel computes. Reshapes and constants need no kernel.
	Nodes   []ir.Origin `json:"nodes"`
	Tensors []Tensor    `json:"tensors"`
	// Nanoseconds is the time on the device.
	Nanoseconds int64 `json:"nanoseconds"`
	// Bytes and FLOPs are what the problem needs, not what the kernel does. They are 0 where the host can't know.
	Bytes int `json:"bytes"`
	FLOPs int `json:"flops"`
}

// Tensor is a tensor that a kernel reads or writes.
type Tensor struct {
	// Role is "input", "output", "weight" or "scratch".
	Role string `json:"home"`
	// Storage is the element type in memory, which may be wider than the model's.
	Storage string `json:"storage"`
	Shape   []int  `json:"shape"`
	Bytes   int    `json:"bytes"`
	Written bool   `json:"written"`
	// Image is 0 for a buffer. Otherwise it is a number that tells the tensor from the other images of its segment.
	Image int `json:"image,omitempty"`
}

// Refusals says, for the nodes whose composites were decomposed, why no written kernel took them.
type Refusals map[ir.Origin]string

// Note keeps the reason why a device has refused a composite.
func (r Refusals) Note(composite ir.Value, refusal error) {
	reason := strings.TrimSuffix(strings.Join(strings.Fields(refusal.Error()), " "), ":")
	for _, origin := range composite.Origins(func(ir.Value) bool { return true }) {
		r[origin] = composite.Op.Name() + " as a whole: " + reason
	}
}

// Outline is the part of a plan's profile that is the same in every run.
type Outline struct {
	plan    *plan.Plan
	roles   []string
	kernels []Kernel
}

// NewOutline describes a plan. roles has the Role of each of its tensors.
func NewOutline(p *plan.Plan, roles []string, refused Refusals) *Outline {
	o, stored := &Outline{plan: p, roles: roles}, map[ir.Value]bool{}
	for _, t := range p.Tensors {
		stored[t.Value] = true
	}
	for _, launch := range p.Launches {
		nodes := launch.Subject().Origins(func(v ir.Value) bool { return stored[v] })
		declined := []string{}
		for _, node := range nodes {
			if reason := refused[node]; reason != "" && !slices.Contains(declined, reason) {
				declined = append(declined, reason)
			}
		}
		o.kernels = append(o.kernels, Kernel{
			Implementation: launch.Name(), Declined: append(declined, launch.Declined()...), Nodes: append([]ir.Origin{}, nodes...),
		})
	}
	return o
}

// Fill returns the kernels of a run in which the steps took the given times.
func (o *Outline) Fill(times []time.Duration, env sym.Env) (kernels []Kernel) {
	for i, took := range times {
		kernel, launch := o.kernels[i], o.plan.Launches[i]
		kernel.Nanoseconds = took.Nanoseconds()
		for j, operand := range launch.Operands() {
			t := o.tensor(o.plan.Steps[i].Places[j], env)
			t.Written = operand.Write
			kernel.Tensors, kernel.Bytes = append(kernel.Tensors, t), kernel.Bytes+traffic(launch.Subject(), operand, t.Bytes, env)
		}
		// A problem's later launches only add up partial results.
		if i == 0 || o.plan.Launches[i-1].Subject() != launch.Subject() {
			kernel.FLOPs = flops(launch.Subject(), env)
		}
		if usesLiveLength(launch.Subject()) {
			kernel.Bytes, kernel.FLOPs = 0, 0
		}
		kernels = append(kernels, kernel)
	}
	return kernels
}

func (o *Outline) tensor(place int, env sym.Env) Tensor {
	t := &o.plan.Tensors[place]
	described := Tensor{Role: o.roles[place], Storage: t.Storage.String(), Shape: t.Value.Shape.Eval([]int{}, env), Bytes: t.Bytes(env)}
	if t.Image {
		described.Image = place + 1
	}
	return described
}
