package weights

import (
	"context"
	"sync"

	"github.com/ort-cl/ort_cl/core/compile"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// The ingredients of a batch take about this much scratch.
const recipeBatchBytes = 256 << 20

// A recipeBatch is Weights that one run computes.
type recipeBatch struct {
	recipes []ir.Value
	outputs []*device.Value
	// planned delivers once work and inputs are set.
	planned chan error
	work    *compile.Work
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
		b, into := batches[len(batches)-1], &device.Value{Tensor: tensor.Tensor{Type: v.Type, Shape: v.Shape.Fix()}, Region: regions[i]}
		b.recipes, b.outputs, bytes = append(b.recipes, weight.Recipe), append(b.outputs, into), bytes+v.ExampleBytes()
	}
	return batches
}

// planAhead plans the batches in the background, while earlier ones are uploaded, until stop is called.
func planAhead(compiler *compile.Compiler, batches []*recipeBatch) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var planner sync.WaitGroup
	planner.Go(func() {
		for i := 0; i < len(batches) && ctx.Err() == nil; i++ {
			err := batches[i].plan(ctx, compiler)
			batches[i].planned <- err
			if err != nil {
				return
			}
		}
	})
	return func() {
		cancel()
		planner.Wait()
	}
}

func (b *recipeBatch) plan(ctx context.Context, compiler *compile.Compiler) (err error) {
	defer status.Catch(&err)
	b.work, b.inputs, err = compiler.Recipes(ctx, b.recipes, constantOf)
	return err
}
