package model

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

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
