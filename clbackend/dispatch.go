package clbackend

import (
	"errors"
	"fmt"
	"slices"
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
	for _, c := range b.candidates() {
		if c.reserved {
			continue
		}
		plan, err := b.planWith(c, v, uses, b.capabilities.Rank)
		if err == nil {
			return b.preferTuned(launchesOf(c, plan, v, reasons), plan, uses), nil
		}
		if !errors.Is(err, impl.ErrOtherPrimitive) {
			reasons = append(reasons, fmt.Sprintf("%s: %v", c.Name, err))
		}
	}
	return nil, status.Errorf(status.NotImplemented, "no implementation accepts it:\n  %s", strings.Join(reasons, "\n  "))
}

// planWith asks an implementation for its variant of some rank, within what has been learnt of it.
func (b *Backend) planWith(c candidate, v ir.Value, uses ir.Uses, rank int) (impl.Plan, error) {
	dev := b.capabilities
	dev.MaxWorkGroup, dev.Rank = lowered(dev.MaxWorkGroup, c.workGroup), rank
	plan, err := c.Plan(v, uses, dev)
	room := b.context.Device.ArgumentBytes
	switch {
	case err != nil:
		return nil, err
	case c.dropped != nil:
		reason, _, _ := strings.Cut(c.dropped.Error(), "\n")
		return impl.Decline("it was withdrawn: %s", reason)
	case slices.ContainsFunc(plan, func(k *emit.Kernel) bool { return k.Local > dev.MaxWorkGroup }):
		return impl.Decline("it needs work-groups of more than %d", dev.MaxWorkGroup)
	case slices.ContainsFunc(plan, func(k *emit.Kernel) bool { return k.ArgumentBytes() > room }):
		return impl.Decline("it needs more than the device's %d bytes of arguments", room)
	}
	return plan, nil
}

func launchesOf(c candidate, plan impl.Plan, v ir.Value, declined []string) []device.Launch {
	launches := make([]device.Launch, len(plan))
	for i, kernel := range plan {
		launches[i] = &launch{name: c.Name, standard: c.standard, kernel: kernel, subject: v, declined: declined}
	}
	return launches
}

// launch implements device.Launch.
type launch struct {
	name, standard string
	kernel         *emit.Kernel
	subject        ir.Value
	declined       []string
	// untuned says that enable_auto_tune has yet to search for the problem that the launch begins.
	untuned bool
	problem string
}

func (l *launch) Name() string       { return l.name }
func (l *launch) Dims() []sym.Dim    { return l.kernel.Dims }
func (l *launch) Groups() sym.Dim    { return l.kernel.Groups }
func (l *launch) Subject() ir.Value  { return l.subject }
func (l *launch) Declined() []string { return l.declined }
func (l *launch) Checks() []string   { return l.kernel.Checks }

func (l *launch) Pixels() []ir.Pixels { return l.kernel.Pixels() }

func (l *launch) Operands() []device.Operand {
	operands := make([]device.Operand, len(l.kernel.Operands))
	for i, operand := range l.kernel.Operands {
		operands[i] = device.Operand(operand)
	}
	return operands
}
