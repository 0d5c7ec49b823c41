package clbackend

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ort-cl/ort_cl/clbackend/dispatch"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/generate"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/model"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var shapes = flag.String("shapes", "", "check or update the launches that real models' shapes take")

// A realModel is cut to one layer of each kind that it has. sizes are hidden, MLP, heads, KV heads, head and vocabulary.
type realModel struct {
	family string
	sizes  [6]int
	more   string
}

const twoKinds = `"num_hidden_layers": 2, "sliding_window_pattern": 2, "full_attention_interval": 2, "full_attn_idxs": [1]`

var realModels = map[string]realModel{
	"smollm2-135m":   {"llama", [6]int{576, 1536, 9, 3, 64, 49152}, `"tie_word_embeddings": true`},
	"llama-3.2-1b":   {"llama", [6]int{2048, 8192, 32, 8, 64, 128256}, `"tie_word_embeddings": true`},
	"llama-3.2-3b":   {"llama", [6]int{3072, 8192, 24, 8, 128, 128256}, `"tie_word_embeddings": true`},
	"llama-2-7b":     {"llama", [6]int{4096, 11008, 32, 32, 128, 32000}, ""},
	"llama-3.1-70b":  {"llama", [6]int{8192, 28672, 64, 8, 128, 128256}, ""},
	"mistral-24b":    {"mistral", [6]int{5120, 32768, 32, 8, 128, 131072}, `"sliding_window": null`},
	"qwen2.5-0.5b":   {"qwen2", [6]int{896, 4864, 14, 2, 64, 151936}, `"tie_word_embeddings": true`},
	"qwen2.5-7b":     {"qwen2", [6]int{3584, 18944, 28, 4, 128, 152064}, ""},
	"qwen3-0.6b":     {"qwen3", [6]int{1024, 3072, 16, 8, 128, 151936}, `"tie_word_embeddings": true`},
	"qwen3-8b":       {"qwen3", [6]int{4096, 12288, 32, 8, 128, 151936}, ""},
	"qwen3-32b":      {"qwen3", [6]int{5120, 25600, 64, 8, 128, 151936}, ""},
	"gemma-2b":       {"gemma", [6]int{2048, 16384, 8, 1, 256, 256000}, ""},
	"gemma-2-9b":     {"gemma2", [6]int{3584, 14336, 16, 8, 256, 256000}, twoKinds + `, "sliding_window": 1024`},
	"gemma-3-270m":   {"gemma3_text", [6]int{640, 2048, 4, 1, 256, 262144}, twoKinds + `, "sliding_window": 512`},
	"gemma-3-4b":     {"gemma3_text", [6]int{2560, 10240, 8, 4, 256, 262208}, twoKinds + `, "sliding_window": 1024`},
	"phi-3-mini":     {"phi3", [6]int{3072, 8192, 32, 32, 96, 32064}, `"sliding_window": 2047`},
	"phi-4":          {"phi3", [6]int{5120, 17920, 40, 10, 128, 100352}, ""},
	"smollm3-3b":     {"smollm3", [6]int{2048, 11008, 16, 4, 128, 128256}, `"num_hidden_layers": 2, "no_rope_layer_interval": 2`},
	"granite-3.3-8b": {"granite", [6]int{4096, 12800, 32, 8, 128, 49159}, `"residual_multiplier": 0.22, "logits_scaling": 16`},
	"gpt2-xl":        {"gpt2", [6]int{}, `"n_layer": 1, "n_embd": 1600, "n_head": 25, "n_positions": 1024, "vocab_size": 50257`},
	"mixtral-8x7b":   {"mixtral", [6]int{4096, 14336, 32, 8, 128, 32000}, ""},
	"qwen3-30b-a3b":  {"qwen3_moe", [6]int{2048, 6144, 32, 4, 128, 151936}, `"norm_topk_prob": true`},
	"gpt-oss-20b":    {"gpt_oss", [6]int{2880, 2880, 64, 8, 64, 201088}, `"num_experts": 32, "quantization_config": {"quant_method": "mxfp4"}`},
	"lfm2-1.2b":      {"lfm2", [6]int{2048, 12288, 32, 8, 64, 65536}, twoKinds},
	"qwen3.5-4b":     {"qwen3_5_text", [6]int{2560, 9216, 16, 4, 256, 248320}, twoKinds + `, "tie_word_embeddings": true`},
}

