// Package plan turns an optimised graph into launches, and gives its tensors lifetimes and places in memory.
package plan

import (
	"context"
	"math"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Plan is a compiled graph. It holds no sizes or addresses, and never changes.
type Plan struct {
	Steps []device.Step
	// Launches has the description of each step.
	Launches []device.Launch
	// Kernels has each step's.
	Kernels []device.Kernel
	// Tensors has an entry for each of a Frame's places.
	Tensors []Tensor
	// Outputs gives each output's place. No two share one, and none is an input's or a constant's.
	Outputs []int
	// Params has an entry for each of a Frame's parameters.
	Params []sym.Dim
	// Images counts the tensors that are stored as images.
	Images int

	places map[ir.Value]int
	blocks map[string]int
}

// Tensor is a value that lives in memory from step First to step Last.
type Tensor struct {
	Value       ir.Value
	Storage     tensor.DType
	Image       bool
	Count       sym.Dim
	First, Last int
}

// Bytes returns the tensor's size in a run.
func (t *Tensor) Bytes(env sym.Env) int { return t.Storage.Bytes(t.Count.Eval(env)) }

// Needs returns the memory that the tensor takes in a run. A kernel's image must exist even if it is empty.
func (t *Tensor) Needs(env sym.Env) int {
	if t.Image {
		return max(t.Bytes(env), 1)
	}
	return t.Bytes(env)
}

// Compile selects and builds the launches that compute outputs.
func Compile(ctx context.Context, dev device.Device, outputs []ir.Value, checks *Checks) (*Plan, error) {
	p, err := Start(ctx, dev, outputs, checks)
	if err != nil {
		return nil, err
	}
	return p, dev.Await(p.Kernels)
}

// Start is Compile that leaves the caller to await the Kernels.
func Start(ctx context.Context, dev device.Device, outputs []ir.Value, checks *Checks) (*Plan, error) {
	outputs = separate(outputs)
	if err := ir.Verify(outputs); err != nil {
		return nil, err
	}
	launches, err := selectLaunches(dev, outputs)
	if err != nil {
		return nil, err
	}
	p := &Plan{Launches: launches, places: map[ir.Value]int{}, blocks: map[string]int{}}
	for _, launch := range launches {
		p.add(launch, checks.number(launch.Checks()))
	}
	for _, v := range outputs {
		p.Outputs = append(p.Outputs, p.use(v.Base(), true))
	}
	for _, t := range p.Tensors {
		if !t.Count.AtMost(math.MaxInt32) {
			return nil, status.Errorf(status.NotImplemented, "%v has more than 2^31-1 elements; use a smaller batch", t.Value)
		}
	}
	if images := dev.Images(); images != (device.Images{}) {
		p.chooseImages(images)
	}
	p.Kernels, err = dev.Build(ctx, launches, func(v ir.Value) (tensor.DType, bool) {
		t := &p.Tensors[p.places[v]]
		return t.Storage, t.Image
	})
	for i, kernel := range p.Kernels {
		p.Steps[i].Kernel = kernel
	}
	return p, err
}

// separate copies the outputs that would otherwise share memory with something else.
func separate(outputs []ir.Value) []ir.Value {
	results := make([]ir.Value, len(outputs))
	taken := map[ir.Value]bool{}
	for i, v := range outputs {
		if v.IsGiven() || taken[v.Base()] {
			v = v.Each(func(x ir.Expr) ir.Expr { return x })
		}
		results[i], taken[v.Base()] = v, true
	}
	return results
}

func (p *Plan) add(launch device.Launch, check int) {
	step := device.Step{Params: p.block(launch.Dims()), Groups: p.block(sym.Shape{launch.Groups()}), Check: check}
	for _, operand := range launch.Operands() {
		step.Places = append(step.Places, p.use(operand.Value, operand.Raw))
	}
	p.Steps = append(p.Steps, step)
}

// use extends v's life to the step being added, and returns its place. Between launches a narrow type is stored as
// wide as it is computed, because real float16 models overflow otherwise. It narrows only where it must be as declared.
func (p *Plan) use(v ir.Value, asDeclared bool) int {
	place, known := p.places[v]
	if !known {
		place = len(p.Tensors)
		p.places[v] = place
		p.Tensors = append(p.Tensors, Tensor{Value: v, Storage: v.Type.Compute(), Count: v.Shape.Count(), First: len(p.Steps)})
	}
	t := &p.Tensors[place]
	t.Last = len(p.Steps)
	if v.IsGiven() {
		t.First = 0
	}
	if asDeclared || v.IsGiven() {
		t.Storage = v.Type
	}
	return place
}

// block returns where a run of parameters starts. Launches that read the same ones share it.
func (p *Plan) block(dims sym.Shape) int {
	key := dims.Key()
	if _, known := p.blocks[key]; !known {
		p.blocks[key] = len(p.Params)
		p.Params = append(p.Params, dims...)
	}
	return p.blocks[key]
}
