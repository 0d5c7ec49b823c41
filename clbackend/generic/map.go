package generic

import (
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

func planMap(p impl.Problem[ir.MapOp], dev impl.Device) (impl.Plan, error) {
	return impl.Plan{fill(p.Value, p.Body, dev)}, nil
}

// fill stores an expression of v's axes in each of its elements.
func fill(v ir.Value, element ir.Expr, dev impl.Device) *emit.Kernel {
	// In a search each element goes its own way, so vectors would only lengthen the kernel.
	const searchCost = 128
	k, at, width := forEach(v.Shape, v.Type.Bits(), dev)
	if v.Type == ir.Coordinate && element.Cost() > searchCost {
		k, width = mapKernel(v.Shape.Count(), 1, dev.WorkGroup(groupSize)), 1
	}
	target, own := v, at
	if axis := readsAlong(v.Shape, element); axis >= 0 && !dev.CPU {
		target = v.Reshape(v.Shape[:axis+1], v.Shape[axis+1:].Count())
		at = inBlocks(target.Shape)
		own = ir.Reindex(at, target.Shape, v.Shape)
	}
	k.Put("compute", 1, width, target, at, element.At(own...))
	return k
}

// forEach starts a kernel that calls the accessor compute, which has one axis, for the elements at of a shape.
func forEach(shape sym.Shape, bits int, dev impl.Device) (k *emit.Kernel, at []ir.Expr, width int) {
	// A CPU's compiler makes vectors of work-items. A GPU wants 16 bytes from each, unless that leaves it idle.
	const busy = 1 << 14
	count, local := shape.Count(), dev.WorkGroup(groupSize)
	width = 1
	if size, static := count.Static(); !dev.CPU && (!static || size >= busy) {
		width = emit.Width(count, min(max(128/bits, 4), 16))
	} else if dev.CPU && len(shape) > 2 && shape[len(shape)-1].MultipleOf(16) && (!static || size >= busy) {
		// It can't see that neighbours share their other coordinates, as a pixel's channels do.
		width, local = 16, dev.WorkGroup(64)
	} else if dev.UseImages {
		width = emit.Width(count, emit.PixelWidth)
	}
	return mapKernel(count, width, local), ir.Unflatten(ir.Axis(0), shape), width
}

func mapKernel(count sym.Dim, width, local int) *emit.Kernel {
	local = groupFor(count.CeilDiv(width), local)
	k := templates.Kernel(local, count.CeilDiv(local*width), "map")
	k.Define(emit.Macros{"COUNT": count, "WIDTH": width})
	return k
}

// groupFor gives a lone work-item a work-group of its own. Otherwise it would be picked by an equality on its id, after
// which one CPU compiler inverts the early returns of the program's later kernels.
func groupFor(items sym.Dim, local int) int {
	if items.Is(1) {
		return 1
	}
	return local
}

func planCacheAppend(p impl.Problem[ir.CacheAppendOp], dev impl.Device) (impl.Plan, error) {
	if !p.Op.InPlace {
		return impl.Decline("the past is copied, which is a Map")
	}
	k, at, width := forEach(p.Operands[ir.CacheRows].Shape, p.Type.Bits(), dev)
	impl.AppendRows(k, "compute", p.Value, at, 1, width)
	if other := otherCache(p); other.Exists() {
		k.Define(emit.Macros{"AND_COMPUTE": "append_other"})
		impl.AppendRows(k, "append_other", other, at, 1, width)
	}
	return impl.Plan{k}, nil
}

// otherCache returns the values that go with keys, or the reverse, if one launch can append to both. Selection goes
// backward, so the rows of both are ready when the first to be selected is launched.
func otherCache(p impl.Problem[ir.CacheAppendOp]) ir.Value {
	readers := p.Uses.Readers(p.Value)
	if len(readers) != 1 {
		return ir.Value{}
	}
	if _, attends := readers[0].Op.(ir.AttentionOp); !attends {
		return ir.Value{}
	}
	other := readers[0].Operands[ir.AttentionK]
	if other == p.Value {
		other = readers[0].Operands[ir.AttentionV]
	}
	if other == p.Value || other.Op != p.Op || other.Type != p.Type || len(p.Uses.Readers(other)) != 1 ||
		!slices.Equal(other.Operands[ir.CacheRows].Shape, p.Operands[ir.CacheRows].Shape) {
		return ir.Value{}
	}
	return other
}
