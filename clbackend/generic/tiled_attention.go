package generic

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
)

const (
	// A larger work-group takes more queries, and so loads each key fewer times.
	largestAttentionGroup, smallestAttentionGroup = 128, 32
	// A work-item has the registers for this much of a head, so larger heads get larger teams, and fewer keys at once.
	ownOfHead, smallestTeam, largestTeam = 16, 8, 32
)

func planTiledAttention(p impl.Attention, dev impl.Device) (impl.Plan, error) {
	switch {
	case dev.CPU || !dev.LocalMemIsReal:
		return impl.Decline("local memory is no faster than global memory here")
	case p.Queries.AtMost(attentionRows):
		return impl.Decline("too few queries to fill a tile")
	case p.Size%4 != 0 || p.ValueSize%4 != 0 || p.ValueSize > ownOfHead*largestTeam:
		return impl.Decline("heads must be multiples of 4, up to %d", ownOfHead*largestTeam)
	}
	team, keys := max(impl.PowerOfTwo(impl.CeilDiv(p.ValueSize, ownOfHead)), smallestTeam), 4*smallestTeam
	if team > smallestTeam {
		keys = team
	}
	heads := p.Batch.Mul(p.KVHeads * p.Group)
	for local := largestAttentionGroup; local >= smallestAttentionGroup; local /= 2 {
		tile := 4 * local / team
		// Keys and values take turns in rows. A weight or a top is a vector over a team's queries. Padding spreads the banks.
		shared := emit.Shared(
			emit.Float4.Field("queries", tile, p.Size/4+1), emit.Float4.Field("rows", keys, max(p.Size, p.ValueSize)/4+1),
			emit.Float4.Field("weights", keys, local/team+1), emit.Float4.Field("tops", team, local/team+1))
		idle := local > smallestAttentionGroup && impl.Typical(p.Tokens.Mul(p.KVHeads*p.Group)) < tile*dev.ComputeUnits
		if dev.Holds(shared) != nil || local > dev.MaxWorkGroup || idle {
			continue
		}
		k := templates.Kernel(local, heads.Mul(p.Queries.CeilDiv(tile)), "tiled_attention")
		k.Shared = shared
		k.Define(emit.Macros{"TEAM": team, "KEYS": keys})
		p.Describe(k)
		p.LoadQueries(k, 4)
		k.Load("load_k", p.InOrder(p.K), 4)
		k.Load("load_v", p.InOrder(p.V), 4)
		p.StoreResults(k, 4)
		return impl.Plan{k}, nil
	}
	return impl.Decline("no tile fits the limits on work-groups and local memory")
}
