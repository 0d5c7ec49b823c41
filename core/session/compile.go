package session

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/passes"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// work is what one segment has the device do. Its inputs are a run's slots.
type work struct {
	plan    *plan.Plan
	outputs []ir.Value
	// homes says where each of the plan's tensors lives.
	homes []home
	// kernels describes the steps, under the option profile.
	kernels []Kernel
}

// A home is an input, an output, a constant's region, or none of those for scratch.
type home struct {
	input, output int // -1 for none
	constant      device.Region
}

// compile optimises and plans a graph. aliases is a variant's, or nil. With ahead, it doesn't wait for the kernels.
func (l *Lane) compile(outputs []ir.Value, aliases []int, ahead bool) (*work, error) {
	defer l.session.timeCompiling(time.Now())
	return abandonable(l, func(ctx context.Context) (*work, error) { return l.session.compile(ctx, outputs, aliases, ahead) })
}

func (s *Session) timeCompiling(start time.Time) { s.compiling.Add(int64(time.Since(start))) }

func (s *Session) compile(ctx context.Context, outputs []ir.Value, aliases []int, ahead bool) (*work, error) {
	defer s.pageIn(outputs)()
	rewrite := passes.Optimise
	if s.options.NoPasses {
		rewrite = passes.Legalise
	}
	if aliases != nil {
		outputs = appendInPlace(outputs, aliases)
	}
	if s.options.UseFP16 {
		outputs = passes.Halve(outputs, tensor.Float16)
	}
	refused := refusals{}
	return device.Reselecting(func() (*work, error) {
		w, err := s.newWork(ctx, s.split(rewrite(outputs, refused.noting(s))), aliases)
		if err != nil {
			return nil, err
		}
		if s.options.Profile {
			w.describeSteps(refused)
		}
		// The weights go to the device while the kernels are being built.
		if err = s.loadWeights(ctx, w); ahead && err == nil {
			return w, nil
		}
		return w, cmp.Or(s.device.Await(w.plan.Kernels), err)
	})
}

// split divides the weights that no buffer can hold.
func (s *Session) split(outputs []ir.Value) []ir.Value {
	return passes.Split(outputs, max(s.device.MaxAlloc()/device.Alignment, 1)*device.Alignment)
}

func (s *Session) accepts(v ir.Value) bool {
	_, err := s.device.Select(v, ir.Uses{})
	return err == nil
}

// appendInPlace marks the caches whose present is written to the memory of their past.
func appendInPlace(outputs []ir.Value, aliases []int) []ir.Value {
	uses, inPlace := ir.UsesOf(outputs), map[ir.Value]bool{}
	for i, v := range outputs {
		if v.Op != (ir.CacheAppendOp{}) {
			continue
		}
		past := v.Operands[ir.CachePast]
		inPlace[v] = past.Op == ir.InputOp{Index: aliases[i]} && uses.Private(past) && past.Shape.Equal(v.Shape)
	}
	return ir.Rewrite(outputs, func(old, v ir.Value) ir.Value {
		if inPlace[old] {
			return v.WithOp(ir.CacheAppendOp{InPlace: true})
		}
		return v
	})
}

// newWork plans a graph. Its constants have no homes yet, and its kernels must be awaited.
func (s *Session) newWork(ctx context.Context, outputs []ir.Value, aliases []int) (*work, error) {
	compiled, err := plan.Start(ctx, s.device, outputs, &s.checks)
	if err != nil {
		return nil, err
	}
	w := &work{plan: compiled, outputs: outputs}
	for place, t := range compiled.Tensors {
		h := home{input: -1, output: slices.Index(compiled.Outputs, place)}
		if input, ok := t.Value.Op.(ir.InputOp); ok {
			h.input = input.Index
		}
		// An output that would overwrite an input while it is being read is made in scratch, and copied afterwards.
		if h.output >= 0 && aliases != nil && aliases[h.output] >= 0 && !t.Value.IsInPlace() {
			h.output = -1
		}
		w.homes = append(w.homes, h)
	}
	return w, nil
}
