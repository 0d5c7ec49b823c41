package session

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Checking a combination of sizes against the variants takes microseconds, so this many take under a minute.
const mostCombinations = 1 << 21

// A sweep goes through the combinations of some ranges, with inputs of zeros.
type sweep struct {
	ranges   []options.Range
	declared []onnx.ValueInfo
	// rangeOf gives each axis of each input its range, or -1.
	rangeOf [][]int
	count   int
	zeros   []byte
}

// CompileAhead makes the variants that runs need, with the sizes of the option compile_for.
func (s *Session) CompileAhead() (err error) {
	defer status.Catch(&err)
	ranges := s.options.CompileFor.List()
	if len(ranges) == 0 {
		return nil
	}
	sizes, err := newSweep(ranges, s.model.Graph.Inputs)
	if err != nil {
		return err
	}
	var outputs []Output
	for _, output := range s.model.Graph.Outputs {
		outputs = append(outputs, Output{Name: output.Name})
	}
	named := map[string]*device.Value{}
	for i, input := range sizes.inputs(0) {
		named[sizes.declared[i].Name] = input
	}
	program, err := s.programFor(named, outputs)
	if err != nil {
		return err
	}
	return s.withWorker(context.Background(), func(worker *Worker) error {
		defer func() { worker.Ahead, worker.BeforeTracing = false, nil }()
		defer worker.EndRun()
		return sizes.prepare(worker, program, outputs)
	})
}

// prepare orders every variant before it waits for any. A model may refuse some sizes, as its runs then will.
func (w *sweep) prepare(worker *Worker, program *Program, outputs []Output) error {
	var traced bool
	var fresh []int
	var refusal error
	worker.Ahead, worker.BeforeTracing = true, func() { traced = true }
	for i := range w.count {
		traced = false
		if err := worker.Prepare(program, w.inputs(i), outputs); status.CodeOf(err) == status.InvalidArgument {
			refusal = cmp.Or(refusal, err)
			status.Logf(status.Info, "compile_for passes over sizes that the model refuses: %v", err)
		} else if err != nil {
			return err
		} else if traced {
			fresh = append(fresh, i)
		}
	}
	if len(fresh) == 0 && refusal != nil {
		return fmt.Errorf("the model refuses all of these sizes when its inputs are zeros, as they are for compiling ahead: %w", refusal)
	}
	// The newest come first, since the oldest may have to be traced again and would then push those out.
	worker.Ahead = false
	for _, i := range slices.Backward(fresh) {
		if err := worker.Prepare(program, w.inputs(i), outputs); err != nil {
			return err
		}
	}
	return nil
}

func newSweep(ranges []options.Range, declared []onnx.ValueInfo) (*sweep, error) {
	w, used := &sweep{ranges: ranges, declared: declared, count: 1}, map[int]bool{}
	free, missing := map[string]bool{}, map[string]bool{}
	for _, input := range declared {
		if input.Type.Kind != onnx.TensorType || !input.Type.HasShape || !input.Type.Elem.IsNumeric() {
			return nil, status.Errorf(status.InvalidArgument, "input %q is %v, but only tensors of numbers with a known rank can be made up", input.Name, input.Type)
		}
		var axes []int
		for axis, dim := range input.Type.Shape {
			place := fmt.Sprintf("%s[%d]", input.Name, axis)
			at := slices.IndexFunc(ranges, func(r options.Range) bool { return r.Name == place })
			if at < 0 {
				at = slices.IndexFunc(ranges, func(r options.Range) bool { return r.Name == dim.Name })
			}
			if dim.Size >= 0 {
				axes = append(axes, -1)
				continue
			}
			axes, used[at], free[cmp.Or(dim.Name, place)] = append(axes, at), true, true
			if at < 0 {
				missing[cmp.Or(dim.Name, place)] = true
			}
		}
		w.rangeOf = append(w.rangeOf, axes)
	}
	for i, r := range ranges {
		if !used[i] {
			return nil, status.Errorf(status.InvalidArgument, "%q is given twice, or isn't among the inputs' free dimensions, [%s]", r.Name, quoted(slices.Sorted(maps.Keys(free))))
		}
		w.count *= lengthOf(r)
		if w.count > mostCombinations {
			return nil, status.Errorf(status.InvalidArgument, "there are more than %d combinations of sizes; give steps, as in width=32:640:32", mostCombinations)
		}
	}
	if len(missing) > 0 {
		return nil, status.Errorf(status.InvalidArgument, "give sizes for %s too", quoted(slices.Sorted(maps.Keys(missing))))
	}
	return w, nil
}

func lengthOf(r options.Range) int { return (r.Last-r.First)/r.Step + 1 }

// inputs returns those of one combination.
func (w *sweep) inputs(combination int) []*device.Value {
	sizes, inputs := make([]int, len(w.ranges)), make([]*device.Value, len(w.declared))
	for i, r := range slices.Backward(w.ranges) {
		sizes[i], combination = r.First+combination%lengthOf(r)*r.Step, combination/lengthOf(r)
	}
	for i, input := range w.declared {
		v := &device.Value{Tensor: tensor.Tensor{Type: input.Type.Elem}}
		for axis, at := range w.rangeOf[i] {
			v.Shape = append(v.Shape, input.Type.Shape[axis].Size)
			if at >= 0 {
				v.Shape[axis] = sizes[at]
			}
		}
		if v.Bytes() > len(w.zeros) {
			w.zeros = tensor.New(tensor.Uint8, 2*v.Bytes()).Data
		}
		v.Data, inputs[i] = w.zeros[:v.Bytes()], v
	}
	return inputs
}
