package execute

import (
	"context"

	"github.com/ort-cl/ort_cl/core/compile"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/sym"
)

const (
	// One run may replay many segments.
	mostInstances = 512
	// longestProfile bounds the memory that a long loop's profile takes.
	longestProfile = 100_000
)

// An instance is work as one executor runs it.
type instance struct {
	*compile.Work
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

// Replay queues work: it writes the inputs that are on the host, launches, and delivers the outputs, which must have their
// types and shapes. Those on the host are ready after Finish.
func (e *Executor) Replay(w *compile.Work, env sym.Env, inputs, outputs []*device.Value) error {
	if e.hasLent { // This work may be abandoned, and that mustn't.
		if err := e.Finish(); err != nil {
			return err
		}
	}
	in, err := e.instanceOf(w)
	if err != nil {
		return err
	}
	if err := e.place(in, env, inputs, outputs); err != nil {
		return err
	}
	if err := e.lend(in, inputs, outputs); err != nil {
		return err
	}
	for i, b := range w.Bindings {
		if b.Input >= 0 && !inputs[b.Input].OnDevice() && !in.lent[i] {
			if err := e.Queue.Write(in.frame.Places[i], inputs[b.Input].Data); err != nil {
				return err
			}
		}
	}
	for i, dim := range w.Plan.Params {
		in.frame.Params[i] = int64(dim.Eval(env))
	}
	if err := e.launch(in, env); err != nil {
		return err
	}
	e.Activity.Replays[in.recording]++
	if w.Plan.Images > 0 && e.Activity.Replays[in.recording] == 1 {
		e.Activity.Images += w.Plan.Images
	}
	for i, output := range outputs {
		if at := w.Plan.Outputs[i]; in.lent[at] && w.Bindings[at].Input < 0 && w.Bindings[at].Output == i {
			continue
		}
		if err := e.deliver(output, in.frame.Places[w.Plan.Outputs[i]]); err != nil {
			return err
		}
	}
	return nil
}

// given returns the run's input or output that a tensor is, or nil.
func given(b compile.Binding, inputs, outputs []*device.Value) *device.Value {
	if b.Input >= 0 {
		return inputs[b.Input]
	} else if b.Output >= 0 {
		return outputs[b.Output]
	}
	return nil
}

// place gives every tensor its region for this run.
func (e *Executor) place(in *instance, env sym.Env, inputs, outputs []*device.Value) error {
	in.size = footprint{}
	for i, b := range in.Bindings {
		v := given(b, inputs, outputs)
		in.frame.Places[i], in.needs[i] = b.Constant, 0
		if v != nil && v.OnDevice() {
			in.frame.Places[i] = v.Region
			in.size.given += v.Bytes()
		} else if b.Constant.Buffer == nil {
			in.needs[i] = in.Plan.Tensors[i].Needs(env)
			in.size.scratch += in.needs[i]
		}
	}
	return e.scratch.Place(in.Plan, &in.placement, in.needs, in.frame.Places)
}

// launch queues an instance whose frame is ready.
func (e *Executor) launch(in *instance, env sym.Env) error {
	switch {
	case in.Profile != nil && len(e.Activity.Kernels) < longestProfile:
		times, err := in.recording.Profile(in.frame, e.Cancelled)
		e.Activity.Kernels = append(e.Activity.Kernels, in.Profile.Fill(times, env)...)
		return err
	case e.ctx.Done() != nil:
		return e.launchCancellably(in)
	}
	return in.recording.Replay(in.frame)
}

func (e *Executor) deliver(to *device.Value, from device.Region) error {
	switch {
	case to.Region == from || to.Bytes() == 0:
		return nil
	case to.OnDevice():
		return e.Queue.Copy(to.Region, from, to.Bytes())
	}
	return e.Queue.Read(from, to.Data)
}

func (e *Executor) instanceOf(w *compile.Work) (*instance, error) {
	if in, found := e.instances.Find(func(in *instance) bool { return in.Work == w }); found {
		return in, nil
	}
	recording, err := Abandonable(e, func(context.Context) (device.Recording, error) { return e.Queue.Record(w.Plan.Steps) })
	if err != nil {
		return nil, err
	}
	in := &instance{Work: w, recording: recording, needs: make([]int, len(w.Bindings)), lent: make([]bool, len(w.Bindings)), appends: appendsInPlace(w.Plan)}
	in.frame = device.Frame{Places: make([]device.Region, len(w.Bindings)), Params: make([]int64, len(w.Plan.Params))}
	for _, t := range w.Plan.Tensors {
		if t.Value.IsConstant() {
			in.weightBytes += t.Value.ExampleBytes()
		}
	}
	for _, old := range e.instances.Add(in, mostInstances) {
		old.recording.Release()
	}
	return in, nil
}
