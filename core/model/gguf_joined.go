package model

import (
	"fmt"
	"slices"
)

// splitJoined takes apart the projections that llama.cpp's converter joins: a gated delta net's by default, and
// attention's with --fuse-qkv.
func (s *source) splitJoined(a *architecture) {
	queries, keys := a.heads*a.headSize, a.kvHeads*a.headSize
	if a.gatedAttention {
		queries *= 2
	}
	width := a.valueHeads * a.valueSize
	for i, layer := range a.byLayer {
		block := fmt.Sprintf("blk.%d.", i)
		switch {
		case layer.mixer == recalls:
			s.split(block, "attn_qkv_gate", []string{"attn_qkv", "attn_gate"}, 2*a.keyHeads*a.keySize+width, width)
			s.split(block, "ssm_beta_alpha", []string{"ssm_beta", "ssm_alpha"}, a.valueHeads, a.valueHeads)
		case layer.mixer == attends && !a.storedStacked:
			s.split(block, "attn_qkv", []string{"attn_q", "attn_k", "attn_v"}, queries, keys, keys)
		}
	}
}

// split replaces a module's weight and bias, if it has them, by those of modules with so many of its rows.
func (s *source) split(block, joined string, modules []string, rows ...int) {
	total := 0
	for _, count := range rows {
		total += count
	}
	for _, suffix := range []string{".weight", ".bias"} {
		t := s.tensors[block+joined+suffix]
		if t == nil {
			continue
		}
		if len(t.Shape) == 0 || t.Shape[0] != total {
			invalid("%v has the shape %v, but the configuration implies %d rows", t, t.Shape, total)
		}
		delete(s.tensors, t.name)
		first := 0
		for i, module := range modules {
			own := *t
			own.name, own.Shape = block+module+suffix, slices.Concat(rows[i:i+1], t.Shape[1:])
			own.Data = part{first: first, rows: rows[i], total: total}.rowsIn(t)
			s.add(&own)
			first += rows[i]
		}
	}
}
