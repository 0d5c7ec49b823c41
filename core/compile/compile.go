// Package compile takes a graph of primitives through the passes and the planner, to work that a device can replay.
package compile

import (
	"context"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/passes"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/profile"
	"github.com/ort-cl/ort_cl/core/tensor"
	"github.com/ort-cl/ort_cl/internal/background"
)

// Compiler serves one session. It is safe for concurrent use.
type Compiler struct {
	Device  device.Device
	Options options.Options
	// Checks numbers the faults that the work can raise.
	Checks plan.Checks
	// Abandoned counts the compilations that cancelled runs have left behind.
	Abandoned background.Group
}

// Graph optimises and plans a graph. aliases, unless nil, has for each output the input whose memory it is written to,
// or -1. finish is called while the kernels are being built, and it or a later use must Await them. If it returns
// device.ErrReselect, everything is done again.
func (c *Compiler) Graph(ctx context.Context, outputs []ir.Value, aliases []int, finish func(*Work) error) (*Work, error) {
	rewrite := passes.Optimise
	if c.Options.NoPasses {
		rewrite = passes.Legalise
	}
	if aliases != nil {
		outputs = appendInPlace(outputs, aliases)
	}
	if c.Options.UseFP16 {
		outputs = passes.ToHalfPrecision(outputs, tensor.Float16)
	}
	refused := profile.Refusals{}
	return device.Reselecting(func() (*Work, error) {
		accepts := c.accepts
		if c.Options.Profile {
			accepts = c.noting(refused)
		}
		w, err := c.newWork(ctx, c.split(rewrite(outputs, accepts)), aliases)
		if err != nil {
			return nil, err
		}
		if c.Options.Profile {
			w.Profile = profile.NewOutline(w.Plan, w.roles(), refused)
		}
		return w, finish(w)
	})
}

// Recipes compiles values that depend only on constants, and waits for the kernels. The parts for which constantOf
// returns a tensor become the work's inputs, so that they don't stay on the device.
func (c *Compiler) Recipes(ctx context.Context, recipes []ir.Value, constantOf func(ir.Value) *tensor.Tensor) (w *Work, inputs []*tensor.Tensor, err error) {
	asInput := func(_, v ir.Value) ir.Value {
		constant := constantOf(v)
		if constant == nil {
			return v
		}
		inputs = append(inputs, constant)
		return ir.Input(len(inputs)-1, v.Type, v.Shape)
	}
	w, err = device.Reselecting(func() (*Work, error) {
		inputs = nil
		w, err := c.newWork(ctx, ir.Rewrite(c.split(passes.Legalise(recipes, c.accepts)), asInput), nil)
		if err != nil {
			return nil, err
		}
		return w, c.Await(w)
	})
	return w, inputs, err
}

// Await returns once the work's kernels have been built. Call it once.
func (c *Compiler) Await(w *Work) error { return c.Device.Await(w.Plan.Kernels) }

// split divides the weights that no buffer can hold.
func (c *Compiler) split(outputs []ir.Value) []ir.Value {
	return passes.Split(outputs, max(c.Device.MaxAlloc()/device.Alignment, 1)*device.Alignment)
}

func (c *Compiler) accepts(v ir.Value) bool {
	_, err := c.Device.Select(v, ir.Uses{})
	return err == nil
}

// noting returns accepts that also keeps the reason for each refusal.
func (c *Compiler) noting(refused profile.Refusals) func(ir.Value) bool {
	return func(v ir.Value) bool {
		_, err := c.Device.Select(v, ir.Uses{})
		if err != nil {
			refused.Note(v, err)
		}
		return err == nil
	}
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
