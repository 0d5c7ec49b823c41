package session

import (
	"bytes"
	"slices"
	"sync"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Program is a function of tensors, and the variants of it that have been compiled for one session.
type Program struct {
	declared []onnx.ValueInfo
	tracer   Tracer

	lock     sync.Mutex
	variants recent[*variant]
}

// Tracer builds a program's graph. It runs once for each variant.
type Tracer func(t *Trace, inputs []ir.Value) ([]ir.Value, error)

// NewProgram returns a program that is compiled when it runs. The sizes that its inputs declare are constants.
func NewProgram(inputs []onnx.ValueInfo, tracer Tracer) *Program {
	return &Program{declared: inputs, tracer: tracer}
}

// A variant is a compiled program, with the assumptions under which it is right. It never changes.
type variant struct {
	assumptions
	plan    *plan.Plan
	outputs []ir.Value
	// homes says where each of the plan's tensors lives.
	homes []home
}

// A home is an input, an output, a constant's region, or none of those for scratch.
type home struct {
	input, output int // -1 for none
	constant      device.Region
}

type assumptions struct {
	scope   *sym.Scope
	symbols int
	inputs  []inputAssumption
	// aliases has, for each output, the input whose memory it is written to, or -1.
	aliases []int
}

type inputAssumption struct {
	dtype tensor.DType
	dims  []extent
	// contents, if not nil, are the elements that were compiled in.
	contents *tensor.Tensor
	// size, unless it is -1, is the symbol that the one element gives.
	size int
}

// An extent is a symbol, or where that is -1, a constant.
type extent struct{ symbol, constant int }

// bind reports whether the assumptions hold for a run, and leaves its sizes in the lane's env.
func (v *variant) bind(l *Lane, inputs []*Value, outputs []Output) (holds bool, err error) {
	holds, err = v.bindInputs(l, inputs)
	for i := 0; holds && i < len(outputs); i++ {
		err = outputs[i].place(v.outputs[i].Shape, l.env)
		holds = err == nil && v.aliases[i] == aliasOf(outputs[i], inputs)
	}
	return holds, err
}

func (a *assumptions) bindInputs(l *Lane, inputs []*Value) (holds bool, err error) {
	l.sizes = slices.Grow(l.sizes[:0], a.symbols)[:a.symbols]
	for i := range l.sizes {
		l.sizes[i] = -1
	}
	for i, input := range inputs {
		if !a.inputs[i].bindShape(input, l.sizes) {
			return false, nil
		}
	}
	for i, assumed := range a.inputs {
		if assumed.contents == nil && assumed.size < 0 {
			continue
		}
		host, err := l.contents(inputs[i])
		if err != nil || assumed.contents != nil && !bytes.Equal(host.Data, assumed.contents.Data) {
			return false, err
		}
		if assumed.size >= 0 {
			l.sizes[assumed.size] = int(host.Int(0))
		}
	}
	l.env, holds = a.scope.Bind(l.env, l.sizes)
	return holds, nil
}

func (a inputAssumption) bindShape(v *Value, sizes []int) bool {
	if v.Type != a.dtype || len(v.Shape) != len(a.dims) {
		return false
	}
	for axis, size := range v.Shape {
		switch dim := a.dims[axis]; {
		case dim.symbol < 0:
			if size != dim.constant {
				return false
			}
		case isSpecial(size), sizes[dim.symbol] >= 0 && sizes[dim.symbol] != size:
			return false
		default:
			sizes[dim.symbol] = size
		}
	}
	return true
}

// isSpecial reports the sizes that change what a graph does, by broadcasting or by being empty. They are never symbols.
func isSpecial(size int) bool { return size <= 1 }

func aliasOf(output Output, inputs []*Value) int {
	if output.Into == nil || !output.Into.OnDevice() {
		return -1
	}
	for i, input := range inputs {
		if input.Region == output.Into.Region {
			return i
		}
	}
	return -1
}

// variantFor finds or compiles the variant for a run, and leaves the run's sizes in the lane's env.
func (p *Program) variantFor(l *Lane, inputs []*Value, outputs []Output) (v *variant, err error) {
	p.lock.Lock()
	defer p.lock.Unlock()
	v, found := p.variants.find(func(v *variant) (holds bool) {
		if err == nil {
			holds, err = v.bind(l, inputs, outputs)
		}
		return holds
	})
	if found || err != nil {
		return v, err
	}
	if v, err = p.compile(l, inputs, outputs); err != nil {
		return nil, err
	}
	p.variants.add(v)
	_, err = v.bind(l, inputs, outputs)
	return v, err
}
