package generic

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

const (
	sortTile = 1 << 10
	// A GPU merges this many runs at once, since the searches take less time than the barriers or launches that they save.
	tileWays, launchWays = 4, 8
)

func planSort(p impl.Problem[ir.SortOp], dev impl.Device) (impl.Plan, error) {
	keys, rows, length, tile := p.Operands[0], p.Dim(0), p.Dim(1), sortTile
	t, reach := tensor.Uint32, impl.PowerOfTwo(ir.Reach(length))
	if keys.Type.Bits() > t.Bits() {
		t = tensor.Uint64
	}
	shared := func() emit.Type {
		return emit.Shared(emit.Vector(t, 1).Field("keys", 2, tile), emit.Int.Field("places", 2, tile))
	}
	for tile > 2 && dev.Holds(shared()) != nil {
		tile /= 2
	}
	local, ways, laterWays := dev.WorkGroup(tile), tileWays, launchWays
	if dev.CPU || local == 1 {
		local, ways, laterWays = 1, 2, 2
	}
	// Launches pass the keys and their places to each other through two pairs of buffers in turn.
	var plan impl.Plan
	var sortedKeys, places [2]ir.Value
	for i := range places {
		sortedKeys[i], places[i] = ir.Scratch(t, p.Shape), ir.Scratch(ir.Coordinate, p.Shape)
	}
	add := func(local int, groups sym.Dim, ways int, last bool) *emit.Kernel {
		k := templates.Kernel(local, groups, "share", "sort")
		k.Define(emit.Macros{"KEY": emit.TypeName(t, 1), "ROWS": rows, "LENGTH": length, "WAYS": ways})
		if last {
			k.Store("store", p.Value, p.Shape, 1)
		} else {
			k.RawOutput("NEXT_KEYS", "KEY", sortedKeys[len(plan)%2])
			k.RawOutput("NEXT_PLACES", "int", places[len(plan)%2])
		}
		plan = append(plan, k)
		return k
	}
	span := length.Clamp(1, tile)
	k := add(local, rows.CeilDiv(sym.Const(tile).Div(span)).Mul(length.CeilDiv(tile)), ways, reach <= tile)
	k.Shared = shared()
	k.Define(emit.Macros{"TILE": tile, "T": emit.TypeName(keys.Type, 1), "FLOATING": keys.Type.IsFloat(), "DESCENDING": p.Op.Descending})
	k.Load("load", keys, 1)
	for run, local := tile, dev.WorkGroup(groupSize); run < reach; run *= ways {
		from := (len(plan) - 1) % 2
		ways = min(laterWays, reach/run)
		k = add(local, p.Shape.Count().CeilDiv(local), ways, run*ways == reach)
		k.Define(emit.Macros{"RUN": run})
		k.Raw("KEYS", "KEY", sortedKeys[from])
		k.Raw("PLACES", "int", places[from])
	}
	return plan, nil
}
