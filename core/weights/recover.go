package weights

import (
	"context"
	"slices"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/interp"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
	"github.com/ort-cl/ort_cl/internal/system"
)

// A later variant may want a weight in another layout, or apart from those that it was merged with. If the file has
// changed by then, the weight is put together again from the layouts that the device has.

// recoverTensor returns what a tensor of a mapped file held, or fails with missing if some of it isn't on the device.
func (l *loader) recoverTensor(ctx context.Context, lost *tensor.Tensor, missing error) (*tensor.Tensor, error) {
	whole, found := tensor.New(lost.Type, lost.Shape...), make([]bool, lost.Len())
	for _, stored := range l.store.places {
		for _, source := range ingredients(stored.value) {
			start := system.Distance(lost.Data, source.Data) * 8 / lost.Type.Bits()
			if source.Type != lost.Type || stored.value.Type != lost.Type || start >= lost.Len() || start+source.Len() <= 0 {
				continue
			}
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			origins, err := interp.Evaluate(originsIn(source, stored.value))
			if err != nil {
				return nil, err
			}
			held, err := l.Contents(&device.Value{Tensor: tensor.Tensor{Type: lost.Type, Shape: origins.Shape}, Region: stored.region})
			if err != nil {
				return nil, err
			}
			for i := range origins.Len() {
				origin := int(origins.Int(i))
				if place := start + origin; origin >= 0 && place >= 0 && place < len(found) {
					ir.ScalarAt(held, i).Store(whole, place)
					found[place] = true
				}
			}
			if !slices.Contains(found, false) {
				return whole, nil
			}
		}
	}
	return nil, missing
}

// ingredients returns the tensors of mapped files that a Constant or a Weight is made from.
func ingredients(v ir.Value) (tensors []*tensor.Tensor) {
	for _, part := range ir.Sorted(v) {
		switch op := part.Op.(type) {
		case ir.WeightOp:
			tensors = append(tensors, ingredients(op.Recipe)...)
		case ir.ConstantOp:
			if part.InFile() {
				tensors = append(tensors, op.Tensor)
			}
		}
	}
	return tensors
}

// originsIn gives, for each element of a Constant or a Weight, the index in source that it is a copy of, or else -1.
func originsIn(source *tensor.Tensor, v ir.Value) ir.Value {
	origins := map[ir.Value]ir.Value{}
	var follow func(e ir.Expr) ir.Expr
	follow = func(e ir.Expr) ir.Expr {
		switch args := e.Args(); {
		case e.Kind() == ir.KindLoad && e.Source().Type == source.Type:
			return origins[e.Source()].At(args...)
		case e.Kind() == ir.KindSelect:
			return ir.Select(args[0], follow(args[1]), follow(args[2]))
		}
		return ir.Coord(-1)
	}
	for _, part := range ir.Sorted(v) {
		switch op := part.Op.(type) {
		case ir.WeightOp:
			origins[part] = originsIn(source, op.Recipe)
		case ir.ViewOp:
			origins[part] = origins[part.Base()].Reshape(part.Shape)
		case ir.MapOp:
			origins[part] = ir.Map(ir.Coordinate, part.Shape, func([]ir.Expr) ir.Expr { return follow(part.Body) })
		default:
			origins[part] = ir.Full(ir.Coordinate, part.Shape, -1)
		}
		if part.Op == (ir.ConstantOp{Tensor: source}) {
			origins[part] = ir.Map(ir.Coordinate, part.Shape, func(at []ir.Expr) ir.Expr { return ir.Flatten(at, part.Shape) })
		}
	}
	return origins[v]
}
