package session

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// cut compiles a segment that computes wanted. What it computes on the way is stored if live values need it too.
func (t *Trace) cut(wanted, live []ir.Value, question bool) *segment {
	var computed []ir.Value
	for i, v := range t.fromSlots(wanted) {
		if base := wanted[i].Base(); (!v.IsGiven() || v.InFile()) && !isShapeArithmetic(v, question) && !slices.Contains(computed, base) {
			computed = append(computed, base)
		}
	}
	s := &segment{}
	if len(computed) > 0 {
		shared := t.sharedWith(computed, live)
		// A shared value isn't rounded, as it wouldn't be between two launches.
		outputs := slices.Clone(computed)
		for _, v := range shared {
			outputs = append(outputs, v.Widen())
		}
		var err error
		s.work, err = t.run.worker.compile(t.fromSlots(outputs), nil, false)
		status.Check(err)
		for i, v := range slices.Concat(computed, shared) {
			t.stored[v] = t.nextSlot(outputs[i].Type, v.Shape)
			if outputs[i].Type != v.Type {
				t.stored[v] = ir.Zip(v.Type, func(x ...ir.Expr) ir.Expr { return x[0] }, t.stored[v])
			}
		}
	}
	s.sources = t.fromSlots(wanted)
	return s
}

// fromSlots returns values that read what has been stored, instead of computing it again.
func (t *Trace) fromSlots(values []ir.Value) []ir.Value {
	if len(t.stored) == 0 {
		return slices.Clone(values)
	}
	return ir.Substitute(values, t.stored)
}

// sharedWith returns the last values that both computed and live depend on, where they come from a run's data.
func (t *Trace) sharedWith(computed, live []ir.Value) (shared []ir.Value) {
	onTheWay := map[ir.Value]bool{}
	var varies func(v ir.Value) bool
	varies = func(v ir.Value) bool {
		if _, input := v.Op.(ir.InputOp); input || t.stored[v].Exists() {
			return true
		}
		if _, seen := onTheWay[v]; !seen {
			onTheWay[v] = false
			for _, input := range v.Inputs() {
				onTheWay[v] = varies(input.Base()) || onTheWay[v]
			}
		}
		return onTheWay[v]
	}
	seen := map[ir.Value]bool{}
	for _, v := range computed {
		varies(v)
		seen[v] = true
	}
	var visit func(v ir.Value)
	visit = func(v ir.Value) {
		v = v.Base()
		if seen[v] || t.stored[v].Exists() {
			return
		}
		seen[v] = true
		if onTheWay[v] {
			shared = append(shared, v)
			return
		}
		for _, input := range v.Inputs() {
			visit(input)
		}
	}
	for _, v := range live {
		visit(v)
	}
	return shared
}

// longestShape bounds the tensors that count as shapes, indices of axes or counters.
const longestShape = 16

// longestArithmetic bounds the steps that the host takes, and with them its stack.
const longestArithmetic = 4096

// isShapeArithmetic reports a few elementwise steps on sizes and counters, which the host takes to save a launch and a
// wait. Floats count only when they decide a size, as a Resize's scales do.
func isShapeArithmetic(v ir.Value, decidesSize bool) bool {
	seen := map[ir.Value]bool{}
	var isOther func(v ir.Value) bool
	isOther = func(v ir.Value) bool {
		v = v.Base()
		if seen[v] || v.IsConstant() && !v.InFile() {
			return false
		}
		seen[v] = true
		count, static := v.Shape.Count().Static()
		counts := decidesSize || v.Rank() <= 1 && (v.Type == tensor.Int64 || v.Type == tensor.Bool)
		return !static || count > longestShape || len(seen) > longestArithmetic || !counts || !v.IsMap() && !v.IsGiven() || slices.ContainsFunc(v.Inputs(), isOther)
	}
	return !isOther(v)
}
