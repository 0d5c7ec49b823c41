package matrix

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A Tile is a work-group's block of a product, and its grid of waves. M counts tokens, and Depth terms of 16 bits.
type Tile struct {
	impl.Tile
	WavesM, WavesN int
}

const (
	// With fewer rows, reading the weights takes longer than multiplying.
	fewestRows = 8
	// A work-item has this many vectors' epilogues in flight. More would only make the code longer.
	storesAtOnce = 4
	// The work-groups of the launches before and after a product have this size.
	plainGroup = 128
)

// A product is a kernel of product.cl that has yet to be given its operands.
type product struct {
	*emit.Kernel
	tile impl.Tile
	// join is the launch that adds up the splits, if there are any.
	join impl.Plan
}

// A loader is the template that brings a product's operands to its stages.
type loader string

const halves, scaled, integers loader = "halves", "scaled", "integers"

// shared returns a product's local memory: two stages, which the results then replace, and the loader's Extra.
func (u Unit) shared(t Tile, loads loader, result tensor.DType) emit.Type {
	vectors := t.Depth / 8
	stage, extra := []emit.Field{u.tile("x", t.M, vectors), u.tile("w", t.N, vectors)}, []emit.Field{emit.Int.Field("unused")}
	switch loads {
	case scaled:
		stage = append(stage, emit.Float.Field("x_scales", vectors/2, t.M), emit.Float.Field("w_scales", vectors/2, t.N))
	case integers:
		// For each row: its shift, and the total that the other operand's shift multiplies.
		extra = []emit.Field{emit.Int.Field("x_shifts", t.M), emit.Int.Field("x_totals", t.M), emit.Int.Field("w_shifts", t.N), emit.Int.Field("w_totals", t.N)}
	}
	either := emit.Union("Either", emit.Struct("Stage", stage...).Field("stages", 2), emit.Vector(result, 1).Field("results", t.WavesM*u.Rows, t.N+4))
	return emit.Shared(either.Field("as"), emit.Struct("Extra", extra...).Field("extra"))
}

// newProduct chooses a tile, and starts a kernel.
func (u Unit) newProduct(p impl.MatMul, dev impl.Device, operand tensor.DType, loads loader) (product, error) {
	fitting := slices.DeleteFunc(slices.Clone(u.Tiles), func(t Tile) bool {
		return dev.Holds(u.shared(t, loads, p.A.Type)) != nil || t.WavesM*t.WavesN*u.Lanes > dev.MaxWorkGroup
	})
	switch {
	case !slices.Contains(u.Takes, operand):
		return product{}, fmt.Errorf("this device has no instruction for %v", operand)
	case p.FewRows(fewestRows):
		return product{}, errors.New("too few rows to fill a tile")
	case len(fitting) == 0:
		return product{}, errors.New("no tile fits the limits on work-groups and local memory")
	}
	tiles := make([]impl.Tile, len(fitting))
	for i := range fitting {
		tiles[i] = fitting[i].Tile
		tiles[i].Depth *= 16 / operand.Bits()
	}
	dev.ComputeUnits = u.Cores
	tiling := p.Tiling(tiles, dev)
	tile, parts := fitting[tiling.Tile], p.Batch.Mul(tiling.Splits)

	names := []string{"stage", string(loads), "plain", "product"}
	if loads == integers {
		names = []string{"stage", string(loads), "product"}
	}
	k := u.newKernel(operand, tile.WavesM*tile.WavesN, parts.Mul(p.M.CeilDiv(tile.M)).Mul(p.N.CeilDiv(tile.N)), templates.Text(names...))
	k.Shared = u.shared(tile, loads, p.A.Type)
	k.Define(emit.Macros{
		"TILE_M": tile.M, "TILE_N": tile.N, "DEPTH": tiles[tiling.Tile].Depth, "WAVES_M": tile.WavesM, "WAVES_N": tile.WavesN, "STORES": storesAtOnce,
	})
	width := emit.Width(p.Dim(-1), 4/p.Op.Parts)
	describe := func(k *emit.Kernel) {
		p.DescribeIndex(k)
		k.Define(emit.Macros{
			"SPLITS": tiling.Splits, "RESULT_WIDTH": width * p.Op.Parts,
			"RESULT": emit.TypeName(p.A.Type, 1), "RESULT_VECTOR": emit.TypeName(p.A.Type, width*p.Op.Parts),
		})
	}
	describe(k)
	if tiling.MostSplits == 1 {
		p.Describe(k, width)
		return product{k, tiles[tiling.Tile], nil}, nil
	}
	partial := ir.Scratch(p.A.Type.Compute(), parts, p.M, p.N)
	k.Define(emit.Macros{
		"M": p.M, "N": p.N, "K": p.K, "BITS": p.Op.Bits, "BLOCK": p.Op.Block, "PARTS": 1, "STORE(part, m, n, sum, unused)": "keep(ARGS, part, m, n, sum)",
	})
	k.Store("keep", partial, partial.Shape, width*p.Op.Parts)

	join := forEach(p.Batch.Mul(p.M).Mul(p.N.Div(width*p.Op.Parts)), dev, "join")
	join.Define(emit.Macros{"BATCH": p.Batch})
	describe(join)
	join.Load("load_part", partial, width*p.Op.Parts)
	p.Describe(join, width)
	return product{k, tiles[tiling.Tile], impl.Plan{join}}, nil
}

// forEach starts a kernel with at least count work-items.
func forEach(count sym.Dim, dev impl.Device, name string) *emit.Kernel {
	local := dev.WorkGroup(plainGroup)
	return templates.Kernel(local, count.CeilDiv(local), name)
}

func (p product) plan() impl.Plan { return append(impl.Plan{p.Kernel}, p.join...) }

// copyable reports whether a kernel can address a matrix itself, in vectors of width elements that are never padding.
func copyable(v ir.Value, width int) bool {
	load := elementOf(v)
	_, _, aligned := emit.Gathered(v, width)
	return load.Kind() == ir.KindLoad && load.Source().Type == v.Type && (aligned || width == 1)
}

func elementOf(v ir.Value) ir.Expr { return v.Load(ir.Axes(v.Shape)...) }

// defineRaw gives a kernel a pointer to what a copyable matrix is gathered from, and the function that finds an element there.
func defineRaw(k *emit.Kernel, pointer, cType, find string, v ir.Value) {
	load := elementOf(v)
	k.Raw(pointer, cType, load.Source())
	k.Function(find, v.Rank(), 1, ir.Flatten(load.Args(), load.Source().Shape))
}

// weightsOf returns the product from which to read p's weights.
func (u Unit) weightsOf(p impl.MatMul) impl.MatMul {
	if u.Rearranged == nil {
		return p
	}
	twin := p.Problem
	twin.Value = u.Rearranged(p)
	rearranged, _ := impl.OfAnyType(twin) // It has p's shapes.
	return rearranged
}
