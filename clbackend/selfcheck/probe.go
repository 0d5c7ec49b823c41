package selfcheck

import (
	"bytes"
	"fmt"

	"github.com/ort-cl/ort_cl/core/device"
)

// Probe runs an overlay's probe, whose kernel has been built for dev.
func Probe(dev device.Device, kernel device.Kernel, want []byte) error {
	q, err := dev.NewQueue()
	if err != nil {
		return err
	}
	defer q.Release()
	result, err := dev.Alloc(len(want))
	if err != nil {
		return err
	}
	defer result.Release()
	recording, err := q.Record([]device.Step{{Kernel: kernel, Places: []int{0}}})
	if err != nil {
		return err
	}
	defer recording.Release()
	place, got := device.Region{Buffer: result}, make([]byte, len(want))
	if err := q.Zero(place, len(got)); err != nil {
		return err
	}
	if err := recording.Replay(device.Frame{Places: []device.Region{place}, Params: []int64{1}}); err != nil {
		return err
	}
	if err := q.Read(place, got); err != nil {
		return err
	}
	if _, err := q.Finish(); err != nil || bytes.Equal(got, want) {
		return err
	}
	return fmt.Errorf("its result begins %x, want %x", got[:min(len(got), 16)], want[:min(len(got), 16)])
}
