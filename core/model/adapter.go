package model

import (
	"maps"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/status"
)

// An adapter is a PEFT LoRA adapter, which adds a product of two thin matrices to some weights, and may replace others.
type adapter struct {
	// alphas ends with one for any module.
	alphas         []alpha
	rankStabilised bool
	tensors        *source
}

// An alpha scales the changes to some modules.
type alpha struct {
	modules *regexp.Regexp
	value   float64
}

const adapterPrefix = "base_model.model."

var (
	// wrapped matches what PEFT adds to the name of a module's own tensor, and the last word of a thin matrix's.
	wrapped = regexp.MustCompile(`\.base_layer(\.\w+)$|(\.lora_[AB])\.weight$`)
	// spare matches the two copies that PEFT may save beside a module's replacement, and never loads.
	spare      = regexp.MustCompile(`\.(modules_to_save|original_module)\.`)
	visionHalf = regexp.MustCompile(`\.(vision_tower|multi_modal_projector|visual)\.`)
)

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
		"put the adapter beside that checkpoint, or that folder in its base_model_name_or_path", dir, keys.Base))
}

// adapterBrings reports whether a small file comes from an adapter's folder. A tokenizer's settings go together, so that
// the checkpoint's chat template can't override the adapter's.
func adapterBrings(dir, name string) bool {
	if name == tokenizerFile {
		return exists(dir, name)
	}
	return slices.Contains(tokenizerFiles, name) && exists(dir, tokenizerConfigFile) || strings.HasSuffix(name, ".jinja") && exists(dir, templateFile)
}

func (m *Model) openAdapter() *adapter {
	if m.source.packing.bits > 0 {
		unsupported("%s: a LoRA adapter can't be merged into a quantised checkpoint; use the original checkpoint", m.Path)
	}
	file := filepath.Join(m.choice.Adapter, adapterConfigFile)
	if m.small[adapterConfigFile] == nil {
		status.Throw(status.NoSuchFile, "%s: no such file; %s needs it, so restore it or move that away", file, adapterFile)
	}
	keys := map[string]any{}
	parseJSON(file, m.small[adapterConfigFile], &keys)
	if keys["peft_type"] != "LORA" {
		unsupported("%s: peft_type is %v, and only LORA can be merged", file, keys["peft_type"])
	}
	isSet := func(key string) bool {
		object, isObject := keys[key].(map[string]any)
		list, isList := keys[key].([]any)
		return len(object)+len(list) > 0 || !isObject && !isList && keys[key] != nil && keys[key] != false
	}
	// These change the arithmetic without adding a tensor that would be noticed.
	refused := strings.Fields("use_dora layer_replication alora_invocation_tokens use_qalora use_bdlora arrow_config kasa_config")
	if isSet("alpha_pattern") || m.arch.storedByColumns {
		refused = append(refused, "target_parameters")
	}
	if i := slices.IndexFunc(refused, isSet); i >= 0 {
		unsupported("%s: %s isn't supported; merge the adapter with PEFT", file, refused[i])
	}
	// These ways to start an adapter also change the checkpoint.
	if start, _ := keys["init_lora_weights"].(string); !slices.Contains([]string{"", "gaussian", "eva", "orthogonal", "mica", "nora"}, start) {
		unsupported("%s: init_lora_weights is %q, which isn't supported; merge the adapter with PEFT", file, start)
	}
	a := &adapter{readAlphas(file, keys), keys["use_rslora"] == true, newSource(filepath.Join(m.choice.Adapter, adapterFile))}
	for _, t := range parseSafetensors(a.tensors.where, m.mapFile(a.tensors.where)) {
		if !visionHalf.MatchString(t.name) {
			a.tensors.addAs(wrapped.ReplaceAllString(strings.TrimPrefix(t.name, adapterPrefix), "$1$2"), t)
		}
	}
	maps.DeleteFunc(a.tensors.tensors, func(name string, _ *stored) bool {
		return spare.MatchString(name) && a.tensors.tensors[spare.ReplaceAllString(name, ".")] != nil
	})
	if len(a.tensors.tensors) == 0 {
		invalid("%s: has no tensors for the language model; save the adapter again", a.tensors.where)
	}
	a.tensors.spell(families[m.arch.family].names)
	a.tensors.unused = "the adapter has a feature that isn't supported, so merge it with PEFT"
	return a
}

