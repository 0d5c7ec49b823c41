package plan

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
)

// schedule returns the values that outputs depend on, each after its inputs. What several attentions read, such as a
// mask or rotary tables, comes first: in the middle of the first layer it would break a run of launches that a device
// can join.
func schedule(outputs []ir.Value) []ir.Value {
	var shared []ir.Value
	reader := map[ir.Value]ir.Value{}
	var visit func(v, attention ir.Value)
	visit = func(v, attention ir.Value) {
		for _, input := range v.Inputs() {
			input = input.Base()
			_, appends := input.Op.(ir.CacheAppendOp)
			switch first := reader[input]; {
			case !first.Exists():
				reader[input] = attention
				if appends || input.Op == (ir.MapOp{Inline: true}) {
					visit(input, attention)
				}
			case first != attention:
				shared = append(shared, input)
			}
		}
	}
	for _, v := range ir.Sorted(outputs...) {
		if _, attends := v.Op.(ir.AttentionOp); attends {
			visit(v, v)
		}
	}
	return ir.Sorted(slices.Concat(shared, outputs)...)
}
