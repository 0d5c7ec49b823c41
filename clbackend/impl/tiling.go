package impl

import (
	"cmp"
	"math"
	"slices"

	"github.com/ort-cl/ort_cl/core/sym"
)

// Typical returns the size to plan for: at least the real one, and less than twice it. Sizes that are multiples of one
// symbol, as a network's are of its batch, all move to another class together, so they cost few compilations.
func Typical(size sym.Dim) int {
	// No choice depends on sizes outside this range.
	const smallest, largest = 64, 1 << 20
	if n, static := size.Static(); static {
		return n
	}
	factor := size.Factor()
	return factor * Class(size.Div(factor), PowerOfTwo(CeilDiv(smallest, factor)), PowerOfTwo(CeilDiv(largest, factor)), 2)
}

// A Tile is one way for a work-group to compute a block of a product, with a model of its speed.
type Tile struct {
	M, N, Depth int
	// Alone is the time for Depth terms with nothing else on its compute unit, and Shared what it adds to a busy one.
	// Fixed is the time to start and to store. All are in nanoseconds on an H100, but only their ratios matter.
	Alone, Shared, Fixed int
}

// A Tiling is one of a list of tiles, and the number of work-groups that share each tile's terms.
type Tiling struct {
	Tile   int
	Splits sym.Dim
	// MostSplits bounds Splits, and equals it unless it varies.
	MostSplits int
}

const (
	mostSplits = 16
	// Joining splits costs this many nanoseconds, and one more for each joinRate partial sums.
	joinTime, joinRate = 2000, 600
	// The layers of a convolutional network mostly have this many pixels.
	fewestPixels, mostPixels = 1 << 6, 1 << 16
)

// Tiling returns the way to compute a product that should be fastest, or for the tuner, a later one.
func (p MatMul) Tiling(tiles []Tile, dev Device) Tiling {
	if p.AnyRows {
		return p.tilingForAnySize(tiles, dev)
	}
	var all []estimate
	for i := range tiles {
		all = append(all, p.estimates(tiles, i, Typical(p.M), dev)...)
	}
	best := ranked(all, dev.Variant)
	return Tiling{best.tile, sym.Const(best.splits), best.splits}
}

// tilingForAnySize takes the tile with the best geometric mean over all sizes, and leaves its splits to each run.
func (p MatMul) tilingForAnySize(tiles []Tile, dev Device) Tiling {
	all := make([]estimate, len(tiles))
	for i := range tiles {
		all[i].tile = i
		for m := fewestPixels; m <= mostPixels; m *= 4 {
			best := ranked(p.estimates(tiles, i, m, dev), 0)
			all[i].splits, all[i].time = max(all[i].splits, best.splits), all[i].time+math.Log(best.time)
		}
	}
	best := ranked(all, dev.Variant)
	if best.splits == 1 {
		return Tiling{best.tile, sym.Const(1), 1}
	}
	// This falls from best.splits to 1 as the tiles come to fill the device. Min and Max would add guards.
	count := p.M.CeilDiv(tiles[best.tile].M).Mul(p.N.CeilDiv(tiles[best.tile].N))
	return Tiling{best.tile, sym.Const(dev.ComputeUnits).Div(count.Add(dev.ComputeUnits / best.splits)).Add(1), best.splits}
}

type estimate struct {
	tile, splits int
	time         float64
}

// estimates models one of the tiles on m rows, at each number of splits that may pay.
func (p MatMul) estimates(tiles []Tile, index, m int, dev Device) (all []estimate) {
	tile, k := tiles[index], Typical(p.K)
	count := Typical(p.Batch) * CeilDiv(m, tile.M) * CeilDiv(Typical(p.N), tile.N)
	for splits := 1; splits == 1 || splits <= min(mostSplits, k/tile.Depth/2) && count*splits <= 4*dev.ComputeUnits; splits += max(splits/3, 1) {
		each, steps := CeilDiv(count*splits, dev.ComputeUnits), CeilDiv(k, tile.Depth*splits)
		time := max(steps*tile.Alone+tile.Fixed, each*(steps*tile.Shared+tile.Fixed/2))
		if splits > 1 {
			time += joinTime + count*splits*tile.M*tile.N/joinRate
		}
		all = append(all, estimate{index, splits, float64(time)})
	}
	return all
}

func ranked(all []estimate, variant int) estimate {
	slices.SortStableFunc(all, func(a, b estimate) int { return cmp.Compare(a.time, b.time) })
	return all[variant%len(all)]
}
