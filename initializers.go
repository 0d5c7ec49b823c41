package ortcl

import (
	"maps"
	"slices"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// replaceInitializers gives a model other weights. One set may serve several models, so a name that this one lacks
// is only a warning.
func replaceInitializers(model *onnx.Model, given map[string]*Tensor) (err error) {
	defer status.Catch(&err)
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if given[name] == nil {
			status.Throw(InvalidArgument, "initialiser %q: the tensor is nil", name)
		}
		if !replaceInitializer(model.Graph, name, given[name]) {
			status.Logf(status.Warning, "the model has no initialiser %q, so the value that was given for it isn't used", name)
		}
	}
	return nil
}

func replaceInitializer(g *onnx.Graph, name string, t *Tensor) (found bool) {
	if own := g.Initializers[name]; own != nil {
		g.Initializers[name], found = replacement(name, own, t), true
	}
	for _, node := range g.Nodes {
		// ONNX Runtime counts a Constant's tensor among the initialisers.
		if value := node.Attribute("value"); node.Op == "Constant" && slices.Contains(node.Outputs, name) && value != nil && value.Tensor != nil {
			value.Tensor, found = replacement(name, value.Tensor, t), true
		}
		for _, inner := range node.Subgraphs() {
			found = replaceInitializer(inner, name, t) || found
		}
	}
	return found
}

// replacement returns a copy of t, which must have the type and shape of the model's own.
func replacement(name string, own *tensor.Tensor, t *Tensor) *tensor.Tensor {
	if own.Type != t.Type() || !slices.Equal(own.Shape, t.Shape()) {
		status.Throw(InvalidArgument, "initialiser %q: got %v %v, want %v %v", name, t.Type(), t.Shape(), own.Type, own.Shape)
	}
	copied, err := t.hostCopy()
	status.Check(err)
	return copied
}
