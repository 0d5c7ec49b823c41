package clbackend

import (
	"crypto/sha256"
	"errors"
	"fmt"

	"github.com/ort-cl/ort_cl/clbackend/dispatch"
	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/clbackend/selfcheck"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/status"
)

// checkFirstUse checks the implementations that an untested device is about to use for the first time, and races the overlays'.
func (b *Backend) checkFirstUse(launches []device.Launch) error {
	if b.capabilities.Tested {
		return nil
	}
	for _, l := range launches {
		name := l.Name()
		if _, done := b.checked.Load(name); done {
			continue
		}
		key := b.verdictKey(name)
		verdict, err := b.findings.Find(program.Checks, key, func() (string, error) {
			status.Logf(status.Info, "checking %s, at its first use on this device and driver", name)
			return selfcheck.Verify(&b.lab, name, "list")
		})
		if err != nil {
			return fmt.Errorf("checking %s: %w", name, err)
		}
		if verdict != selfcheck.Passed && dispatch.IsBase(name) {
			return status.Errorf(status.DeviceError, "%s, which every model needs, doesn't work on %s; update its driver, or choose another "+
				"device, and please report this with the output of `ort-cl devices --check`: %s", name, b.Name(), verdict)
		} else if verdict != selfcheck.Passed {
			return &dispatch.Unfit{Name: name, Reason: errors.New(verdict)}
		}
		if err := b.tuner.Race(l.(*dispatch.Launch), key); err != nil {
			return err
		}
		b.checked.Store(name, true)
	}
	return nil
}

// verdictKey changes with whatever a verdict on an implementation is about: its kernels, and the options that build them.
func (b *Backend) verdictKey(name string) string {
	_, kernels := selfcheck.SamplesFor(b.list, name)
	settings := fmt.Sprintln(b.builder.Flags(b.list.Named(name).Standard), b.Images())
	return fmt.Sprintf("%s %.8x", name, sha256.Sum256([]byte(settings+kernels.Source())))
}
