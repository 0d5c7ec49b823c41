package generic

import "github.com/ort-cl/ort_cl/clbackend/impl"

// A tile of more queries loads each key fewer times. Beyond this size of head, the sums don't fit in registers.
const largestQueryTile, smallestQueryTile, largestTiledHead = 64, 16, 128

func planTiledAttention(p impl.Attention, dev impl.Device) (impl.Plan, error) {
	switch {
	case dev.CPU || !dev.LocalMemIsReal:
		return impl.Decline("local memory is no faster than global memory here")
	case p.Queries.AtMost(attentionRows):
		return impl.Decline("too few queries to fill a tile")
	case p.Size%4 != 0 || p.ValueSize%4 != 0 || p.ValueSize > largestTiledHead:
		return impl.Decline("heads must be multiples of 4, up to %d", largestTiledHead)
	}
	heads := p.Batch.Mul(p.KVHeads * p.Group)
	for tile := largestQueryTile; tile >= smallestQueryTile; tile /= 2 {
		bytes := 4 * (tile*(p.Size+4) + 32*(max(p.Size, p.ValueSize)+4) + 40*(tile+4))
		idle := tile > smallestQueryTile && impl.Typical(p.Tokens.Mul(p.KVHeads*p.Group)) < tile*dev.ComputeUnits
		if bytes > dev.LocalMem || 2*tile > dev.MaxWorkGroup || idle {
			continue
		}
		k := templates.Kernel(2*tile, heads.Mul(p.Queries.CeilDiv(tile)), "tiled_attention")
		p.Describe(k)
		p.LoadQueries(k, 4)
		k.Load("load_k", p.InOrder(p.K), 4)
		k.Load("load_v", p.InOrder(p.V), 4)
		p.StoreResults(k, 4)
		return impl.Plan{k}, nil
	}
	return impl.Decline("no tile fits the limits on work-groups and local memory")
}
