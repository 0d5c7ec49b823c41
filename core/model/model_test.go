package model

import (
	"encoding/binary"
	"encoding/json"
	"math"
	"math/rand/v2"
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

const tinyConfig = `{"model_type": "llama", "num_hidden_layers": 1, "hidden_size": 32, "intermediate_size": 32, "vocab_size": 2,
	"num_attention_heads": 2, "max_position_embeddings": 8, "tie_word_embeddings": true}`

func TestHalvesRoundAsTheGeneralCodeDoes(t *testing.T) {
	for bits := range uint32(1 << 16) {
		exact := math.Float32bits(halfValues()[bits])
		for _, offset := range []uint32{0, 0xfff, 0x1000, 0x1001, 0x400000} {
			value := math.Float32frombits(exact + offset)
			if want := tensor.Float16.Encode(float64(value)); !math.IsNaN(float64(value)) && uint64(toHalf(value)) != want {
				t.Fatalf("%v became %#x, want %#x", value, toHalf(value), want)
			}
		}
	}
}

func TestFitsHalf(t *testing.T) {
	for _, dtype := range []tensor.DType{tensor.BFloat16, tensor.Float32} {
		for place := range 5 {
			for value, fits := range map[float64]bool{0: true, -65280: true, 65536: false, -1e30: false, math.NaN(): false} {
				data := tensor.Of(dtype, []int{5}, 1.99, -1.99, 1.99, 1.99, -1.99)
				data.SetFloat(place, value)
				if fitsHalf(dtype, data.Data) != fits {
					t.Errorf("%v at %d in %v: want %v", value, place, dtype, fits)
				}
			}
		}
	}
}

// Where inputs are correlated, calibration must lower the error of the product.
func TestCalibrationLowersTheError(t *testing.T) {
	const columns = 64
	random, moments := rand.New(rand.NewPCG(1, 2)), make([]float32, columns*columns)
	for i := range moments {
		moments[i] = float32(math.Pow(0.9, math.Abs(float64(i/columns-i%columns))))
	}
	plain := quantiser{bits: 4, zeros: true}
	calibrated, losses := plain, [2]float32{}
	calibrated.feedback = newFeedback("x", slices.Clone(moments), columns)
	for range 50 {
		weights := make([]float32, columns)
		for k := range weights {
			weights[k] = float32(random.NormFloat64())
		}
		for i, q := range []quantiser{plain, calibrated} {
			into, scales, errors := [][]byte{make([]byte, columns/2), make([]byte, 4), make([]byte, 1)}, make([]float32, 2), slices.Clone(weights)
			q.row(weights, into)
			decodeFloats(tensor.Float16, into[1], scales)
			for k := range errors {
				errors[k] -= scales[k/32] * (float32(into[0][k/2]>>(k%2*4)&15) - float32(into[2][0]>>(k/32*4)&15))
			}
			for at, moment := range moments {
				losses[i] += errors[at/columns] * moment * errors[at%columns]
			}
		}
	}
	if losses[1] > losses[0]/2 {
		t.Errorf("the loss is %v calibrated, and %v without", losses[1], losses[0])
	}
}

func TestLargeModelsTakeSeveralFiles(t *testing.T) {
	config := filepath.Join(t.TempDir(), configFile)
	status.Check(os.WriteFile(config, []byte(tinyConfig), 0o600))
	convert := func() *onnx.Model {
		m := must(Open(config, "", Choice{}))
		defer m.Close()
		converted := must(onnx.Open(must(m.Convert(t.Context(), t.TempDir(), Conversion{Random: true}))))
		t.Cleanup(converted.Close)
		return converted
	}
	whole := convert()
	defer func(usual int) { fileBytes = usual }(fileBytes)
	fileBytes = 10_000
	split := convert()
	if len(whole.ExternalFiles()) != 1 || len(split.ExternalFiles()) < 3 {
		t.Fatalf("got the files %v and %v", whole.ExternalFiles(), split.ExternalFiles())
	}
	for name, want := range whole.Graph.Initializers {
		if !slices.Equal(split.Graph.Initializers[name].Data, want.Data) {
			t.Errorf("%s differs", name)
		}
	}
}

// tinyTensors gives the shapes of tinyConfig's.
func tinyTensors() (names []string, shapes [][]int) {
	names, shapes = []string{"model.embed_tokens.weight", "model.norm.weight"}, [][]int{{2, 32}, {32}}
	for _, module := range strings.Fields(`input_layernorm post_attention_layernorm self_attn.q_proj self_attn.k_proj self_attn.v_proj
		self_attn.o_proj mlp.gate_proj mlp.up_proj mlp.down_proj`) {
		names, shapes = append(names, "model.layers.0."+module+".weight"), append(shapes, []int{32, 32}[:1+strings.Count(module, "_proj")])
	}
	return names, shapes
}

// The fuzzers change only headers, and are given this much data to follow them.
const dataBytes = 1 << 15

func tinyGGUF() []byte {
	order := binary.LittleEndian
	text := func(data []byte, s string) []byte { return append(order.AppendUint64(data, uint64(len(s))), s...) }
	names, shapes := tinyTensors()
	sizes := strings.Fields("block_count embedding_length feed_forward_length attention.head_count context_length")
	data := order.AppendUint64(order.AppendUint64(order.AppendUint32([]byte(ggufMagic), 3), uint64(len(names))), uint64(len(sizes)+3))
	data = text(order.AppendUint32(text(data, "general.architecture"), 8), "llama")
	for i, key := range sizes {
		data = order.AppendUint32(order.AppendUint32(text(data, "llama."+key), 4), []uint32{1, 32, 32, 2, 8}[i])
	}
	list := func(key string, itemType uint32) []byte {
		return order.AppendUint64(order.AppendUint32(order.AppendUint32(text(data, "tokenizer.ggml."+key), 9), itemType), 2)
	}
	data = text(text(list("tokens", 8), "a"), "<eos>")
	data = append(list("token_type", 0), 1, 3)
	for i, name := range names {
		data = order.AppendUint32(text(data, ggufNames.translate(name)), uint32(len(shapes[i])))
		for _, size := range slices.Backward(shapes[i]) {
			data = order.AppendUint64(data, uint64(size))
		}
		data = order.AppendUint64(order.AppendUint32(data, uint32(2*(len(shapes[i])-1))), uint64(1024*i)) // F32 or Q4_0
	}
	return data
}

func tinySafetensors() []byte {
	header := map[string]any{}
	names, shapes := tinyTensors()
	for i, name := range names {
		header[name] = map[string]any{"dtype": "BF16", "shape": shapes[i], "data_offsets": []int{2048 * i, 2048*i + 2*tensor.Count(shapes[i])}}
	}
	return must(json.Marshal(header))
}

// survive has read fill in a model, and builds its graph. Whatever the files held, that may fail only with a reason.
func survive(t *testing.T, valid bool, read func(m *Model)) {
	m := &Model{graph: onnx.NewModel(""), small: map[string][]byte{}, source: newSource("")}
	err := status.Attempt(func() {
		read(m)
		m.arch.context = min(m.arch.context, 8)
		status.Check(lower.Check(m.inPlace(precisionNamed(""), false)))
	})
	if status.CodeOf(err) == status.Fail || valid && err != nil {
		t.Fatal(err)
	}
}

func FuzzGGUF(f *testing.F) {
	f.Add(tinyGGUF())
	f.Fuzz(func(t *testing.T, header []byte) {
		survive(t, slices.Equal(header, tinyGGUF()), func(m *Model) {
			m.gguf = parseGGUF("", slices.Concat(header, make([]byte, dataBytes)))
			for _, t := range m.gguf.tensors {
				m.source.add(t)
			}
			m.arch = m.gguf.architecture(m.source)
			m.gguf.sampling()
			m.gguf.endTokens(m.arch.vocabulary)
			must(json.Marshal(must(m.Tokenizer())))
		})
	})
}

func FuzzCheckpoint(f *testing.F) {
	f.Add([]byte(tinyConfig), tinySafetensors())
	f.Add([]byte(strings.Replace(tinyConfig, "{", `{"rope_scaling": {"type": "yarn", "factor": 2}, "eos_token_id": [1],
		"layer_types": ["full_attention"], "quantization_config": {"quant_method": "gptq", "bits": 4},`, 1)), tinySafetensors())
	f.Fuzz(func(t *testing.T, config, header []byte) {
		survive(t, string(config) == tinyConfig && slices.Equal(header, tinySafetensors()), func(m *Model) {
			m.small[configFile] = append([]byte{}, config...)
			m.readSettings()
			m.arch, m.source.packing = m.readArchitecture(), m.readPacking()
			file := slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header, make([]byte, dataBytes))
			for _, t := range parseSafetensors("", file) {
				m.source.add(t)
			}
		})
	})
}
