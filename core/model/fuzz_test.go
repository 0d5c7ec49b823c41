package model

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ort-cl/ort_cl/core/lower"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// The fuzzers change the start of a file, and are given this much data to follow it.
const dataBytes = 1 << 15

type entry struct {
	name, dtype string
	shape       []int
}

// tinyTensors gives tinyConfig's. stored gives those of each matrix in the layer, and mlp lists the feed-forward ones.
func tinyTensors(stored func(module string) []entry, mlp ...string) []entry {
	const layer = "model.layers.0."
	if mlp == nil {
		mlp = []string{"mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"}
	}
	var entries []entry
	for _, module := range append([]string{"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj", "self_attn.o_proj"}, mlp...) {
		entries = append(entries, stored(layer+module)...)
	}
	for _, norm := range []string{"model.norm", layer + "input_layernorm", layer + "post_attention_layernorm"} {
		entries = append(entries, entry{norm + ".weight", "BF16", []int{32}})
	}
	return append(entries, entry{"model.embed_tokens.weight", "BF16", []int{2, 32}})
}

func asFloats(module string) []entry { return []entry{{module + ".weight", "BF16", []int{32, 32}}} }

// asWords stores a module in two groups.
func asWords(names string, shapes ...[]int) func(string) []entry {
	return func(module string) (entries []entry) {
		for i, name := range strings.Fields(names) {
			entries = append(entries, entry{module + "." + name, []string{"I32", "F16", "I32", "I32"}[i], shapes[i]})
		}
		return entries
	}
}

func tinyGGUF(entries []entry, split map[string]uint32) []byte {
	order := binary.LittleEndian
	text := func(data []byte, s string) []byte { return append(order.AppendUint64(data, uint64(len(s))), s...) }
	numbers := map[string]uint32{
		"llama.block_count": 1, "llama.embedding_length": 32, "llama.feed_forward_length": 32, "llama.attention.head_count": 2, "llama.context_length": 8,
	}
	maps.Copy(numbers, split)
	data := order.AppendUint64(order.AppendUint64(order.AppendUint32([]byte(ggufMagic), 3), uint64(len(entries))), uint64(len(numbers)+3))
	data = text(order.AppendUint32(text(data, "general.architecture"), 8), "llama")
	for _, key := range slices.Sorted(maps.Keys(numbers)) {
		data = order.AppendUint32(order.AppendUint32(text(data, key), 4), numbers[key])
	}
	list := func(key string, itemType uint32) []byte {
		return order.AppendUint64(order.AppendUint32(order.AppendUint32(text(data, "tokenizer.ggml."+key), 9), itemType), 2)
	}
	data = text(text(list("tokens", 8), "a"), "<eos>")
	data = append(list("token_type", 0), 1, 3)
	for i, e := range entries {
		data = order.AppendUint32(text(data, ggufNames.translate(e.name)), uint32(len(e.shape)))
		for _, size := range slices.Backward(e.shape) {
			data = order.AppendUint64(data, uint64(size))
		}
		data = order.AppendUint64(order.AppendUint32(data, uint32(2*(len(e.shape)-1))), uint64(1024*i)) // F32 or Q4_0
	}
	return data
}

// tinySafetensors returns a header, and the data of the tensors that list each column's group, which come first.
func tinySafetensors(entries []entry) string {
	header, data, end := map[string]any{}, []byte{}, 0
	for _, listsGroups := range []bool{true, false} {
		for _, e := range entries {
			if strings.HasSuffix(e.name, "g_idx") != listsGroups {
				continue
			}
			start := end
			end += safetensorsTypes[e.dtype].Bytes(tensor.Count(e.shape))
			header[e.name] = map[string]any{"dtype": e.dtype, "shape": e.shape, "data_offsets": []int{start, end}}
			for listsGroups && len(data) < end {
				data = append(data, 1, 0, 0, 0, 0, 0, 0, 0)
			}
		}
	}
	return string(must(json.Marshal(header))) + "\n" + string(data)
}

// survive opens a folder with the files that aren't empty, and builds its graphs. That may fail only with a reason.
func survive(t testing.TB, dir string, files map[string]string) error {
	for name, content := range files {
		file, data := filepath.Join(dir, name), []byte(content)
		if header, rest, _ := strings.Cut(content, "\n"); strings.HasSuffix(name, ".safetensors") {
			data = append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+rest...)
		}
		if !strings.HasSuffix(name, ".json") {
			data = append(data, make([]byte, dataBytes)...)
		}
		if content != "" {
			status.Check(os.WriteFile(file, data, 0o600))
			defer os.Remove(file)
		}
	}
	err := status.Attempt(func() {
		m := must(Open(dir, "", Choice{}))
		defer m.Close()
		must(json.Marshal(must(m.Tokenizer())))
		m.arch.context = min(m.arch.context, 8)
		status.Check(lower.Check(m.inPlace(precisionNamed(""), false)))
		if m.Kind == Checkpoint && m.source.packing.bits == 0 {
			fillInMemory(t.Context(), m.convertedGraph(t.Context(), onnx.NewModel(""), Conversion{}))
		}
	})
	if status.CodeOf(err) == status.Fail {
		t.Fatal(err)
	}
	return err
}

