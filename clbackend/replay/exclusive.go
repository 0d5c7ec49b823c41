package replay

import (
	"sync"

	"github.com/ort-cl/ort_cl/clbackend/cl"
)

// An exclusive gives a device to one queue's persistent kernels at a time. Two that each got some of the compute units would
// wait for each other.
type exclusive struct {
	lock sync.Mutex
	// holder may still have one queued.
	holder *cl.Queue
}

var exclusives sync.Map // by device

func exclusiveOn(device *cl.Device) *exclusive {
	e, _ := exclusives.LoadOrStore(device, new(exclusive))
	return e.(*exclusive)
}

// launch queues persistent kernels, once those of any other queue have ended.
func (e *exclusive) launch(q *cl.Queue, kernels []*cl.Kernel, items, local int) error {
	return e.inTurn(q, func() error {
		for _, kernel := range kernels {
			if err := q.Launch(kernel, items, local); err != nil {
				return err
			}
		}
		return nil
	})
}

// inTurn calls launch when q has the device.
func (e *exclusive) inTurn(q *cl.Queue, launch func() error) error {
	e.lock.Lock()
	defer e.lock.Unlock()
	if e.holder != nil && e.holder != q {
		if err := e.holder.Finish(); err != nil {
			return err
		}
	}
	e.holder = q
	return launch()
}

// leave forgets a queue that has finished, and is about to be released.
func (e *exclusive) leave(q *cl.Queue) {
	e.lock.Lock()
	defer e.lock.Unlock()
	if e.holder == q {
		e.holder = nil
	}
}
