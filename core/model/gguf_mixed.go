package model

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/tensor"
)

// readExperts fills in the keys of a mixture, and refuses the ways of routing that no supported family has.
func (g *ggufFile) readExperts(c *config, prefix string) {
	const softmax = 1
	count := g.integer(prefix+"expert_count", 0)
	c.LocalExperts, c.Chosen, c.Normalised = &count, g.integer(prefix+"expert_used_count", 0), true
	c.ExpertWidth = g.integer(prefix+"expert_feed_forward_length", c.MLP/max(c.Chosen, 1))
	for key, usual := range map[string]float64{"expert_weights_scale": 1, "expert_group_count": 1, "expert_gating_func": softmax} {
		if value := g.real(prefix+key, usual); value != usual && value != 0 {
			unsupported("%s is %v, and only %v is supported", prefix+key, value, usual)
		}
	}
}

// readRecurrence fills in the keys of a hybrid. Its tensors say which kind each layer is.
func (g *ggufFile) readRecurrence(c *config, prefix string, s *source) {
	c.ShortTaps, c.LinearTaps = g.integer(prefix+"shortconv.l_cache", 0), g.integer(prefix+"ssm.conv_kernel", 0)
	c.KeyHeads, c.ValueHeads = g.integer(prefix+"ssm.group_count", 0), g.integer(prefix+"ssm.time_step_rank", 0)
	c.KeySize, c.ValueSize = g.integer(prefix+"ssm.state_size", 0), g.integer(prefix+"ssm.inner_size", 0)/max(c.ValueHeads, 1)

	// The last layers may be there only to draft tokens.
	all := c.Layers
	c.Layers -= max(g.integer(prefix+"nextn_predict_layers", 0), 0)
	for layer := range all {
		block := fmt.Sprintf("blk.%d.", layer)
		switch rates := s.tensors[block+"ssm_a"]; {
		case layer >= c.Layers:
			maps.DeleteFunc(s.tensors, func(name string, _ *stored) bool { return strings.HasPrefix(name, block) })
		case rates != nil:
			rates.takeLogarithms()
			c.LayerTypes = append(c.LayerTypes, linearLayer)
		case s.tensors[block+"shortconv.conv.weight"] != nil:
			c.LayerTypes = append(c.LayerTypes, convLayer)
		default:
			c.LayerTypes = append(c.LayerTypes, fullLayer)
		}
	}
}

// takeLogarithms turns the files' -exp(A_log) back.
func (s *stored) takeLogarithms() {
	rates := s.floats(min(s.Len(), maxSize))
	for i, rate := range rates {
		rates[i] = float32(math.Log(max(float64(-rate), math.SmallestNonzeroFloat32)))
	}
	s.Tensor = *tensor.Of(tensor.Float32, s.Shape, rates...)
}

// kvHeads allows for a list by layer, with 0 for those that don't attend.
func (g *ggufFile) kvHeads(key string, otherwise int) int {
	list := g.keys[key]
	if list == nil || len(list.Shape) == 0 || !list.Type.IsInteger() {
		return g.integer(key, otherwise)
	}
	var counts []int
	for i := range min(list.Len(), maxLayers) {
		if count := int(list.Int(i)); count != 0 && !slices.Contains(counts, count) {
			counts = append(counts, count)
		}
	}
	if len(counts) != 1 {
		unsupported("%s has the counts %v, and only one for all layers that attend is supported", key, counts)
	}
	return counts[0]
}
