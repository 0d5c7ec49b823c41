// Package selfcheck finds out whether a driver computes rightly, by comparing it with the host on small problems.
package selfcheck

import (
	"fmt"
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/dispatch"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/trial"
	"github.com/ort-cl/ort_cl/core/interp"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
)

// Passed is the finding for an implementation that is right. Any other says what is wrong.
const Passed = "passed"

// SamplesFor returns the samples that an implementation accepts, and its kernels for them.
func SamplesFor(list *dispatch.List, name string) (accepted []Sample, kernels impl.Plan) {
	for _, s := range Samples() {
		if more, err := list.Plan(list.Named(name), s.Value, ir.Uses{}, 0); err == nil {
			accepted, kernels = append(accepted, s), append(kernels, more...)
		}
	}
	return accepted, kernels
}

// Verify compares an implementation's results for the samples with the generic definition's, which the host computes
// so that no compiler has a say in it. An error is a failure of the driver, and no verdict.
func Verify(lab *trial.Lab, name, replay string) (verdict string, err error) {
	defer status.Catch(&err)
	accepted, _ := SamplesFor(lab.List, name)
	if len(accepted) == 0 {
		return Passed, nil
	}
	var values []ir.Value
	for _, s := range accepted {
		values = append(values, s.Value)
	}
	t, err := lab.Start(trial.Setup{Favourite: name}, values...)
	defer t.Release()
	if dropped := t.Dropped(name); dropped != nil {
		return dropped.Error(), nil
	}
	if base := dispatch.UnfitIn(err); base != nil && base.Name == name {
		return base.Reason.Error(), nil
	}
	if err == nil {
		err = t.ReplayAs(replay)
	}
	if err != nil {
		return "", err
	}
	results, err := t.Results()
	if err != nil {
		return "", err
	}
	if t.ReplayedAs() != replay {
		return "its launches couldn't be recorded", nil
	}
	for i, s := range accepted {
		want, err := interp.Evaluate(s.Value)
		if err != nil {
			return "", err
		}
		if wrong := trial.Differences(results[i], want, slices.ContainsFunc(ir.Sorted(s.Value), trial.RoundsToHalf)); wrong != nil {
			return fmt.Sprintf("its result is wrong for the sample %q: %v", s.Name, wrong), nil
		}
	}
	return Passed, nil
}
