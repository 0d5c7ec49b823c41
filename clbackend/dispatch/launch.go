package dispatch

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

// Launch implements device.Launch.
type Launch struct {
	Kernel *emit.Kernel
	// Standard is its candidate's.
	Standard string
	// Untuned names the problem that the launch begins, if enable_auto_tune has yet to search for that.
	Untuned string

	name     string
	subject  ir.Value
	declined []string
}

// Launches returns those of a plan that the candidate has made for v. declined has the reasons of those before it.
func (c Candidate) Launches(plan impl.Plan, v ir.Value, declined []string) []device.Launch {
	launches := make([]device.Launch, len(plan))
	for i, kernel := range plan {
		launches[i] = &Launch{Kernel: kernel, Standard: c.Standard, name: c.Name, subject: v, declined: declined}
	}
	return launches
}

func (l *Launch) Name() string       { return l.name }
func (l *Launch) Dims() []sym.Dim    { return l.Kernel.Dims }
func (l *Launch) Groups() sym.Dim    { return l.Kernel.Groups }
func (l *Launch) Subject() ir.Value  { return l.subject }
func (l *Launch) Declined() []string { return l.declined }
func (l *Launch) Checks() []string   { return l.Kernel.Checks }

func (l *Launch) Pixels() []ir.Pixels { return l.Kernel.Pixels() }

func (l *Launch) Operands() []device.Operand {
	operands := make([]device.Operand, len(l.Kernel.Operands))
	for i, operand := range l.Kernel.Operands {
		operands[i] = device.Operand(operand)
	}
	return operands
}
