// Package impl says what an implementation is: a pure function from a problem and a device's capabilities to kernels,
// or to a reason for declining. So selection for any device can be tested without it.
package impl

import (
	"embed"
	"errors"
	"fmt"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/core/ir"
)

// Problem is a value to compute, with its primitive.
type Problem[Op ir.Primitive] struct {
	ir.Value
	Op Op
	// Uses tells which of its inputs nobody else reads, so that the implementation may compute them itself.
	Uses ir.Uses
}

// Plan is the kernels that compute a problem, in order.
type Plan []*emit.Kernel

// Source returns text that is the same only for plans of the same kernels.
func (p Plan) Source() (text string) {
	for _, k := range p {
		text += k.Source(emit.AsDeclared) + "\n"
	}
	return text
}

// Implementation computes one kind of primitive.
type Implementation struct {
	// Name is such as "generic/map".
	Name string
	// Plan returns ErrOtherPrimitive, or its reason for declining, unless it computes v.
	Plan func(v ir.Value, uses ir.Uses, dev Device) (Plan, error)
}

// ErrOtherPrimitive is the answer of an implementation that is for another kind of primitive.
var ErrOtherPrimitive = errors.New("another kind of primitive")

// For makes an Implementation of the primitive Op.
func For[Op ir.Primitive](name string, plan func(Problem[Op], Device) (Plan, error)) Implementation {
	return Implementation{name, func(v ir.Value, uses ir.Uses, dev Device) (Plan, error) {
		op, ok := v.Op.(Op)
		if !ok {
			return nil, ErrOtherPrimitive
		}
		return plan(Problem[Op]{v, op, uses}, dev)
	}}
}

// Light marks the implementation's kernels as emit.Kernel.Light.
func (i Implementation) Light() Implementation {
	return Implementation{i.Name, func(v ir.Value, uses ir.Uses, dev Device) (Plan, error) {
		plan, err := i.Plan(v, uses, dev)
		for _, k := range plan {
			k.Light = true
		}
		return plan, err
	}}
}

// Decline gives the reason why an implementation is passed over.
func Decline(format string, args ...any) (Plan, error) { return nil, fmt.Errorf(format, args...) }

// CeilDiv returns a / b, rounded up.
func CeilDiv(a, b int) int { return (a + b - 1) / b }

// PowerOfTwo returns the smallest power of two that is at least n.
func PowerOfTwo(n int) int {
	power := 1
	for power < n {
		power *= 2
	}
	return power
}

// Templates are a package's embedded .cl files.
type Templates struct{ Files embed.FS }

// Text returns the named files, one after another.
func (t Templates) Text(names ...string) string {
	var all []byte
	for _, name := range names {
		text, err := t.Files.ReadFile(name + ".cl")
		if err != nil {
			panic(err)
		}
		all = append(all, text...)
	}
	return string(all)
}

// Kernel starts a kernel whose template is the named files. groups is an int or a Dim.
func (t Templates) Kernel(local int, groups any, names ...string) *emit.Kernel {
	return emit.New(local, groups, t.Text(names...))
}
