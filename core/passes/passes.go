// Package passes rewrites a graph of primitives into one that runs faster, with a file for each pass.
package passes

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
)

// Optimise runs every pass. Composites that the device doesn't accept are decomposed.
func Optimise(outputs []ir.Value, accepts func(ir.Value) bool) []ir.Value {
	outputs = moveChannelsLast(outputs)
	outputs = absorbBiases(storePlanes(hoistConstants(settleCompared(recognise(shareEqual(outputs), accepts)))))
	outputs = fuseMaps(shareWidened(decompose(outputs, accepts)))
	outputs = fuseMaps(mergeProducts(outputs))
	return fuseEpilogues(outputs)
}

// Legalise does only what a device needs, for graphs that run once.
func Legalise(outputs []ir.Value, accepts func(ir.Value) bool) []ir.Value {
	return decompose(settleCompared(withRecipes(outputs)), accepts)
}

func decompose(outputs []ir.Value, accepts func(ir.Value) bool) []ir.Value {
	for changed := true; changed; {
		changed = false
		outputs = ir.Rewrite(outputs, func(_, v ir.Value) ir.Value {
			if composite, ok := v.Op.(ir.Composite); ok && !accepts(v) {
				changed = true
				return composite.Decompose(v)
			}
			return v
		})
	}
	return outputs
}

// loadsOf returns reader's loads of v's memory.
func loadsOf(reader, v ir.Value) []ir.Expr {
	loads := append(reader.Body.Find(ir.KindLoad), reader.Epilogue.Find(ir.KindLoad)...)
	return slices.DeleteFunc(loads, func(load ir.Expr) bool { return load.Source().Base() != v.Base() })
}

// readsInOrder reports whether element i of the Map reader loads element i of v and no other, for every i.
func readsInOrder(reader, v ir.Value) bool {
	count, axes := reader.Shape.Count(), ir.Axes(reader.Shape)
	if !reader.IsMap() || count.Example() != v.Shape.Count().Example() {
		return false
	}
	for _, load := range loadsOf(reader, v) {
		source, at := load.Source(), load.Args()
		if (!slices.Equal(at, axes) || !source.Shape.Equal(reader.Shape)) &&
			ir.Flatten(at, source.Shape) != ir.Flatten(axes, reader.Shape) &&
			load != source.At(ir.Reindex(axes, reader.Shape, source.Shape)...) {
			return false
		}
	}
	return count.Equal(v.Shape.Count())
}