var stepRows = []int{1, 4, 16, 64, 512}

func describedGPUs() map[string]impl.Device {
	hopper, ampere := hopperProfile.device, ampereProfile.device
	hopper.ComputeUnits, hopper.MaxAlloc, hopper.ProbePassed = 132, 20*gib, true
	ampere.ComputeUnits, ampere.MaxAlloc = 82, 6*gib
	return map[string]impl.Device{
		"hopper": hopper, "ampere": ampere, "arc": gpuNamed("arc").device, "rdna3": gpuNamed("amd").device, "adreno": gpuNamed("adreno").device,
	}
}

// outline returns the model in int4. Its weights are memory that is never touched.
func (m realModel) outline(t *testing.T, memory []byte) *onnx.Model {
	config := fmt.Sprintf(`"model_type": %q, "num_hidden_layers": 1, "max_position_embeddings": 4096`, m.family)
	for i, key := range strings.Fields("hidden_size intermediate_size num_attention_heads num_key_value_heads head_dim vocab_size") {
		config += fmt.Sprintf(", %q: %d", key, m.sizes[i])
	}
	file := filepath.Join(t.TempDir(), "config.json")
	succeed(t, os.WriteFile(file, []byte("{"+strings.TrimSuffix(config+", "+m.more, ", ")+"}"), 0o600))
	opened, err := model.Open(file, "", model.Choice{Precision: "int4"})
	succeed(t, err)
	graph, err := opened.Outline()
	succeed(t, err)
	for _, weights := range graph.Graph.Initializers {
		if weights.Data == nil {
			weights.Data = memory[:weights.Type.Bytes(weights.Len())]
		}
	}
	return graph
}

// A paperDevice selects kernels, notes them, and stops there.
type paperDevice struct {
	pipeline
	launches []device.Launch
	declined []string
}

type (
	paperQueue  struct{ device.Queue }
	paperBuffer struct{ size int }
)

var errSelected = errors.New("the kernels have been selected")

func (*paperDevice) Name() string                           { return "paper" }
func (*paperDevice) Memory() int                            { return 80 * gib }
func (*paperDevice) Counters() device.Counters              { return device.Counters{} }
func (*paperDevice) Alloc(bytes int) (device.Buffer, error) { return &paperBuffer{bytes}, nil }
func (*paperDevice) NewQueue() (device.Queue, error)        { return paperQueue{}, nil }
func (paperQueue) Write(device.Region, []byte) error        { return nil }
func (paperQueue) Copy(_, _ device.Region, _ int) error     { return nil }
func (paperQueue) Finish() (int, error)                     { return 0, nil }
func (paperQueue) Release()                                 {}
func (b *paperBuffer) Size() int                            { return b.size }
func (b *paperBuffer) Whole() (uintptr, int)                { return reflect.ValueOf(b).Pointer(), 0 }
func (*paperBuffer) Release()                               {}

func (d *paperDevice) Select(v ir.Value, uses ir.Uses) ([]device.Launch, error) {
	launches, err := d.pipeline.Select(v, uses)
	if name := v.Op.Name(); err != nil && name != "Dequantise" {
		d.declined = append(d.declined, fmt.Sprintf("%v falls to its decomposition: %v", v, err))
	}
	return launches, err
}

func (d *paperDevice) Build(_ context.Context, launches []device.Launch, _ func(ir.Value) (tensor.DType, bool)) ([]device.Kernel, error) {
	d.launches = launches
	return nil, errSelected
}

