package clbackend

import (
	"errors"
	"fmt"
	"strings"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
)

// Select implements device.Device: the first implementation that accepts v computes it.
func (b *Backend) Select(v ir.Value, uses ir.Uses) ([]device.Launch, error) {
	var reasons []string
	for _, implementation := range b.implementations {
		plan, err := implementation.Plan(v, uses, b.capabilities)
		if err == nil {
			launches := make([]device.Launch, len(plan))
			for i, kernel := range plan {
				launches[i] = &launch{implementation.Name, kernel, v, reasons}
			}
			return launches, nil
		}
		if !errors.Is(err, impl.ErrOtherPrimitive) {
			reasons = append(reasons, fmt.Sprintf("%s: %v", implementation.Name, err))
		}
	}
	return nil, status.Errorf(status.NotImplemented, "no implementation accepts it:\n  %s", strings.Join(reasons, "\n  "))
}

// launch implements device.Launch.
type launch struct {
	name     string
	kernel   *emit.Kernel
	subject  ir.Value
	declined []string
}

func (l *launch) Name() string       { return l.name }
func (l *launch) Dims() []sym.Dim    { return l.kernel.Dims }
func (l *launch) Groups() sym.Dim    { return l.kernel.Groups }
func (l *launch) Subject() ir.Value  { return l.subject }
func (l *launch) Declined() []string { return l.declined }
func (l *launch) Checks() []string   { return l.kernel.Checks }

func (l *launch) Operands() []device.Operand {
	operands := make([]device.Operand, len(l.kernel.Operands))
	for i, operand := range l.kernel.Operands {
		operands[i] = device.Operand(operand)
	}
	return operands
}
