package impl

import (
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
type Tiling struct{ Tile, Splits int }

const (
	mostSplits = 16
	// Joining splits costs this many nanoseconds, and one more for each joinRate partial sums.
	joinTime, joinRate = 2000, 600
)

// Tiling returns the way to compute a product that should be fastest, or for the tuner, a later one.
func (p MatMul) Tiling(tiles []Tile, dev Device) Tiling {
	batch, m, n, k := Typical(p.Batch), Typical(p.M), Typical(p.N), Typical(p.K)
	var list []Tiling
	times := map[Tiling]int{}
	for i, tile := range tiles {
		count := batch * CeilDiv(m, tile.M) * CeilDiv(n, tile.N)
		for splits := 1; splits == 1 || splits <= min(mostSplits, k/tile.Depth/2) && count*splits <= 4*dev.ComputeUnits; splits += max(splits/3, 1) {
			each, steps := CeilDiv(count*splits, dev.ComputeUnits), CeilDiv(k, tile.Depth*splits)
			time := max(steps*tile.Alone+tile.Fixed, each*(steps*tile.Shared+tile.Fixed/2))
			if splits > 1 {
				time += joinTime + count*splits*tile.M*tile.N/joinRate
			}
			list, times[Tiling{i, splits}] = append(list, Tiling{i, splits}), time
		}
	}
	slices.SortStableFunc(list, func(a, b Tiling) int { return times[a] - times[b] })
	return list[dev.Rank%len(list)]
}
