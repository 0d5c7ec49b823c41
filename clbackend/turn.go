package clbackend

import (
	"sync"

	"github.com/ort-cl/ort_cl/clbackend/cl"
)

// A turn gives a device to one queue's resident kernels at a time. Two that each got some of the compute units would
// wait for each other.
type turn struct {
	lock sync.Mutex
	// holder may still have one queued.
	holder *cl.Queue
}

var turns sync.Map // by device

func turnOn(device *cl.Device) *turn {
	t, _ := turns.LoadOrStore(device, new(turn))
	return t.(*turn)
}

// launch queues resident kernels, once those of any other queue have ended.
func (t *turn) launch(q *cl.Queue, kernels []*cl.Kernel, items, local int) error {
	t.lock.Lock()
	defer t.lock.Unlock()
	if t.holder != nil && t.holder != q {
		if err := t.holder.Finish(); err != nil {
			return err
		}
	}
	t.holder = q
	for _, kernel := range kernels {
		if err := q.Launch(kernel, items, local); err != nil {
			return err
		}
	}
	return nil
}

// leave forgets a queue that has finished, and is about to be released.
func (t *turn) leave(q *cl.Queue) {
	t.lock.Lock()
	defer t.lock.Unlock()
	if t.holder == q {
		t.holder = nil
	}
}
