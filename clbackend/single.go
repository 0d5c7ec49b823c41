package clbackend

import (
	"time"

	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/mem"
	"github.com/ort-cl/ort_cl/core/device"
)

// single is the command that launches one step.
type single struct {
	device.Step
	*compiled
	instance *cl.Kernel
}

func (s *single) bind(r *recording, frame device.Frame) (err error) {
	if !r.moved(s.Step, frame) {
		return nil
	}
	if s.instance == nil {
		if s.instance, err = s.program.NewKernel(s.name); err != nil {
			return err
		}
	}
	for i, argument := range s.arguments {
		switch place := frame.Places[s.Places[argument.Operand]]; argument.Kind {
		case emit.Slab:
			memory := bufferOf(place)
			if argument.Image.Valid() {
				memory, err = place.Buffer.(*mem.Slab).View(channels[argument.Image])
			}
			if err == nil {
				err = s.instance.SetBuffer(i, memory)
			}
		case emit.Offset:
			err = s.instance.SetUint64(i, uint64(place.Offset))
		case emit.Params:
			err = s.instance.SetBuffer(i, r.block.Buffer)
		case emit.FirstParam:
			err = s.instance.SetInt32(i, int32(s.Params))
		case emit.State:
			err = s.instance.SetBuffer(i, r.queue.state.Buffer)
		case emit.FirstCheck:
			err = s.instance.SetInt32(i, int32(s.Check))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *single) launch(q *cl.Queue, frame device.Frame) error {
	items := int(frame.Params[s.Groups]) * s.local
	if items <= s.piece {
		return q.Launch(s.instance, items, s.local)
	}
	for first := 0; first < items; first += s.piece {
		if err := q.LaunchFrom(s.instance, first, min(s.piece, items-first), s.local); err != nil {
			return err
		}
		// A watchdog times all that is submitted together.
		if err := q.Flush(); err != nil {
			return err
		}
	}
	return nil
}

func (s *single) time(_ *recording, q *cl.Queue, frame device.Frame) ([]time.Duration, error) {
	event, err := q.LaunchEvent(s.instance, int(frame.Params[s.Groups])*s.local, s.local)
	if err != nil {
		return nil, err
	}
	defer event.Release()
	if err := event.Wait(); err != nil {
		return nil, err
	}
	start, end, err := event.Times()
	return []time.Duration{time.Duration(end - start)}, err
}

func (s *single) count() (string, int) { return s.implementation, 1 }

func (s *single) release() {
	if s.instance != nil {
		s.instance.Release()
	}
}
