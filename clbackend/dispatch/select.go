package dispatch

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
)

// Select returns the launches of the first candidate that accepts v, or an error that says why each declined.
func (l *List) Select(v ir.Value, uses ir.Uses) ([]device.Launch, error) {
	var reasons []string
	_, multiplies := v.Op.(ir.MatMulOp)
	// No generic kernel multiplies integers, so one that lost its race to their floats is still the fastest for that.
	unrivalled := multiplies && v.Type.IsInteger()
	for _, c := range l.All() {
		if c.Reserved && (!c.Unproven || !unrivalled) {
			continue
		}
		plan, err := l.Plan(c, v, uses, l.Device.Variant)
		if err == nil {
			return c.Launches(plan, v, reasons), nil
		}
		if !errors.Is(err, impl.ErrOtherPrimitive) {
			reasons = append(reasons, fmt.Sprintf("%s: %v", c.Name, err))
		}
	}
	return nil, status.Errorf(status.NotImplemented, "no implementation accepts it:\n  %s", strings.Join(reasons, "\n  "))
}

// Plan asks a candidate for one of its variants, within what has been learnt of it.
func (l *List) Plan(c Candidate, v ir.Value, uses ir.Uses, variant int) (impl.Plan, error) {
	dev := *l.Device
	dev.MaxWorkGroup, dev.Variant = min(dev.MaxWorkGroup, cmp.Or(c.workGroup, dev.MaxWorkGroup)), variant
	plan, err := c.Plan(v, uses, dev)
	switch {
	case err != nil:
		return nil, err
	case c.Dropped != nil:
		reason, _, _ := strings.Cut(c.Dropped.Error(), "\n")
		return impl.Decline("it was withdrawn: %s", reason)
	case slices.ContainsFunc(plan, func(k *emit.Kernel) bool { return k.Local > dev.MaxWorkGroup }):
		return impl.Decline("it needs work-groups of more than %d", dev.MaxWorkGroup)
	case slices.ContainsFunc(plan, func(k *emit.Kernel) bool { return k.ArgumentBytes() > dev.ArgumentBytes }):
		return impl.Decline("it needs more than the device's %d bytes of arguments", dev.ArgumentBytes)
	}
	return plan, nil
}
