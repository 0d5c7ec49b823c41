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
	// A tile's work-group keeps this much beside its operands: the scales or the totals of each row, twice over.
	bytesPerRow = 16
)

// A product is a kernel of product.cl that has yet to be given its operands.
type product struct {
	*emit.Kernel
	tile Tile
	// join is the launch that adds up the splits, if there are any.
	join impl.Plan
}

func (u Unit) fits(t Tile, operand tensor.DType, dev impl.Device) bool {
	need := max(2*u.tileBytes(t.M+t.N, t.Depth/8), 4*t.WavesM*u.Rows*(t.N+4)) + vectorBytes
	if operand == tensor.Int8 {
		need += bytesPerRow * (t.M + t.N)
	}
	return need <= dev.LocalMem && t.WavesM*t.WavesN*u.Lanes <= dev.MaxWorkGroup
}

// newProduct chooses a tile, and starts a kernel whose operands the named templates load.
func (u Unit) newProduct(p impl.MatMul, dev impl.Device, operand tensor.DType, loaders ...string) (product, error) {
	fitting := slices.DeleteFunc(slices.Clone(u.Tiles), func(t Tile) bool { return !u.fits(t, operand, dev) })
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
		fitting[i].Depth *= 16 / operand.Bits()
		tiles[i] = fitting[i].Tile
	}
	dev.ComputeUnits = u.Cores
	tiling := p.Tiling(tiles, dev)
	tile, parts := fitting[tiling.Tile], p.Batch.Mul(tiling.Splits)

	k := u.newKernel(operand, tile.WavesM*tile.WavesN, parts.Mul(p.M.CeilDiv(tile.M)).Mul(p.N.CeilDiv(tile.N)), slices.Concat([]string{"stage"}, loaders, []string{"product"})...)
	k.Define(emit.Macros{
		"TILE_M": tile.M, "TILE_N": tile.N, "DEPTH": tile.Depth, "WAVES_M": tile.WavesM, "WAVES_N": tile.WavesN, "STORES": storesAtOnce,
	})
	width := emit.Width(p.Dim(-1), 4/p.Op.Parts)
	describe := func(k *emit.Kernel) {
		p.DescribeIndex(k)
		k.Define(emit.Macros{
			"SPLITS": tiling.Splits, "RESULT_WIDTH": width * p.Op.Parts,
			"RESULT": emit.TypeName(p.A.Type, 1), "RESULT_VECTOR": emit.TypeName(p.A.Type, width*p.Op.Parts),
		})
	}
	if describe(k); tiling.MostSplits == 1 {
		p.Describe(k, width)
		return product{k, tile, nil}, nil
	}
	partial := ir.Scratch(p.A.Type.Compute(), parts, p.M, p.N)
	k.Define(emit.Macros{
		"M": p.M, "N": p.N, "K": p.K, "BITS": p.Op.Bits, "BLOCK": p.Op.Block, "PARTS": 1, "STORE(part, m, n, sum, unused)": "keep(a, part, m, n, sum)",
	})
	k.Store("keep", partial, partial.Shape, width*p.Op.Parts)

	join := forEach(p.Batch.Mul(p.M).Mul(p.N.Div(width*p.Op.Parts)), dev, "join")
	join.Define(emit.Macros{"BATCH": p.Batch})
	describe(join)
	join.Load("load_part", partial, width*p.Op.Parts)
	p.Describe(join, width)
	return product{k, tile, impl.Plan{join}}, nil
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
