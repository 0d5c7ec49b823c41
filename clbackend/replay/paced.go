package replay

import (
	"fmt"

	"github.com/ort-cl/ort_cl/core/device"
)

// Pace implements device.Recording. Under replay=command_buffer, the whole of that counts as one launch.
func (r *recording) Pace(frame device.Frame, wait func() error) error {
	if r.recorder != nil && r.recorder.patience == 0 {
		if err := r.Replay(frame); err != nil {
			return err
		}
		return wait()
	}
	if err := r.bind(frame); err != nil {
		return err
	}
	for _, c := range r.commands {
		err := c.launch(r.queue.cl, frame)
		if err == nil {
			err = wait()
		}
		if err != nil {
			name, _ := c.count()
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
