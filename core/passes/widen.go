package passes

import (
	"cmp"
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
)

// shareWidened lets an output that only widens a Map stand for that Map, which would be stored as wide anyway. A
// float16 model with float32 outputs would otherwise write each of its caches twice.
func shareWidened(outputs []ir.Value) []ir.Value {
	uses, copies := ir.UsesOf(outputs), map[ir.Value]ir.Value{}
	for _, v := range outputs {
		narrow := v.Body.Source()
		if v.IsMap() && narrow.Exists() && narrow.IsMap() && !uses.IsOutput(narrow) && !uses.Private(narrow) &&
			v.Type != narrow.Type && slices.Equal(v.Shape, narrow.Shape) && v.Body == elementOf(narrow) {
			copies[narrow] = v
		}
	}
	wide := map[ir.Value]ir.Value{}
	return ir.Rewrite(outputs, func(old, v ir.Value) ir.Value {
		if output := copies[old]; output.Exists() {
			wide[output] = v.With(func(n *ir.Node) { n.Type = output.Type })
			return ir.Zip(v.Type, func(x ...ir.Expr) ir.Expr { return x[0] }, wide[output])
		}
		return cmp.Or(wide[old], v)
	})
}
