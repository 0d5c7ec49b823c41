package session

import (
	"cmp"
	"context"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/passes"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A weightStore holds the constants of every variant of a session, each once.
type weightStore struct {
	places map[string]storedWeight
	slabs  []device.Buffer
}

type storedWeight struct {
	// value keeps alive the tensors whose addresses are in the key.
	value  ir.Value
	region device.Region
}

// Drivers move whole buffers, and some need an opt-in above 4 GB.
const largestWeightSlab = 1 << 31

func (w *weightStore) release() {
	for _, slab := range w.slabs {
		slab.Release()
	}
	w.slabs = nil
}

func bytesOf(v ir.Value) int { return v.Type.Bytes(v.Shape.Count().Example()) }

// loadWeights puts a segment's constants on the device, unless they are there, and gives them their homes.
func (s *Session) loadWeights(ctx context.Context, w *work) error {
	s.loading.Lock()
	defer s.loading.Unlock()
	keys, missing := map[int]string{}, map[string]int{}
	var values []ir.Value
	for place, t := range w.plan.Tensors {
		if !t.Value.IsConstant() {
			continue
		}
		key := passes.ConstantKey(t.Value)
		_, stored := s.weights.places[key]
		if _, listed := missing[key]; !stored && !listed {
			missing[key], values = len(values), append(values, t.Value)
		}
		keys[place] = key
	}
	if len(values) > 0 {
		regions, err := s.storeWeights(ctx, values)
		if err != nil {
			return err
		}
		for key, i := range missing {
			s.weights.places[key] = storedWeight{values[i], regions[i]}
		}
	}
	for place, key := range keys {
		w.homes[place].constant = s.weights.places[key].region
	}
	return nil
}

// storeWeights keeps nothing if it fails.
func (s *Session) storeWeights(ctx context.Context, values []ir.Value) (regions []device.Region, err error) {
	sizes := make([]int, len(values))
	for i, v := range values {
		sizes[i] = plan.Align(max(bytesOf(v), 1), device.Alignment)
	}
	// An image must reach all of a slab, even if its elements are bytes.
	limit := min(s.device.MaxAlloc(), largestWeightSlab, cmp.Or(s.device.Images().Weights, largestWeightSlab))
	layout := plan.Arrange(make([]plan.Tensor, len(values)), sizes, limit)
	var fresh weightStore
	defer fresh.release()
	for _, size := range layout.Slabs {
		slab, err := s.device.Alloc(size)
		if err != nil {
			return nil, err
		}
		fresh.slabs = append(fresh.slabs, slab)
	}
	for _, slot := range layout.Slots {
		regions = append(regions, device.Region{Buffer: fresh.slabs[slot.Slab], Offset: slot.Offset})
	}

	// A lane of its own takes its scratch and its staging memory with it.
	lane, err := s.NewLane()
	if err != nil {
		return nil, err
	}
	defer lane.Release()
	if err := lane.fillWeights(ctx, values, regions); err != nil {
		return nil, err
	}
	s.weights.slabs, fresh.slabs = append(s.weights.slabs, fresh.slabs...), nil
	return regions, nil
}

// fillWeights trusts what it has read from mapped files only if they are unchanged afterwards.
func (l *Lane) fillWeights(ctx context.Context, values []ir.Value, regions []device.Region) error {
	model := l.session.model
	changed := model.CheckFiles()
	if changed == nil {
		asItIs := func(t *tensor.Tensor) (*tensor.Tensor, error) { return t, nil }
		err := status.Attempt(func() { status.Check(l.upload(ctx, values, regions, asItIs)) })
		if changed = model.CheckFiles(); changed == nil {
			return err
		}
	}
	return l.upload(ctx, values, regions, func(t *tensor.Tensor) (*tensor.Tensor, error) {
		if !t.InFile() {
			return t, nil
		}
		return l.recoverTensor(ctx, t, changed)
	})
}

// upload gets each constant's elements through read.
func (l *Lane) upload(ctx context.Context, values []ir.Value, regions []device.Region, read func(*tensor.Tensor) (*tensor.Tensor, error)) error {
	batches := batchRecipes(values, regions)
	defer l.session.planAhead(batches)()
	for i, v := range values {
		if err := ctx.Err(); err != nil {
			return err
		}
		if constant, ok := plain(v).Op.(ir.ConstantOp); ok {
			t, err := read(constant.Tensor)
			if err == nil {
				err = l.Queue.Write(regions[i], t.Data)
			}
			if err != nil {
				return err
			}
		}
	}
	for _, b := range batches {
		if err := cmp.Or(<-b.planned, ctx.Err()); err != nil {
			return err
		}
		inputs := make([]*Value, len(b.inputs))
		for i, input := range b.inputs {
			t, err := read(input)
			if err != nil {
				return err
			}
			inputs[i] = &Value{Tensor: *t}
		}
		if err := l.replay(b.work, nil, inputs, b.outputs); err != nil {
			return err
		}
	}
	return l.Finish()
}

// plain returns the Constant that a Weight is a copy of, as part of a split one is, or else the value itself.
func plain(v ir.Value) ir.Value {
	if weight, ok := v.Op.(ir.WeightOp); ok && weight.Recipe.IsConstant() {
		return weight.Recipe
	}
	return v
}
