package ortcl

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/model"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Conversion holds the choices of Convert.
type Conversion struct {
	ModelChoice
	// RandomWeights builds from the config.json alone, for benchmarks.
	RandomWeights bool
	Seed          uint64
	// Calibration is a text, as token ids, whose activations guide int4. Only it needs a device, which Options choose.
	Calibration []int32
	Options     Options
}

// Convert writes a safetensors checkpoint to the new folder out as ONNX that stock ONNX Runtime also runs, and returns the
// model's path. out appears whole or not at all.
func Convert(ctx context.Context, source, out string, c Conversion) (string, error) {
	if info, err := os.Stat(source); err == nil && info.IsDir() && c.RandomWeights {
		source = filepath.Join(source, "config.json")
	} else if filepath.Base(source) == "config.json" && !c.RandomWeights {
		source = filepath.Dir(source)
	}
	c.Precision = cmp.Or(c.Precision, "fp16")
	m, err := model.Open(source, "", c.ModelChoice)
	if err != nil {
		return "", err
	}
	defer m.Close()
	if size := m.Settings.HeadSize; size%16 != 0 {
		status.Logf(status.Warning, "%s has heads of %d elements: ort_cl runs the converted model, but stock ONNX Runtime needs a multiple of 16", source, size)
	}
	how := model.Conversion{Random: c.RandomWeights, Seed: c.Seed}
	if len(c.Calibration) > 0 {
		how.Observe = func(graph *onnx.Model, outputs []string) (map[string][]float32, error) {
			// A copy that owns no files leaves them mapped when the session closes.
			s, err := Config{Options: c.Options}.open(func() (*onnx.Model, error) { return &onnx.Model{Graph: graph.Graph, Opsets: graph.Opsets}, nil })
			if err != nil {
				return nil, err
			}
			defer s.Close()
			return s.sumOver(ctx, c.Calibration, m.Settings.ContextLength, outputs)
		}
	}
	return m.Convert(ctx, out, how)
}

// sumOver adds up outputs of a decoder over a text, in pieces that it reads from their start.
func (s *Session) sumOver(ctx context.Context, text []int32, contextLength int, names []string) (map[string][]float32, error) {
	const longestPiece = 512
	sums := map[string][]float32{}
	for ids := range slices.Chunk(text, min(longestPiece, contextLength)) {
		outputs, err := s.Run(ctx, s.firstStep(ids), names...)
		if err != nil {
			return nil, err
		}
		for i, name := range names {
			output := &outputs[i].value.Tensor
			if sums[name] == nil {
				sums[name] = make([]float32, output.Len())
			}
			sum := sums[name]
			for k := range sum {
				sum[k] += float32(output.Float(k))
			}
		}
	}
	return sums, nil
}

// firstStep returns the inputs of a decoder that has seen nothing.
func (s *Session) firstStep(ids []int32) map[string]*Tensor {
	inputs, shape := map[string]*Tensor{}, []int{1, len(ids)}
	for _, input := range s.Inputs() {
		var t *tensor.Tensor
		switch input.Name {
		case "input_ids":
			t = tensor.Of(tensor.Int64, shape, ids...)
		case "attention_mask":
			t = tensor.Of(tensor.Int64, shape, slices.Repeat([]int{1}, len(ids))...)
		case "position_ids":
			t = tensor.Of(tensor.Int64, shape, ir.Range(0, len(ids))...)
		default:
			t = tensor.New(input.Type.Elem, firstState(input.Type.Shape)...)
		}
		inputs[input.Name] = &Tensor{value: &device.Value{Tensor: *t}}
	}
	return inputs
}

// firstState returns the shape of a KV cache of no tokens, or of a recurrent state, for one sequence.
func firstState(dims []onnx.Dim) []int {
	shape := []int{1}
	for _, dim := range dims[1:] {
		shape = append(shape, max(dim.Size, 0))
	}
	return shape
}
