package passes

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
)

// Limits on inlining, in ir.Expr.Cost's units where they are costs.
const (
	repeatableCost = 32  // a Map with one load and this cost is cheaper to compute again than to store
	twiceCost      = 64  // a rotary embedding loads its input twice
	kernelCost     = 512 // bounds compile time
	kernelInputs   = 12  // of a Map that moves into its reader
	mostInputs     = 60  // at 16 bytes each, these and a kernel's own fit the 1024 bytes of arguments that OpenCL promises
)

// fuseMaps moves Maps into the expressions that load them, and marks those that composites may compute as they load.
func fuseMaps(outputs []ir.Value) []ir.Value {
	uses := ir.UsesOf(outputs)
	return ir.Rewrite(outputs, func(old, v ir.Value) ir.Value {
		if fused := v.WithLoads(func(source ir.Value, at []ir.Expr) ir.Expr { return source.Load(at...) }); fitsArguments(fused) {
			v = fused
		}
		if !old.IsMap() {
			return v
		}
		if source := v.Body.Source(); source.Exists() && source.Type == v.Type && readsInOrder(v, source) {
			return source.Reshape(v.Shape)
		}
		if old.Op == (ir.MapOp{Stored: true}) {
			return v
		}
		return v.WithOp(ir.MapOp{Inline: worthInlining(old, v, uses)})
	})
}

// fitsArguments reports whether one kernel can take all that v reads, through the Maps that it may compute as it loads.
func fitsArguments(v ir.Value) bool {
	count := 0
	for _, input := range v.Inputs() {
		count++
		if input.Base().Op == (ir.MapOp{Inline: true}) && !v.IsMap() {
			count += len(input.Base().Inputs())
		}
	}
	return count <= mostInputs
}

// worthInlining judges v by its fused body, and by the readers of old, which it replaces.
func worthInlining(old, v ir.Value, uses ir.Uses) bool {
	readers, cost := uses.Readers(old), v.Body.Cost()
	if others := slices.DeleteFunc(slices.Clone(readers), ir.Value.IsFinal); len(others) > 0 {
		readers = others // A recurrence's results and its slots are one kernel.
	}
	if uses.IsOutput(old) || cost > kernelCost || len(v.Inputs()) > kernelInputs {
		return false
	}
	if slices.ContainsFunc(v.Inputs(), func(input ir.Value) bool { return couldFinish(v, input) }) {
		// As an epilogue it is free, so it moves only into a reader that can be that epilogue instead.
		return len(readers) == 1 && readsInOrder(readers[0], old)
	}
	if isRotaryTable(v, readers) {
		return false
	}
	if isRepeatable(v, readers) {
		return true
	}
	if len(readers) != 1 {
		return false
	}
	reader, loads := readers[0], len(loadsOf(readers[0], old))
	if loads == 0 {
		return true // A composite's implementation decides.
	}
	repeated := reader.Shape.Count().Example()*reader.Over.Count().Example() > v.Shape.Count().Example() && !concatenates(reader)
	// A reader of many values would outgrow the limit on arguments if each brought several of its own.
	crowded := len(reader.Inputs()) > 4 && len(v.Inputs()) > 1
	return !repeated && !crowded && (loads == 1 || loads == 2 && cost <= twiceCost)
}

// isRepeatable reports a Map that is cheaper to compute again for each reader than to store.
func isRepeatable(v ir.Value, readers []ir.Value) bool {
	// A few numbers, such as a tensor's bounds, stay in registers. A vector of statistics stays in the cache.
	const fewNumbers, smallShare = 2, 64
	count, tensors, large := v.Shape.Count().Example(), 0, 0
	for _, load := range v.Body.Find(ir.KindLoad) {
		if size, static := load.Source().Shape.Count().Static(); static && size <= fewNumbers && load.Type().IsFloat() {
			continue
		}
		tensors++
		if load.Source().Shape.Count().Example()*smallShare > count || !load.Source().Shape.Static() {
			large++
		}
	}
	repeats := func(reader ir.Value) bool {
		_, composite := reader.Op.(ir.Composite)
		return composite || reader.Shape.Count().Example()*reader.Over.Count().Example() > count
	}
	if v.Body.Cost() > repeatableCost {
		return false
	}
	return tensors <= 1 || large == 1 && len(readers) == 2 && !slices.ContainsFunc(readers, repeats)
}

// concatenates reports a Map that is larger than its inputs because it joins them, and so loads no element twice.
func concatenates(v ir.Value) bool {
	if !v.IsMap() || v.Body.Kind() != ir.KindSelect {
		return false
	}
	test := v.Body.Args()[0]
	return test.Func() == ir.Less && test.Args()[0].Kind() == ir.KindAxis && test.Args()[1].Kind() == ir.KindInt
}

// isRotaryTable reports sines or cosines that many elements share. Reducing their arguments is slow, and takes
// registers from the kernel that would inline it.
func isRotaryTable(v ir.Value, readers []ir.Value) bool {
	larger := func(reader ir.Value) bool { return reader.Shape.Count().Example() > v.Shape.Count().Example() }
	turns := func(e ir.Expr) bool { return e.Func() == ir.Sin || e.Func() == ir.Cos }
	return slices.ContainsFunc(readers, larger) && slices.ContainsFunc(v.Body.Find(ir.KindApply), turns)
}

// couldFinish reports whether the Map v has the form of an epilogue of producer.
func couldFinish(v, producer ir.Value) bool {
	return producer.Base().Epilogue.Exists() && readsInOrder(v, producer)
}

// fuseEpilogues makes each elementwise Map the epilogue of a primitive that only it reads.
func fuseEpilogues(outputs []ir.Value) []ir.Value {
	uses := ir.UsesOf(outputs)
	private := map[ir.Value]bool{}
	return ir.Rewrite(outputs, func(old, v ir.Value) ir.Value {
		if old.IsMap() {
			for _, input := range slices.Backward(v.Inputs()) {
				if producer := input.Base(); private[producer] && couldFinish(v, producer) {
					if finished := finish(producer, v, map[ir.Value]ir.Expr{producer: producer.Epilogue}); fitsArguments(finished.Base()) {
						v = finished
					}
					break
				}
			}
		}
		if old.Base() == old {
			private[v.Base()] = uses.Private(old)
		}
		return v
	})
}

// finish returns producer with the Map v as its epilogue. results stand in for the values that v loads in order.
func finish(producer, v ir.Value, results map[ir.Value]ir.Expr) ir.Value {
	body := v.Reshape(producer.Shape).Compute(ir.Axes(producer.Shape)...)
	epilogue := body.Replace(func(old ir.Expr, _ []ir.Expr) ir.Expr {
		if old.Kind() == ir.KindLoad {
			return results[old.Source().Base()]
		}
		return ir.Expr{}
	})
	return producer.With(func(n *ir.Node) { n.Type, n.Epilogue = v.Type, epilogue }).Reshape(v.Shape)
}
