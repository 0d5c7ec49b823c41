// Package replay queues work on a device: transfers, and recorded launches as a list, a command buffer or a persistent kernel.
package replay

import (
	"encoding/binary"
	"errors"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/mem"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/status"
)

// Settings are what the queues of one back end share.
type Settings struct {
	Context   *cl.Context
	Allocator *mem.Allocator
	impl.Workarounds
	// Mode is the option replay. Under "auto", CommandBuffersPay says whether those are faster than a list of launches.
	Mode              string
	CommandBuffersPay func() (bool, error)
	Warn              status.WarnOnce
}

// queue implements device.Queue.
type queue struct {
	*Settings
	cl    *cl.Queue
	stage mem.Stage
	state *mem.Slab
	// checked says that a launch which can fail has been queued since the last Finish.
	checked bool
	fault   [faultBytes]byte
	// finishes counts the calls of Finish, and unflushed the launches since a flush, where a quirk asks for those.
	finishes, unflushed int
	cannotRecord        bool

	mailbox *cl.Pinned
	events  [device.MaxPosted]cl.Event
}

const (
	faultBytes = 4
	// A letter is one posted read: the number of a failed check, then the data on a cache line of its own.
	letterHead  = 64
	letterBytes = letterHead + device.MaxPost
)

// NewQueue returns a queue for kernels that package build has made.
func NewQueue(s *Settings) (device.Queue, error) {
	inner, err := s.Context.NewQueue(false)
	if err != nil {
		return nil, err
	}
	q := &queue{Settings: s, cl: inner, stage: mem.Stage{Context: s.Context, Queue: inner}}
	if q.state, err = s.Allocator.Alloc(emit.StateBytes); err == nil {
		err = inner.Zero(q.state.Buffer, 0, emit.StateBytes)
	}
	if err != nil {
		q.Release()
		return nil, err
	}
	return q, nil
}

// bufferOf returns nil for the region of an empty tensor.
func bufferOf(r device.Region) *cl.Buffer {
	if r.Buffer == nil {
		return nil
	}
	return r.Buffer.(*mem.Slab).Buffer
}

func (q *queue) Write(to device.Region, data []byte) error {
	return q.stage.Write(bufferOf(to), to.Offset, data)
}

func (q *queue) Read(from device.Region, data []byte) error {
	return q.stage.Read(bufferOf(from), from.Offset, data)
}

// Borrow implements device.Borrower.
func (q *queue) Borrow(data []byte, write bool) (device.Buffer, error) {
	slab, err := q.stage.Borrow(data, write)
	if slab == nil {
		return nil, err
	}
	return slab, nil
}

func (q *queue) Copy(to, from device.Region, bytes int) error {
	return q.cl.Copy(bufferOf(to), to.Offset, bufferOf(from), from.Offset, bytes)
}

func (q *queue) Zero(at device.Region, bytes int) error {
	return q.cl.Zero(bufferOf(at), at.Offset, bytes)
}

func (q *queue) Finish() (int, error) {
	var err error
	clear(q.fault[:])
	if q.checked {
		err = q.stage.Read(q.state.Buffer, 0, q.fault[:])
	}
	err = errors.Join(err, q.stage.Return())
	q.checked = false
	q.finishes++
	for number := range q.events {
		q.dropEvent(number)
	}
	fault := int(binary.LittleEndian.Uint32(q.fault[:]))
	if err == nil && fault != 0 {
		err = q.cl.Zero(q.state.Buffer, 0, emit.StateBytes)
	}
	if err == nil && fault == emit.Stalled {
		return 0, status.Errorf(status.DeviceError, "the work-groups of a kernel that wait for each other didn't all run at once on %s; "+
			"if other programs share its compute units, set overlays=none", q.Context.Device.Name)
	}
	return fault, err
}

func (q *queue) Wait() error { return q.cl.Finish() }

func (q *queue) letter(number int) []byte {
	return q.mailbox.Bytes[number%device.MaxPosted*letterBytes:][:letterBytes]
}

// dropEvent leaves a letter as it is, with nothing to wait for.
func (q *queue) dropEvent(number int) {
	q.events[number%device.MaxPosted].Release()
	q.events[number%device.MaxPosted] = cl.Event{}
}

func (q *queue) Post(number int, from device.Region, bytes int) (err error) {
	if q.mailbox == nil {
		if q.mailbox, err = q.Context.NewPinned(q.cl, device.MaxPosted*letterBytes); err != nil {
			return err
		}
	}
	letter := q.letter(number)
	clear(letter[:faultBytes])
	if q.checked {
		if err := q.cl.Read(q.state.Buffer, 0, letter[:faultBytes], false); err != nil {
			return err
		}
	}
	if q.events[number%device.MaxPosted], err = q.cl.ReadEvent(bufferOf(from), from.Offset, letter[letterHead:][:bytes]); err != nil {
		return err
	}
	return q.cl.Flush()
}

func (q *queue) Collect(number int, data []byte) (bool, error) {
	defer q.dropEvent(number)
	if err := q.events[number%device.MaxPosted].Wait(); err != nil {
		return false, err
	}
	letter := q.letter(number)
	copy(data, letter[letterHead:])
	return binary.LittleEndian.Uint32(letter) != 0, nil
}

func (q *queue) Release() {
	q.checked = false
	_, _ = q.Finish() // Whatever failed has been reported to the run that queued it.
	exclusiveOn(q.Context.Device).leave(q.cl)
	q.stage.Release()
	if q.mailbox != nil {
		q.mailbox.Release()
	}
	if q.state != nil {
		q.state.Release()
	}
	q.cl.Release()
}
