package onnx

import "slices"

// FixDimensions gives sizes to the dimensions of the graph's inputs and outputs that have these names.
func (g *Graph) FixDimensions(sizes map[string]int) {
	for _, value := range slices.Concat(g.Inputs, g.Overridable, g.Outputs) {
		for i, dim := range value.Type.Shape {
			if size, fixed := sizes[dim.Name]; fixed {
				value.Type.Shape[i] = Dim{Size: size}
			}
		}
	}
}
