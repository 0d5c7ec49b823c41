package passes

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// settleCompared gives one version to each value that reaches a comparison by two ways, as p does in
// Equal(p, ReduceMax(p)). Two kernels that each computed p could differ in its last bit, so it is stored. A step on
// either way could be rounded by being stored in its narrow type, as an output is, so it is kept wide and copied.
func settleCompared(outputs []ir.Value) []ir.Value {
	order := ir.Sorted(outputs...)
	ways := waysToComparisons(order)
	if len(ways) == 0 {
		return outputs
	}
	measured, forked, wide := map[ir.Value]bool{}, map[ir.Value]bool{}, map[ir.Value]ir.Value{}
	return ir.Rewrite(outputs, func(old, v ir.Value) ir.Value {
		from := func(set map[ir.Value]bool) bool {
			return slices.ContainsFunc(old.Inputs(), func(input ir.Value) bool { return set[input.Base()] })
		}
		// What comes from integers and constants alone, as a mask does, is exact however often it is computed.
		measured[old] = from(measured) || old.Type.IsFloat() && !old.IsMap() && !old.IsConstant()
		way, leads := ways[old]
		fork := leads && way.count > 1 && way.crosses && measured[old]
		forked[old] = fork || leads && from(forked)
		if !passesOn(old) || !leads && !decides(old) {
			return v
		}
		v = v.WithLoads(func(source ir.Value, at []ir.Expr) ir.Expr {
			if kept := wide[source.Base()]; kept.Exists() {
				return kept.Reshape(source.Shape).At(at...)
			}
			return ir.Expr{}
		})
		if fork && v.IsMap() && computes(v) {
			v = v.WithOp(ir.MapOp{Stored: true})
		}
		if !forked[old] || v.Type == v.Type.Compute() {
			return v
		}
		kept := v.With(func(n *ir.Node) { n.Type = n.Type.Compute() })
		narrow := ir.Zip(v.Type, func(x ...ir.Expr) ir.Expr { return x[0] }, kept)
		wide[narrow] = kept
		return narrow
	})
}

// A way describes how a float reaches comparisons.
type way struct {
	count int
	// crosses says that an element meets others, as in a maximum or a sort, and so is needed by several kernels.
	crosses bool
}

func waysToComparisons(order []ir.Value) map[ir.Value]way {
	ways := map[ir.Value]way{}
	for _, reader := range slices.Backward(order) {
		onward, leads := ways[reader]
		if !decides(reader) && (!leads || !passesOn(reader)) {
			continue
		}
		for _, load := range reader.Body.Find(ir.KindLoad) {
			if v := load.Source().Base(); v.Type.IsFloat() && !v.IsFixed() {
				known := ways[v]
				ways[v] = way{known.count + 1, known.crosses || onward.crosses || !readsInOrder(reader, v)}
			}
		}
	}
	return ways
}

// decides reports a Map in which the last bit of a float can change the result: a comparison, a sort, or a step.
// Quantisers are left out, since one step either way is within their error.
func decides(v ir.Value) bool {
	f := v.Body.Func()
	isSign := v.Body.Kind() == ir.KindSelect && v.Body.Args()[0].Func() == ir.Less && v.Body.Args()[1].Is(1)
	return v.IsMap() && (v.Type == tensor.Bool || v.Type == tensor.Int32 || v.Type == tensor.Int64 ||
		f == ir.Floor || f == ir.Ceil || f == ir.Round || isSign)
}

// passesOn reports a value whose elements can be those of its inputs, to the bit.
func passesOn(v ir.Value) bool {
	return v.IsMap() || v.Op == ir.ReduceOp{Combine: ir.Max} || v.Op == ir.ReduceOp{Combine: ir.Min}
}

// computes reports a Map that does more than move what is in memory.
func computes(v ir.Value) bool {
	source := moved(v.Body).Source()
	return !source.Exists() || source.IsMap()
}
