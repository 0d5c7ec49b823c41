package session

import (
	"context"
	"slices"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// An instance is a segment's work as one lane runs it.
type instance struct {
	*work
	recording device.Recording
	frame     device.Frame
	placement plan.Placement
	// needs holds the scratch that each tensor takes in this run.
	needs []int
	// lent marks the tensors that are in the host's memory in this run. None is, if the work appends to a cache.
	lent    []bool
	appends bool

	// These decide whether a run that may be cancelled is paced.
	weightBytes int
	size        footprint
	launched    bool
	timed       timing
}

// replay queues a segment's work: it writes the inputs that are on the host, launches, and delivers the outputs.
func (l *Lane) replay(w *work, env sym.Env, inputs []*Value, outputs []Output) error {
	if l.hasLent { // This work may be abandoned, and that mustn't.
		if err := l.Finish(); err != nil {
			return err
		}
	}
	in, err := l.instanceOf(w)
	if err != nil {
		return err
	}
	for i := range outputs {
		if err := l.prepare(w.outputs[i], env, &outputs[i]); err != nil {
			return err
		}
	}
	if err := l.place(in, env, inputs, outputs); err != nil {
		return err
	}
	if err := l.lend(in, inputs, outputs); err != nil {
		return err
	}
	for i, h := range w.homes {
		if h.input >= 0 && !inputs[h.input].OnDevice() && !in.lent[i] {
			if err := l.Queue.Write(in.frame.Places[i], inputs[h.input].Data); err != nil {
				return err
			}
		}
	}
	for i, dim := range w.plan.Params {
		in.frame.Params[i] = int64(dim.Eval(env))
	}
	if err := l.launch(in, env); err != nil {
		return err
	}
	if l.replays[in.recording]++; w.plan.Images > 0 && l.replays[in.recording] == 1 {
		l.images += w.plan.Images
	}
	for i, output := range outputs {
		if at := w.plan.Outputs[i]; in.lent[at] && w.homes[at].input < 0 && w.homes[at].output == i {
			continue
		}
		if err := l.deliver(output.Into, in.frame.Places[w.plan.Outputs[i]]); err != nil {
			return err
		}
	}
	return nil
}

// given returns the run's input or output that a tensor is, or nil.
func (h home) given(inputs []*Value, outputs []Output) *Value {
	if h.input >= 0 {
		return inputs[h.input]
	} else if h.output >= 0 {
		return outputs[h.output].Into
	}
	return nil
}

// place gives every tensor its region for this run.
func (l *Lane) place(in *instance, env sym.Env, inputs []*Value, outputs []Output) error {
	in.size = footprint{}
	for i, h := range in.homes {
		given := h.given(inputs, outputs)
		in.frame.Places[i], in.needs[i] = h.constant, 0
		if given != nil && given.OnDevice() {
			in.frame.Places[i] = given.Region
			in.size.given += given.Bytes()
		} else if h.constant.Buffer == nil {
			in.needs[i] = in.plan.Tensors[i].Needs(env)
			in.size.scratch += in.needs[i]
		}
	}
	return l.scratch.Place(in.plan, &in.placement, in.needs, in.frame.Places)
}

// launch queues an instance whose frame is ready.
func (l *Lane) launch(in *instance, env sym.Env) error {
	switch {
	case in.kernels != nil && len(l.profile) < longestProfile:
		return l.launchProfiled(in, env)
	case l.ctx.Done() != nil:
		return l.launchCancellably(in)
	}
	return in.recording.Replay(in.frame)
}

func (l *Lane) deliver(to *Value, from device.Region) error {
	switch {
	case to.Region == from || to.Bytes() == 0:
		return nil
	case to.OnDevice():
		return l.Queue.Copy(to.Region, from, to.Bytes())
	}
	return l.Queue.Read(from, to.Data)
}

func (l *Lane) instanceOf(w *work) (*instance, error) {
	if in, found := l.instances.find(func(in *instance) bool { return in.work == w }); found {
		return in, nil
	}
	recording, err := abandonable(l, func(context.Context) (device.Recording, error) { return l.Queue.Record(w.plan.Steps) })
	if err != nil {
		return nil, err
	}
	in := &instance{work: w, recording: recording, needs: make([]int, len(w.homes)), lent: make([]bool, len(w.homes)), appends: appendsInPlace(w.plan)}
	in.frame = device.Frame{Places: make([]device.Region, len(w.homes)), Params: make([]int64, len(w.plan.Params))}
	for _, t := range w.plan.Tensors {
		if t.Value.IsConstant() {
			in.weightBytes += bytesOf(t.Value)
		}
	}
	for _, old := range l.instances.add(in, mostInstances) {
		old.recording.Release()
	}
	return in, nil
}

// prepare makes the value for an output, or checks the one that was given.
func (l *Lane) prepare(v ir.Value, env sym.Env, output *Output) (err error) {
	t := v.Type
	l.shape = v.Shape.Eval(l.shape[:0], env)
	switch into := output.Into; {
	case into == nil && output.OnDevice:
		output.Into, err = l.session.Allocate(t, slices.Clone(l.shape))
	case into == nil:
		output.Into = &Value{Tensor: *tensor.New(t, slices.Clone(l.shape)...)}
	case into.Type != t || !slices.Equal(into.Shape, l.shape):
		return status.Errorf(status.InvalidArgument, "output %q is %s, but the tensor given for it is %s",
			output.Name, describe(t, l.shape), describe(into.Type, into.Shape))
	}
	return err
}
