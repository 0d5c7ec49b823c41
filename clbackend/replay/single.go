package replay

import (
	"time"

	"github.com/ort-cl/ort_cl/clbackend/build"
	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/mem"
	"github.com/ort-cl/ort_cl/core/device"
)

// single is the command that launches one step.
type single struct {
	device.Step
	*build.Kernel
	// exclusive is nil unless the kernel's work-groups wait for each other.
	exclusive *exclusive
	instance  *cl.Kernel
}

func (s *single) bind(r *recording, frame device.Frame) (err error) {
	if !r.moved(s.Step, frame) {
		return nil
	}
	if s.instance == nil {
		if s.instance, err = s.Program.NewKernel(s.Name); err != nil {
			return err
		}
	}
	for i, argument := range s.Arguments {
		switch place := frame.Places[s.Places[argument.Operand]]; argument.Kind {
		case emit.Slab:
			memory := bufferOf(place)
			if argument.Image.Valid() {
				memory, err = place.Buffer.(*mem.Slab).View(build.Channel(argument))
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
	items := int(frame.Params[s.Groups]) * s.Local
	if s.exclusive != nil {
		return s.exclusive.launch(q, []*cl.Kernel{s.instance}, items, s.Local)
	}
	if items <= s.Piece {
		return q.Launch(s.instance, items, s.Local)
	}
	for first := 0; first < items; first += s.Piece {
		if err := q.LaunchFrom(s.instance, first, min(s.Piece, items-first), s.Local); err != nil {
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
	var event cl.Event
	var err error
	launch := func() error {
		event, err = q.LaunchEvent(s.instance, int(frame.Params[s.Groups])*s.Local, s.Local)
		return err
	}
	if s.exclusive != nil {
		defer s.exclusive.leave(q)
		err = s.exclusive.inTurn(q, launch)
	} else {
		err = launch()
	}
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

func (s *single) count() (string, int) { return s.Implementation, 1 }

func (s *single) release() {
	if s.instance != nil {
		s.instance.Release()
	}
}
