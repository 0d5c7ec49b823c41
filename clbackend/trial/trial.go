package trial

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/ort-cl/ort_cl/clbackend/dispatch"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Trial is a graph that is ready to run.
type Trial struct {
	lab    *Lab
	device Device
	plan   *plan.Plan
	frame  device.Frame
	// As in a session, intermediate results share scratch, and small constants a slab. slabs holds the rest.
	scratch plan.Scratch
	slabs   []device.Buffer
	// queue and recording are set by load.
	queue     device.Queue
	recording device.Recording
}

// Start builds a graph's kernels, and puts data in its inputs. Release the trial even if this fails.
func (lab *Lab) Start(setup Setup, outputs ...ir.Value) (t *Trial, err error) {
	setup.Favourite = cmp.Or(setup.Favourite, dispatch.BaseMap)
	dev := lab.Open(setup)
	t = &Trial{lab: lab, device: dev, scratch: plan.Scratch{Device: dev}}
	t.plan, err = device.Reselecting(func() (*plan.Plan, error) {
		return plan.Compile(context.Background(), dev, outputs, new(plan.Checks))
	})
	if err != nil {
		return t, err
	}
	return t, t.load()
}

// Dropped says why the trial had to do without an implementation, or returns nil.
func (t *Trial) Dropped(name string) error { return t.device.Dropped(name) }

// ReplayAs records the graph again, under another value of the option replay. At first that is "list".
func (t *Trial) ReplayAs(mode string) error {
	t.device.SetReplay(mode)
	recording, err := t.queue.Record(t.plan.Steps)
	if err != nil {
		return err
	}
	t.recording.Release()
	t.recording = recording
	return nil
}

// ReplayedAs says how the graph was last replayed.
func (t *Trial) ReplayedAs() string { return t.recording.Mode() }

// sharedConstants is as many bytes as a 1-D image is promised to reach.
const sharedConstants = 4 << 16

func (t *Trial) alloc(bytes int) (device.Buffer, error) {
	slab, err := t.device.Alloc(bytes)
	if err == nil {
		t.slabs = append(t.slabs, slab)
	}
	return slab, err
}

func (t *Trial) load() (err error) {
	if t.queue, err = t.device.NewQueue(); err != nil {
		return err
	}
	needs, sizes, constants := make([]int, len(t.plan.Tensors)), make([]int, len(t.plan.Tensors)), 0
	t.frame.Places = make([]device.Region, len(needs))
	for i, stored := range t.plan.Tensors {
		sizes[i] = stored.Storage.Bytes(stored.Count.Example())
		if stored.Value.IsConstant() {
			constants += plan.Align(sizes[i], device.Alignment)
		}
	}
	var shared device.Region
	if constants > 0 && constants <= sharedConstants {
		if shared.Buffer, err = t.alloc(constants); err != nil {
			return err
		}
	}
	for i, stored := range t.plan.Tensors {
		place, room := shared, plan.Align(sizes[i], device.Alignment)
		switch {
		case !stored.Value.IsGiven() && (stored.Image || !slices.Contains(t.plan.Outputs, i)):
			needs[i] = max(sizes[i], 1)
			continue
		case stored.Value.IsConstant() && shared.Buffer != nil:
			shared.Offset += room
		default:
			place.Offset = 0
			if place.Buffer, err = t.alloc(room); err != nil {
				return err
			}
		}
		t.frame.Places[i] = place
		if stored.Value.IsGiven() {
			err = t.fill(place, stored.Value)
		} else {
			err = t.queue.Zero(place, sizes[i])
		}
		if err != nil {
			return err
		}
	}
	if err := t.scratch.Place(t.plan, new(plan.Placement), needs, t.frame.Places); err != nil {
		return err
	}
	for _, dim := range t.plan.Params {
		t.frame.Params = append(t.frame.Params, int64(dim.Example()))
	}
	t.recording, err = t.queue.Record(t.plan.Steps)
	return err
}

// Time replays the graph several times over, and returns how long that took.
func (t *Trial) Time(replays int) (time.Duration, error) {
	var err error
	start := time.Now()
	for i := 0; i < replays && err == nil; i++ {
		err = t.recording.Replay(t.frame)
	}
	_, finished := t.queue.Finish()
	return time.Since(start), cmp.Or(err, finished)
}

// Fastest returns the best of a few times, leaving out the first, in which a driver may still be compiling.
func (t *Trial) Fastest(replays, rounds int) (time.Duration, error) {
	_, err := t.Time(1)
	best := time.Duration(math.MaxInt64)
	for i := 0; i < rounds && err == nil; i++ {
		var took time.Duration
		took, err = t.Time(replays)
		best = min(best, took)
	}
	return best, err
}

// Results runs the graph and returns its outputs.
func (t *Trial) Results() ([]*tensor.Tensor, error) {
	var results []*tensor.Tensor
	err := t.recording.Replay(t.frame)
	for _, place := range t.plan.Outputs {
		stored := t.plan.Tensors[place]
		results = append(results, tensor.New(stored.Storage, stored.Count.Example()))
		if err == nil {
			err = t.queue.Read(t.frame.Places[place], results[len(results)-1].Data)
		}
	}
	_, finished := t.queue.Finish()
	return results, cmp.Or(err, finished)
}

// Release frees the trial and its back end.
func (t *Trial) Release() {
	if t.queue != nil {
		t.queue.Release()
	}
	if t.recording != nil {
		t.recording.Release()
	}
	for _, slab := range t.slabs {
		slab.Release()
	}
	t.scratch.Release()
	t.device.Close()
}

// fill writes a constant's own data, and makes up that of a mapped file or any other given value.
func (t *Trial) fill(place device.Region, v ir.Value) error {
	if constant, ok := v.Op.(ir.ConstantOp); ok && !v.InFile() {
		return t.queue.Write(place, constant.Tensor.Data)
	}
	weight, ok := v.Op.(ir.WeightOp)
	if !ok || weight.Key != "" {
		return t.queue.Write(place, MadeUp(v.Type, v.Shape.Count().Example()).Data)
	}
	// An implementation's own layout of a weight must hold the numbers that the others are given.
	recipe, err := t.lab.Start(Setup{}, weight.Recipe)
	defer recipe.Release()
	if err != nil {
		return err
	}
	results, err := recipe.Results()
	if err != nil {
		return err
	}
	return t.queue.Write(place, results[0].Data)
}