func FuzzGGUF(f *testing.F) {
	dir, entries := f.TempDir(), tinyTensors(asFloats)
	open := func(t testing.TB, first, second string) error {
		return survive(t, dir, map[string]string{"a-00001-of-00002.gguf": first, "a-00002-of-00002.gguf": second})
	}
	part := func(number uint32, own []entry) []byte {
		return tinyGGUF(own, map[string]uint32{"split.no": number, "split.count": 2, "split.tensors.count": uint32(len(entries))})
	}
	for _, seed := range [][2][]byte{{tinyGGUF(entries, nil)}, {part(0, entries[:5]), part(1, entries[5:])}} {
		if err := open(f, string(seed[0]), string(seed[1])); err != nil {
			f.Fatal(err)
		}
		f.Add(string(seed[0]), string(seed[1]))
	}
	f.Fuzz(func(t *testing.T, first, second string) { _ = open(t, first, second) })
}

func FuzzCheckpoint(f *testing.F) {
	dir := f.TempDir()
	// A model has a second file of tensors if the JSON beside it is an index or an adapter's config.
	open := func(t testing.TB, config, first, beside, second string, isAdapter bool) error {
		names := map[bool][2]string{false: {indexFile, "b.safetensors"}, true: {adapterConfigFile, adapterFile}}[isAdapter]
		return survive(t, dir, map[string]string{configFile: config, "a.safetensors": first, names[0]: beside, names[1]: second})
	}
	seed := func(keys string, first []entry, beside string, second ...entry) {
		config, isAdapter := strings.TrimSuffix(tinyConfig, "}")+keys+"}", strings.Contains(beside, "LORA")
		other := ""
		if second != nil {
			other = tinySafetensors(second)
		}
		if err := open(f, config, tinySafetensors(first), beside, other, isAdapter); err != nil {
			f.Fatal(err)
		}
		f.Add(config, tinySafetensors(first), beside, other, isAdapter)
	}
	plain := tinyTensors(asFloats)
	seed(`, "rope_scaling": {"type": "yarn", "factor": 2}, "eos_token_id": [1], "layer_types": ["full_attention"]`, plain, "")
	seed("", plain[:5], `{"weight_map": {"x": "a.safetensors", "y": "b.safetensors"}}`, plain[5:]...)

	f.Add(tinyConfig, "", `{"weight_map": {"x": "`+strings.Repeat("a", 300)+`"}}`, "", false)

	const changed, table = adapterPrefix + "model.layers.0.mlp.up_proj", adapterPrefix + embeddingModule
	seed("", plain, `{"peft_type": "LORA", "lora_alpha": 4, "use_rslora": true, "init_lora_weights": "gaussian", "alpha_pattern": {"up.*": 2}}`,
		entry{changed + ".lora_A.weight", "F32", []int{2, 32}}, entry{changed + ".lora_B.weight", "F32", []int{32, 2}},
		entry{table + ".lora_embedding_A", "F16", []int{1, 3}}, entry{table + ".lora_embedding_B", "F16", []int{32, 1}},
		entry{table + ".base_layer.weight", "F32", []int{3, 32}})

	experts := []string{"mlp.experts.0.gate_proj", "mlp.experts.0.up_proj", "mlp.experts.0.down_proj"}
	for _, packing := range []struct {
		keys   string
		stored func(string) []entry
	}{
		{`"awq", "bits": 4, "version": "gemm"`, asWords("qweight scales qzeros", []int{32, 4}, []int{2, 32}, []int{2, 4})},
		{`"gptq", "bits": 8`, asWords("qweight scales qzeros g_idx", []int{8, 32}, []int{2, 32}, []int{2, 8}, []int{32})},
		{
			`"compressed-tensors", "format": "pack-quantized", "config_groups": {"g": {"weights": {"num_bits": 4, "type": "int"}}}`,
			asWords("weight_packed weight_scale weight_zero_point", []int{32, 4}, []int{32, 2}, []int{4, 2}),
		},
	} {
		keys := fmt.Sprintf(`, "quantization_config": {"quant_method": %s}`, packing.keys)
		seed(keys, tinyTensors(packing.stored), "")
		if !strings.Contains(keys, "gptq") {
			seed(keys+`, "model_type": "mixtral", "num_key_value_heads": 2, "num_local_experts": 1, "num_experts_per_tok": 1`,
				append(tinyTensors(packing.stored, experts...), entry{"model.layers.0.mlp.gate.weight", "BF16", []int{1, 32}}), "")
		}
	}
	f.Fuzz(func(t *testing.T, config, first, beside, second string, isAdapter bool) {
		_ = open(t, config, first, beside, second, isAdapter)
	})
}
