package clbackend

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/ort-cl/ort_cl/clbackend/mem"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A trial runs a small graph by itself, on made-up data, to check or time the kernels that compute it.
type trial struct {
	backend *Backend
	plan    *plan.Plan
	frame   device.Frame
	// As in a session, intermediate results share scratch, and small constants a slab. slabs holds the rest.
	scratch plan.Scratch
	slabs   []device.Buffer
	// queue and recording are set by load.
	queue     device.Queue
	recording device.Recording
}

// favouring returns a back end for trials, which prefers one implementation. It shares nothing that a session counts,
// and needs no Close apart from its trial's.
func (b *Backend) favouring(name string) *Backend {
	list := slices.Clone(b.candidates())
	first := slices.IndexFunc(list, func(c candidate) bool { return c.Name == name })
	favourite := list[first]
	favourite.reserved = false
	list = slices.Insert(slices.Delete(list, first, first+1), 0, favourite)
	other := &Backend{
		context: b.context, capabilities: b.capabilities, onTrial: true, replay: "list", entries: map[string]*order{},
		allocator: &mem.Allocator{Context: b.context, Images: b.allocator.Images}, cache: b.cache.Uncounted(),
	}
	other.capabilities.MaxAlloc = b.context.Device.MaxAlloc
	other.list.Store(&list)
	other.begin()
	return other
}

// try builds a graph's kernels, and puts data in its inputs. Release the trial even if this fails.
func (b *Backend) try(outputs ...ir.Value) (t *trial, err error) {
	t = &trial{backend: b, scratch: plan.Scratch{Device: b}}
	t.plan, err = device.Reselecting(func() (*plan.Plan, error) {
		return plan.Compile(context.Background(), b, outputs, new(plan.Checks))
	})
	if err != nil {
		return t, err
	}
	return t, t.load()
}

// sharedConstants is as many bytes as a 1-D image is promised to reach.
const sharedConstants = 4 << 16

func (t *trial) alloc(bytes int) (device.Buffer, error) {
	slab, err := t.backend.Alloc(bytes)
	if err == nil {
		t.slabs = append(t.slabs, slab)
	}
	return slab, err
}

func (t *trial) load() (err error) {
	if t.queue, err = t.backend.NewQueue(); err != nil {
		return err
	}
	needs, sizes, constants := make([]int, len(t.plan.Tensors)), make([]int, len(t.plan.Tensors)), 0
	t.frame.Places = make([]device.Region, len(needs))
	for i, stored := range t.plan.Tensors {
		if sizes[i] = stored.Storage.Bytes(stored.Count.Example()); stored.Value.IsConstant() {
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
		if t.frame.Places[i] = place; stored.Value.IsGiven() {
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

// time replays the graph several times over, and returns how long that took.
func (t *trial) time(replays int) (time.Duration, error) {
	var err error
	start := time.Now()
	for i := 0; i < replays && err == nil; i++ {
		err = t.recording.Replay(t.frame)
	}
	_, finished := t.queue.Finish()
	return time.Since(start), cmp.Or(err, finished)
}

// fastest returns the best of a few times, leaving out the first, in which a driver may still be compiling.
func (t *trial) fastest(replays, rounds int) (time.Duration, error) {
	_, err := t.time(1)
	best := time.Duration(math.MaxInt64)
	for i := 0; i < rounds && err == nil; i++ {
		var took time.Duration
		took, err = t.time(replays)
		best = min(best, took)
	}
	return best, err
}

// results runs the graph and returns its outputs.
func (t *trial) results() ([]*tensor.Tensor, error) {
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

func (t *trial) release() {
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
	t.backend.releasePrograms()
}

// fill writes a constant's own data, and makes up that of a mapped file or any other given value.
func (t *trial) fill(place device.Region, v ir.Value) error {
	if constant, ok := v.Op.(ir.ConstantOp); ok && !v.InFile() {
		return t.queue.Write(place, constant.Tensor.Data)
	}
	weight, ok := v.Op.(ir.WeightOp)
	if !ok || weight.Key != "" {
		return t.queue.Write(place, madeUp(v.Type, v.Shape.Count().Example()).Data)
	}
	// An implementation's own layout of a weight must hold the numbers that the others are given.
	recipe, err := t.backend.favouring("generic/map").try(weight.Recipe)
	defer recipe.release()
	if err != nil {
		return err
	}
	results, err := recipe.results()
	if err != nil {
		return err
	}
	return t.queue.Write(place, results[0].Data)
}
