package clbackend

import (
	"cmp"
	"fmt"

	"github.com/ort-cl/ort_cl/core/device"
)

// Pace is Replay that waits for each launch, and stops when proceed returns an error. OpenCL can't withdraw work that
// has been queued. Under replay=command_buffer, the whole of that counts as one launch.
func (r *recording) Pace(frame device.Frame, proceed func() error) error {
	if r.recorder != nil && r.recorder.patience == 0 {
		if err := r.Replay(frame); err != nil {
			return err
		}
		return cmp.Or(r.queue.cl.Finish(), proceed())
	}
	if err := r.bind(frame); err != nil {
		return err
	}
	for _, c := range r.commands {
		err := c.launch(r.queue.cl, frame)
		if err == nil {
			err = r.queue.cl.Finish()
		}
		if err != nil {
			name, _ := c.count()
			return fmt.Errorf("%s: %w", name, err)
		}
		if err := proceed(); err != nil {
			return err
		}
	}
	return nil
}
