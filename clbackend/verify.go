package clbackend

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/interp"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// passed is the finding for an implementation that is right. Any other says what is wrong.
const passed = "passed"

// vet checks the implementations that an untested device is about to use for the first time, and races the overlays'.
func (b *Backend) vet(launches []device.Launch) error {
	if b.capabilities.Tested || b.onTrial {
		return nil
	}
	for _, l := range launches {
		if _, done := b.vetted.Load(l.Name()); done {
			continue
		}
		verdict, err := b.findings.Find(program.Checks, l.Name()+" "+b.sampleDigest(l.Name()), func() (string, error) {
			status.Logf(status.Info, "checking %s, at its first use on this device and driver", l.Name())
			return b.verify(l.Name(), "list")
		})
		if err != nil {
			return fmt.Errorf("checking %s: %w", l.Name(), err)
		}
		if verdict != passed && isBase(l.Name()) {
			return status.Errorf(status.DeviceError, "%s, which every model needs, doesn't work on %s; update its driver, or choose another "+
				"device, and please report this with the output of `ort-cl devices --check`: %s", l.Name(), b.Name(), verdict)
		} else if verdict != passed {
			return &unfit{name: l.Name(), reason: errors.New(verdict)}
		}
		if err := b.race(l.(*launch)); err != nil {
			return err
		}
		b.vetted.Store(l.Name(), true)
	}
	return nil
}

// samplesFor returns the samples that an implementation accepts, and its kernels for them.
func (b *Backend) samplesFor(name string) (accepted []sample, kernels impl.Plan) {
	for _, s := range samples() {
		if more, err := b.planWith(b.candidate(name), s.value, ir.Uses{}, 0); err == nil {
			accepted, kernels = append(accepted, s), append(kernels, more...)
		}
	}
	return accepted, kernels
}

// sampleDigest changes with whatever a verdict is about: the kernels' source, and the options that build it.
func (b *Backend) sampleDigest(name string) string {
	_, kernels := b.samplesFor(name)
	return b.digest(name, kernels)
}

func (b *Backend) digest(name string, kernels impl.Plan) string {
	hash := sha256.New()
	fmt.Fprintln(hash, b.flags(b.candidate(name).standard), b.Images())
	for _, k := range kernels {
		fmt.Fprintln(hash, k.Source(emit.AsDeclared))
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

// verify compares an implementation's results for the samples with the generic definition's, which the host computes
// so that no compiler has a say in it. An error is a failure of the driver, and no verdict.
func (b *Backend) verify(name, replay string) (verdict string, err error) {
	defer status.Catch(&err)
	accepted, _ := b.samplesFor(name)
	if len(accepted) == 0 {
		return passed, nil
	}
	var values []ir.Value
	for _, s := range accepted {
		values = append(values, s.value)
	}
	other := b.favouring(name)
	other.replay = replay
	t, err := other.try(values...)
	defer t.release()
	if dropped := t.backend.candidate(name).dropped; dropped != nil {
		return dropped.Error(), nil
	}
	if base := (*unfit)(nil); errors.As(err, &base) && base.name == name {
		return base.reason.Error(), nil
	}
	if err != nil {
		return "", err
	}
	results, err := t.results()
	if err != nil {
		return "", err
	}
	if t.recording.Mode() != replay {
		return "its launches couldn't be recorded", nil
	}
	for i, s := range accepted {
		want, err := interp.Evaluate(s.value)
		if err != nil {
			return "", err
		}
		if wrong := differences(results[i], want, slices.ContainsFunc(ir.Sorted(s.value), roundsToHalf)); wrong != nil {
			return fmt.Sprintf("its result is wrong for the sample %q: %v", s.name, wrong), nil
		}
	}
	return passed, nil
}

func roundsToHalf(v ir.Value) bool {
	product, _ := v.Op.(ir.MatMulOp)
	attention, _ := v.Op.(ir.AttentionOp)
	return product.Half || product.Bytes || attention.Half
}

// differences describes the first element that rounding can't explain, or returns nil.
func differences(got, want *tensor.Tensor, roundsToHalf bool) error {
	tolerance, largest := 1e-4, 0.0
	if roundsToHalf || want.Type.Bits() < 32 {
		tolerance = 1e-2
	}
	for i := range want.Len() {
		if x := math.Abs(want.Float(i)); x <= math.MaxFloat64 && want.Type.IsFloat() {
			largest = max(largest, x)
		}
	}
	for i := range want.Len() {
		x, y := got.Float(i), want.Float(i)
		if x != y && !(math.Abs(x-y) <= tolerance*largest) && !(math.IsNaN(x) && math.IsNaN(y)) {
			return fmt.Errorf("element %d is %g, and should be %g", i, x, y)
		}
	}
	return nil
}