// selectFor has a generator begin a step of so many streams, or else of a prompt.
func selectFor(t *testing.T, graph *onnx.Model, dev impl.Device, rows int) *paperDevice {
	d := &paperDevice{pipeline: pipeline{capabilities: dev}}
	d.capabilities.ArgumentBytes = 1024 // the least that OpenCL allows
	d.list = dispatch.NewList(&d.capabilities, dispatch.CandidatesFor(overlays, dev, "auto"))
	s, err := session.New(graph, d, options.Options{})
	succeed(t, err)
	g, err := generate.New(s, generate.Config{})
	succeed(t, err)
	defer g.Close()
	prompts := slices.Repeat([][]int32{{1}}, rows)
	if rows > ir.TileRows {
		prompts = [][]int32{make([]int32, rows)}
	}
	if rows == 1 {
		err = g.WarmUp(t.Context())
	} else {
		streams, refused := g.Start(t.Context(), prompts, generate.Sampling{MaxNewTokens: 1})
		succeed(t, refused)
		_, err = streams[0].Read(make([]int32, 1))
	}
	if !errors.Is(err, errSelected) || g.Counts().Unshared != "" {
		t.Fatalf("%d rows: got %v, %s", rows, err, g.Counts().Unshared)
	}
	return d
}

// slowKernel reports a product or an attention that has a slower class of kernel than the device allows.
func slowKernel(l device.Launch, dev impl.Device, rows int) bool {
	switch op := l.Subject().Op.(type) {
	case ir.MatMulOp:
		if dev.ComputeCapability > 0 {
			return strings.HasPrefix(l.Name(), "generic/")
		}
		return l.Name() == "generic/dot" && (op.Slices == 0 && !l.Subject().Dim(-2).AtMost(ir.LongestRun) || op.Slices > 0 && rows > ir.TileRows)
	case ir.AttentionOp:
		return l.Name() == "generic/attention" && (dev.ComputeCapability > 0 || rows > ir.TileRows)
	}
	return false
}

// TestRealShapes needs no device. `make test-families` runs it.
func TestRealShapes(t *testing.T) {
	const file = "testdata/launches.txt"
	if *shapes == "" || len(overlays) == 0 {
		t.Skip("it runs with -shapes=check")
	}
	recorded, err := os.ReadFile(file)
	succeed(t, err)
	most := map[string][]string{}
	for line := range strings.Lines(string(recorded)) {
		fields := strings.Fields(line)
		most[fields[0]+" "+fields[1]] = fields[2:]
	}
	table, memory, gpus := fmt.Sprintf("%-15s %-7s%4d\n", "model", "gpu", stepRows), make([]byte, 3*gib), describedGPUs()
	table = strings.NewReplacer("[", " ", "]", "").Replace(table)
	for _, name := range slices.Sorted(maps.Keys(realModels)) {
		graph := realModels[name].outline(t, memory)
		for _, gpu := range slices.Sorted(maps.Keys(gpus)) {
			table += fmt.Sprintf("%-15s %-7s", name, gpu)
			for i, rows := range stepRows {
				d, where := selectFor(t, graph, gpus[gpu], rows), fmt.Sprintf("%s on %s at %d rows", name, gpu, rows)
				for _, problem := range d.declined {
					t.Errorf("%s: %s", where, problem)
				}
				for _, l := range d.launches {
					if slowKernel(l, gpus[gpu], rows) {
						t.Errorf("%s: %v gets %s: %s", where, l.Subject(), l.Name(), strings.Join(l.Declined(), "; "))
					}
				}
				table += fmt.Sprintf("%5d", len(d.launches))
				if *shapes == "update" {
					continue
				}
				if before, err := strconv.Atoi(append(most[name+" "+gpu], make([]string, len(stepRows))...)[i]); err != nil || len(d.launches) > before {
					t.Errorf("%s: %d launches, and %s allows %d; if that is meant, run with -shapes=update", where, len(d.launches), file, before)
				}
			}
			table += "\n"
		}
	}
	if *shapes == "update" {
		succeed(t, os.WriteFile(file, []byte(table), 0o600))
	}
}
