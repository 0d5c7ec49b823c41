package model

import (
	"cmp"
	"math/bits"
	"path/filepath"
	"slices"

	"github.com/ort-cl/ort_cl/core/tensor"
)

// A packing is how a quantised checkpoint puts its codes in 32-bit words. The layouts are DequantizeWords'.
type packing struct {
	layout string
	bits   int
	// groups lists the numbers of columns that the config puts in a group.
	groups []int
}

type quantisationConfig struct {
	Method  string `json:"quant_method"`
	Bits    int    `json:"bits"`
	Group   int    `json:"group_size"`
	Version any    `json:"version"`
	Format  string `json:"format"`
	GPTQ    string `json:"checkpoint_format"`
	Groups  map[string]struct {
		Weights struct {
			Bits  int    `json:"num_bits"`
			Type  string `json:"type"`
			Group int    `json:"group_size"`
		} `json:"weights"`
		Inputs any `json:"input_activations"`
	} `json:"config_groups"`
	Transforms map[string]any `json:"transform_config"`
}

func (m *Model) readPacking() packing {
	var config struct {
		Quantisation *quantisationConfig `json:"quantization_config"`
	}
	m.parse(configFile, &config)
	if config.Quantisation == nil && m.small["quantize_config.json"] != nil { // The first GPTQ checkpoints have only this.
		config.Quantisation = &quantisationConfig{Method: "gptq"}
		m.parse("quantize_config.json", config.Quantisation)
	}
	q := config.Quantisation
	if q == nil {
		return packing{}
	}
	refuse := func(key string, value any, want string) {
		unsupported("%s: quantization_config has the %s %v, and only %s is supported", filepath.Join(m.Dir, configFile), key, value, want)
	}
	p := packing{q.Method, q.Bits, []int{q.Group}}
	switch q.Method {
	case "mxfp4":
		return packing{layout: q.Method}
	case "awq":
		if version := cmp.Or(q.Version, any(cmp.Or(q.Format, "gemm"))); version != "gemm" && version != "GEMM" || q.Bits != 4 {
			refuse("version", version, "gemm in 4 bits")
		}
	case "gptq":
		p.layout = cmp.Or(q.GPTQ, q.Format, "gptq")
		if p.layout != "gptq" && p.layout != "gptq_v2" {
			refuse("checkpoint_format", p.layout, "gptq or gptq_v2")
		}
	case "compressed-tensors":
		if q.Format != "pack-quantized" || len(q.Transforms) > 0 {
			refuse("format", q.Format, "pack-quantized with no transform_config")
		}
		for name, group := range q.Groups {
			if group.Weights.Type != "int" || group.Inputs != nil || p.bits != 0 && p.bits != group.Weights.Bits {
				refuse("group", name, "one width of integer weights, with no input_activations,")
			}
			p.bits, p.groups = group.Weights.Bits, append(p.groups, group.Weights.Group)
		}
	default:
		refuse("quant_method", q.Method, "awq, gptq, compressed-tensors or mxfp4")
	}
	if p.bits != 4 && p.bits != 8 {
		refuse("bits", p.bits, "4 or 8")
	}
	return p
}

// A packedMatrix is a quantised module's tensors. zeros may be nil.
type packedMatrix struct {
	words, scales, zeros *stored
	// group is how many columns share a scale. The last group may have fewer.
	group int
	// order, unless it is nil, lists the columns so that those of each group are together.
	order []int32
}

// packed returns nil for a module that was left as floats.
func (s *source) packed(p part, columns int) *packedMatrix {
	words, scales, zeros, groupOf := ".qweight", ".scales", ".qzeros", ".g_idx"
	if s.packing.layout == "compressed-tensors" {
		words, scales, zeros, groupOf = ".weight_packed", ".weight_scale", ".weight_zero_point", ".weight_g_idx"
	}
	if s.packing.bits == 0 || s.find(p.module+words) == nil {
		return nil
	}
	m := &packedMatrix{words: s.get(p.module + words), scales: s.get(p.module + scales), zeros: s.find(p.module + zeros)}
	rows, perWord, groups := p.total, 32/s.packing.bits, max(m.scales.Len()/p.total, 1)
	m.group = s.packing.group(columns, groups)
	if rows%perWord != 0 || m.group == 0 || columns%perWord != 0 {
		unsupported("%v: %d rows and %d columns don't divide into words, and %d groups of the config's group_size", m.words, rows, columns, groups)
	}
	shapes := [3][]int{{columns / perWord, rows}, {groups, rows}, {groups, rows / perWord}}
	switch s.packing.layout {
	case "awq":
		shapes[0] = []int{columns, rows / perWord}
	case "compressed-tensors":
		shapes = [3][]int{{rows, columns / perWord}, {rows, groups}, {rows / perWord, groups}}
	}
	m.words.want(m.words.Type == tensor.Int32, "I32", shapes[0]...)
	m.scales.want(m.scales.isFloat(), "floats", shapes[1]...)
	if m.zeros != nil || s.packing.layout != "compressed-tensors" {
		s.get(p.module+zeros).want(m.zeros != nil && m.zeros.Type == tensor.Int32, "I32", shapes[2]...)
	}
	if t := s.find(p.module + groupOf); t != nil {
		m.order = columnOrder(t.want(t.Type.IsInteger(), "integers", columns), m.group)
	}
	return m
}

// group returns the length of all but the last of so many groups, or 0. A config may give some modules a length of their
// own, by patterns that aren't read. That must be a power of two that divides a row.
func (p packing) group(columns, groups int) int {
	for _, length := range slices.Sorted(slices.Values(p.groups)) {
		if length > 0 && groups > 1 && (columns-1)/length+1 == groups {
			return length
		}
	}
	if length := columns / groups; groups == 1 || columns%groups == 0 && bits.OnesCount(uint(length)) == 1 {
		return length
	}
	return 0
}

func columnOrder(groupOf *stored, length int) []int32 {
	order := make([]int32, groupOf.Len())
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortStableFunc(order, func(a, b int32) int { return cmp.Compare(groupOf.Int(int(a)), groupOf.Int(int(b))) })
	for i, column := range order {
		if groupOf.Int(int(column)) != int64(i/length) {
			invalid("%v doesn't put %d columns in each group", groupOf, length)
		}
	}
	if slices.IsSorted(order) {
		return nil
	}
	return order
}
