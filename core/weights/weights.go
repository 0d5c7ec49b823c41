// Package weights puts a model's constants on the device, each once. It copies those of the file, and computes the
// rearranged ones from their recipes.
package weights

import (
	"cmp"
	"context"
	"sync"

	"github.com/ort-cl/ort_cl/core/compile"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/execute"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/passes"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Store holds the constants of every variant of a session. It is safe for concurrent use, except for Release.
type Store struct {
	compiler *compile.Compiler
	// checkFiles returns an error once a mapped file has changed.
	checkFiles func() error

	lock   sync.Mutex
	places map[string]storedWeight
	slabs  []device.Buffer
}

// NewStore returns an empty store.
func NewStore(compiler *compile.Compiler, checkFiles func() error) *Store {
	return &Store{compiler: compiler, checkFiles: checkFiles, places: map[string]storedWeight{}}
}

// Release frees the device's memory.
func (s *Store) Release() {
	release(s.slabs)
	s.slabs = nil
}

func release(slabs []device.Buffer) {
	for _, slab := range slabs {
		slab.Release()
	}
}

type storedWeight struct {
	// value keeps alive the tensors whose addresses are in the key.
	value  ir.Value
	region device.Region
}

// Drivers move whole buffers, and some need an opt-in above 4 GB.
const largestWeightSlab = 1 << 31

// Load puts the constants of some work on the device, unless they are there, and binds them.
func (s *Store) Load(ctx context.Context, w *compile.Work) error {
	s.lock.Lock()
	defer s.lock.Unlock()
	keys, missing := map[int]string{}, map[string]int{}
	var values []ir.Value
	for place, t := range w.Plan.Tensors {
		if !t.Value.IsConstant() {
			continue
		}
		key := passes.ConstantKey(t.Value)
		_, stored := s.places[key]
		if _, listed := missing[key]; !stored && !listed {
			missing[key], values = len(values), append(values, t.Value)
		}
		keys[place] = key
	}
	if len(values) > 0 {
		regions, err := s.store(ctx, values)
		if err != nil {
			return err
		}
		for key, i := range missing {
			s.places[key] = storedWeight{values[i], regions[i]}
		}
	}
	for place, key := range keys {
		w.Bindings[place].Constant = s.places[key].region
	}
	return nil
}

// store keeps nothing if it fails.
func (s *Store) store(ctx context.Context, values []ir.Value) (regions []device.Region, err error) {
	sizes := make([]int, len(values))
	for i, v := range values {
		sizes[i] = plan.Align(max(v.ExampleBytes(), 1), device.Alignment)
	}
	// An image must reach all of a slab, even if its elements are bytes.
	limit := min(s.compiler.Device.MaxAlloc(), largestWeightSlab, cmp.Or(s.compiler.Device.Images().Weights, largestWeightSlab))
	layout := plan.Arrange(make([]plan.Tensor, len(values)), sizes, limit)
	var fresh []device.Buffer
	defer func() { release(fresh) }()
	for _, size := range layout.Slabs {
		slab, err := s.compiler.Device.Alloc(size)
		if err != nil {
			return nil, err
		}
		fresh = append(fresh, slab)
	}
	for _, slot := range layout.Slots {
		regions = append(regions, device.Region{Buffer: fresh[slot.Slab], Offset: slot.Offset})
	}

	// An executor of its own takes its scratch and its staging memory with it.
	executor, err := execute.New(s.compiler)
	if err != nil {
		return nil, err
	}
	defer executor.Release()
	if err := (&loader{s, executor}).fill(ctx, values, regions); err != nil {
		return nil, err
	}
	s.slabs, fresh = append(s.slabs, fresh...), nil
	return regions, nil
}

// A loader fills some of a store.
type loader struct {
	store *Store
	*execute.Executor
}

// fill trusts what it has read from mapped files only if they are unchanged afterwards.
func (l *loader) fill(ctx context.Context, values []ir.Value, regions []device.Region) error {
	changed := l.store.checkFiles()
	if changed == nil {
		asItIs := func(t *tensor.Tensor) (*tensor.Tensor, error) { return t, nil }
		err := status.Attempt(func() { status.Check(l.upload(ctx, values, regions, asItIs)) })
		changed = l.store.checkFiles()
		if changed == nil {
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
func (l *loader) upload(ctx context.Context, values []ir.Value, regions []device.Region, read func(*tensor.Tensor) (*tensor.Tensor, error)) error {
	batches := batchRecipes(values, regions)
	defer planAhead(l.store.compiler, batches)()
	for i, v := range values {
		if err := ctx.Err(); err != nil {
			return err
		}
		if constant := constantOf(v); constant != nil {
			t, err := read(constant)
			if err == nil {
				err = l.Queue.Write(regions[i], t.Data)
			}
			if err != nil {
				return err
			}
		}
	}
	for _, b := range batches {
		if err := <-b.planned; err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		inputs := make([]*device.Value, len(b.inputs))
		for i, input := range b.inputs {
			t, err := read(input)
			if err != nil {
				return err
			}
			inputs[i] = &device.Value{Tensor: *t}
		}
		if err := l.Replay(b.work, nil, inputs, b.outputs); err != nil {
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

// constantOf returns the elements of a value that is plainly a Constant, or nil.
func constantOf(v ir.Value) *tensor.Tensor {
	constant, _ := plain(v).Op.(ir.ConstantOp)
	return constant.Tensor
}
