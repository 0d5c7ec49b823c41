package emit

import "github.com/ort-cl/ort_cl/core/ir"

// Gathered reports whether each vector of width neighbours along v's last axis is either zeros or an aligned vector of
// one tensor in memory, so that a kernel can copy it without looking. index says where it starts, and is -1 for zeros.
func Gathered(v ir.Value, width int) (source ir.Value, index ir.Expr, ok bool) {
	load, present := v.Load(ir.Axes(v.Shape)...), ir.Literal(ir.Truth, true)
	if args := load.Args(); load.Kind() == ir.KindSelect && args[2].Is(0) {
		load, present = args[1], args[0]
	}
	lanes := analysis{v.Rank() - 1, width, map[ir.Expr]facts{}}
	if load.Kind() != ir.KindLoad || lanes.of(address(load)).spread != consecutive || lanes.of(present).spread != uniform {
		return ir.Value{}, ir.Expr{}, false
	}
	return load.Source(), ir.Select(present, address(load), -1), true
}