// readAlphas sorts the patterns, as PEFT does when it saves them.
func readAlphas(file string, keys map[string]any) (alphas []alpha) {
	const mostPatterns = 1 << 16
	add := func(key, pattern string, given any) {
		value, isNumber := given.(float64)
		if !isNumber {
			invalid("%s: %s has %v, want a number", file, key, given)
		}
		modules, err := regexp.Compile(`^(.*\.)?(` + pattern + `)$`)
		if err != nil {
			unsupported("%s: %s: %w; merge the adapter with PEFT", file, key, err)
		}
		alphas = append(alphas, alpha{modules, value})
	}
	patterns, _ := keys["alpha_pattern"].(map[string]any)
	if len(patterns) > mostPatterns {
		unsupported("%s: alpha_pattern has %d entries, and the limit is %d", file, len(patterns), mostPatterns)
	}
	for _, pattern := range slices.Sorted(maps.Keys(patterns)) {
		add("alpha_pattern", pattern, patterns[pattern])
	}
	add("lora_alpha", "(?s).*", keys["lora_alpha"])
	return alphas
}

// adaptVocabulary follows an adapter that changes the embedding or the head. If those were one matrix they become two,
// since PEFT changes each on its own.
func (m *Model) adaptVocabulary() {
	s, a, own := m.source, m.arch, m.source.adapter.tensors
	shared, touched := s.tensors[s.nameInFiles(embeddingModule+".weight")], false
	for _, module := range []string{headModule, embeddingModule} {
		t := own.find(module + ".weight")
		touched = touched || t != nil || own.find(module+".lora_A") != nil || own.find(module+".lora_embedding_A") != nil
		if t != nil { // Fine-tunings add tokens.
			a.vocabulary = size(t.String()+"'s number of rows", t.Len()/a.hidden, min(maxSize, maxElements/a.hidden))
		}
		if t != nil && strings.Contains(t.name, ".base_layer.") {
			shared = t
		}
	}
	if a.tied && touched && shared != nil {
		a.tied, s.tensors[s.nameInFiles(embeddingModule+".weight")], s.tensors[s.nameInFiles(headModule+".weight")] = false, shared, shared
	}
}

// A change adds up [rows, rank] times down [rank, columns] to a part. The adapter's scale is in up.
type change struct {
	up, down []float32
	rank     int
}

// change returns nil for a part that the adapter leaves alone.
func (a *adapter) change(p part, columns int) *change {
	if a == nil {
		return nil
	}
	suffix, isTable := ".lora_", a.tensors.find(p.module+".lora_embedding_A") != nil
	if isTable {
		suffix = ".lora_embedding_"
	} else if a.tensors.find(p.module+".lora_A") == nil {
		return nil
	}
	first, second, c := a.tensors.get(p.module+suffix+"A"), a.tensors.get(p.module+suffix+"B"), &change{}
	if isTable {
		c.rank = max(second.Len()/columns, 1)
		c.up, c.down = transposed(first.floats(c.rank, p.total), c.rank), transposed(second.floats(columns, c.rank), columns)
	} else {
		c.rank = max(first.Len()/columns, 1)
		c.up, c.down = second.floats(p.total, c.rank), first.floats(c.rank, columns)
	}
	c.up = c.up[p.first*c.rank:][:p.rows*c.rank]
	module, _, _ := strings.Cut(strings.TrimPrefix(first.name, adapterPrefix), suffix)
	scale := a.alphas[slices.IndexFunc(a.alphas, func(x alpha) bool { return x.modules.MatchString(module) })].value / float64(c.rank)
	if a.rankStabilised {
		scale *= math.Sqrt(float64(c.rank))
	}
	for i := range c.up {
		c.up[i] *= float32(scale)
	}
	return c
}

func transposed(values []float32, rows int) []float32 {
	turned, columns := make([]float32, len(values)), len(values)/rows
	for i, value := range values {
		turned[i%columns*rows+i/columns] = value
	}
	return turned
}

// apply changes values, which begin at a place in the part.
func (c *change) apply(row, column int, values []float32) {
	for r, factor := range c.up[row*c.rank:][:c.rank] {
		for i, x := range c.down[r*(len(c.down)/c.rank)+column:][:len(values)] {
			values[i] += factor * x
		}
	}
}
