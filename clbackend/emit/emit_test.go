package emit

import (
	"strings"
	"testing"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

const copying = "INLINE void run(WITH_ARGS, int group, local Shared *shared) { store(ARGS, group, 0, load(ARGS, group, 0)); }"

func matrix(index int, t tensor.DType) ir.Value { return ir.Input(index, t, sym.ShapeOf(4, 16)) }

func inline(v ir.Value) ir.Value { return v.WithOp(ir.MapOp{Inline: true}) }

func kernelThatCopies(v ir.Value, width int) *Kernel {
	k := New(64, 4, copying)
	k.Load("load", v, width)
	k.Store("store", ir.Scratch(tensor.Float32, v.Shape), v.Shape, width)
	return k
}

func TestOnlyNeighboursAreLoadedAsAVector(t *testing.T) {
	x := matrix(0, tensor.Float32)
	for name, c := range map[string]struct {
		v      ir.Value
		vector bool
	}{
		"whole":          {x, true},
		"aligned slice":  {inline(x.Slice(1, 4, 8)), true},
		"shifted slice":  {inline(x.Slice(1, 1, 8)), false},
		"transposed":     {inline(x.Swap(0, 1)), false},
		"reversed rows":  {inline(x.Flip(0)), true},
		"reversed items": {inline(x.Flip(1)), false},
	} {
		source := kernelThatCopies(c.v, 4).Source(AsDeclared)
		if got := strings.Contains(source, "(global float4 *)(a->t0"); got != c.vector {
			t.Errorf("%s: a vector is loaded: %v, want %v, in\n%s", name, got, c.vector, source)
		}
		if _, _, got := Gathered(c.v, 4); got != c.vector {
			t.Errorf("%s: it can be copied without looking: %v, want %v", name, got, c.vector)
		}
	}
}

func TestASourceHasTypesAndNoOperands(t *testing.T) {
	source := func(v ir.Value) string { return kernelThatCopies(v, 4).Source(AsDeclared) }
	if source(matrix(0, tensor.Float32)) != source(matrix(1, tensor.Float32)) {
		t.Error("kernels that differ only in their operands can't share a program")
	}
	if source(matrix(0, tensor.Float32)) == source(matrix(0, tensor.Float16)) {
		t.Error("kernels for different types would share a program")
	}
}

func TestAPersistentKernelTakesOnlyLightGuestsThatFit(t *testing.T) {
	whole, partial := &Persistent{Local: 64}, &Persistent{Local: 64, PartialBarriers: 32}
	none, meeting := Type{}, Shared(Int.Field("x"))
	for name, c := range map[string]struct {
		persistent *Persistent
		local      int
		shared     Type
		light      bool
		want       bool
	}{
		"light":                     {whole, 48, none, true, true},
		"heavy":                     {whole, 32, none, false, false},
		"wider than its host":       {whole, 128, none, true, false},
		"with no barrier for it":    {whole, 32, meeting, true, false},
		"with a partial barrier":    {partial, 32, meeting, true, true},
		"with a part of some warps": {partial, 48, meeting, true, false},
	} {
		k := New(c.local, 1, copying)
		k.Light, k.Shared = c.light, c.shared
		if got := c.persistent.Takes(k, AsDeclared); got != c.want {
			t.Errorf("%s: got %v, want %v", name, got, c.want)
		}
	}
}
