package model

import (
	"math"
	"path/filepath"
	"slices"

	"github.com/ort-cl/ort_cl/core/status"
)

// An adapter is a PEFT LoRA adapter, which adds a product of two thin matrices to some weights.
type adapter struct {
	alpha          float64
	rankStabilised bool
	tensors        *source
}

// findBase returns the main file of the checkpoint that a folder's adapter was trained on.
func findBase(dir string) string {
	var keys struct {
		Base string `json:"base_model_name_or_path"`
	}
	file := filepath.Join(dir, adapterConfigFile)
	parseJSON(file, readSmall(file), &keys)
	for _, base := range []string{filepath.Join(dir, keys.Base), keys.Base} {
		if keys.Base != "" && exists(base, configFile) {
			return find(base, "", Choice{Adapter: dir})
		}
	}
	panic(status.Errorf(status.NoSuchFile, "%s is a LoRA adapter for %q, which isn't a checkpoint's folder here; "+
		"put the adapter beside that checkpoint, or give both", dir, keys.Base))
}

func (m *Model) openAdapter() *adapter {
	if m.source.packing.bits > 0 {
		unsupported("%s: a LoRA adapter can't be merged into a quantised checkpoint; use the original checkpoint", m.Path)
	}
	file := filepath.Join(m.choice.Adapter, adapterConfigFile)
	if m.small[adapterConfigFile] == nil {
		status.Throw(status.NoSuchFile, "%s: no such file; an adapter's folder needs it", file)
	}
	keys := map[string]any{}
	parseJSON(file, m.small[adapterConfigFile], &keys)
	if keys["peft_type"] != "LORA" {
		unsupported("%s: peft_type is %v, and only LORA can be merged", file, keys["peft_type"])
	}
	// These change the arithmetic without adding a tensor that would be noticed.
	for _, key := range []string{"use_dora", "fan_in_fan_out", "alpha_pattern", "layer_replication", "alora_invocation_tokens", "use_qalora"} {
		if pattern, isObject := keys[key].(map[string]any); len(pattern) > 0 || !isObject && keys[key] != nil && keys[key] != false {
			unsupported("%s: %s isn't supported; merge the adapter with PEFT", file, key)
		}
	}
	// These ways to start an adapter also change the checkpoint.
	if start, _ := keys["init_lora_weights"].(string); !slices.Contains([]string{"", "gaussian", "eva", "orthogonal"}, start) {
		unsupported("%s: init_lora_weights is %q, which isn't supported; merge the adapter with PEFT", file, start)
	}
	alpha, given := keys["lora_alpha"].(float64)
	if !given {
		invalid("%s: lora_alpha is %v, want a number", file, keys["lora_alpha"])
	}
	file = filepath.Join(m.choice.Adapter, adapterFile)
	a := &adapter{alpha, keys["use_rslora"] == true, newSource(file)}
	a.tensors.strict, a.tensors.nameInFiles = true, func(name string) string { return "base_model.model." + m.source.nameInFiles(name) }
	for _, t := range parseSafetensors(file, m.mapFile(file)) {
		a.tensors.add(t)
	}
	return a
}

// A change adds up [rows, rank] times down [rank, columns] to a part. The adapter's scale is in up.
type change struct {
	up, down []float32
	rank     int
}

// change returns nil for a part that the adapter leaves alone.
func (a *adapter) change(p part, columns int) *change {
	if a == nil || a.tensors.find(p.module+".lora_A.weight") == nil {
		return nil
	}
	down, up := a.tensors.get(p.module+".lora_A.weight"), a.tensors.get(p.module+".lora_B.weight")
	rank := max(down.Len()/columns, 1)
	c := &change{up.floats(p.total, rank)[p.first*rank:][:p.rows*rank], down.floats(rank, columns), rank}
	scale := a.alpha / float64(rank)
	if a.rankStabilised {
		scale = a.alpha / math.Sqrt(float64(rank))
	}
	for i := range c.up {
		c.up[i] *= float32(scale)
	}
	return c
}

// apply changes values, which begin at a place in the part.
func (c *change) apply(row, column int, values []float32) {
	for r, factor := range c.up[row*c.rank:][:c.rank] {
		for i, x := range c.down[r*(len(c.down)/c.rank)+column:][:len(values)] {
			values[i] += factor * x
		}
	}
}
