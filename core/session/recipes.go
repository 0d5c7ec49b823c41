package session

import (
	"context"
	"sync"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/passes"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// The ingredients of a batch take about this much scratch.
const recipeBatchBytes = 256 << 20

// A recipeBatch is Weights that one run computes. The constants that they read are its inputs, so that those don't
// stay on the device.
type recipeBatch struct {
	recipes []ir.Value
	outputs []Output
	// planned delivers once work and inputs are set.
	planned chan error
	work    *work
	inputs  []*tensor.Tensor
}

func batchRecipes(values []ir.Value, regions []device.Region) (batches []*recipeBatch) {
	bytes := recipeBatchBytes
	for i, v := range values {
		weight, ok := plain(v).Op.(ir.WeightOp)
		if !ok {
			continue
		}
		if bytes >= recipeBatchBytes {
			batches, bytes = append(batches, &recipeBatch{planned: make(chan error, 1)}), 0
		}
		b, into := batches[len(batches)-1], &Value{Tensor: tensor.Tensor{Type: v.Type, Shape: v.Shape.Fix()}, Region: regions[i]}
		b.recipes, b.outputs, bytes = append(b.recipes, weight.Recipe), append(b.outputs, Output{Into: into}), bytes+bytesOf(v)
	}
	return batches
}

// planAhead plans the batches in the background, while earlier ones are uploaded, until stop is called.
func (s *Session) planAhead(batches []*recipeBatch) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var planner sync.WaitGroup
	planner.Go(func() {
		for i := 0; i < len(batches) && ctx.Err() == nil; i++ {
			err := batches[i].plan(ctx, s)
			if batches[i].planned <- err; err != nil {
				return
			}
		}
	})
	return func() {
		cancel()
		planner.Wait()
	}
}

func (b *recipeBatch) plan(ctx context.Context, s *Session) (err error) {
	defer status.Catch(&err)
	asInputs := func(_, v ir.Value) ir.Value {
		constant, ok := plain(v).Op.(ir.ConstantOp)
		if !ok {
			return v
		}
		b.inputs = append(b.inputs, constant.Tensor)
		return ir.Input(len(b.inputs)-1, v.Type, v.Shape)
	}
	b.work, err = device.Reselecting(func() (*work, error) {
		b.inputs = nil
		w, err := s.newWork(ctx, ir.Rewrite(s.split(passes.Legalise(b.recipes, s.accepts)), asInputs), nil)
		if err != nil {
			return nil, err
		}
		return w, s.device.Await(w.plan.Kernels)
	})
	return err
}
