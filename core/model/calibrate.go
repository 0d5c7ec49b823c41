package model

import (
	"context"
	"math"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Calibration measures how the inputs of each matrix vary together. Rounding one weight can then be made up for by the
// weights after it, as in GPTQ, and a weight whose input is large gets the nearer code.

// Observer runs a graph on some text, and returns the sums over it of the outputs with the given names.
type Observer func(graph *onnx.Model, outputs []string) (map[string][]float32, error)

const (
	momentsSuffix = "/moments"
	// Inputs are compared within runs of at most this many. Time and memory grow with it.
	longestRun = 256
	// damping, as a share of the mean square, keeps a little text from being trusted too far.
	damping = 0.05
)

func runLength(columns int) int {
	length := longestRun
	for length > blockLength && columns%length != 0 {
		length -= blockLength
	}
	return length
}

// addMoments gives the graph an output [runs, length, length] with the sums of products of x's elements.
func (b *builder) addMoments(x string, columns int) {
	name, length := x+momentsSuffix, runLength(columns)
	if columns%length != 0 || slices.ContainsFunc(b.Outputs, func(output onnx.ValueInfo) bool { return output.Name == name }) {
		return
	}
	runs := b.reshape(name, b.cast(name, x, tensor.Float32), -1, columns/length, length)
	b.node("MatMul", name, b.transpose(name+"/left", runs, 1, 2, 0), b.transpose(name+"/right", runs, 1, 0, 2))
	b.name(name)
	b.Outputs = append(b.Outputs, declared(name, tensor.Float32, columns/length, length, length))
}

func (m *Model) calibrate(ctx context.Context, observe Observer) map[string]*feedback {
	graph := m.inPlace(precisionNamed("fp16"), true)
	var names []string
	var lengths []int
	for _, output := range graph.Graph.Outputs {
		if strings.HasSuffix(output.Name, momentsSuffix) {
			names, lengths = append(names, output.Name), append(lengths, output.Type.Shape[1].Size)
		}
	}
	sums, made := must(observe(graph, names)), make([]*feedback, len(names))
	inParallel(ctx, len(names), func(i int, _ *scratch) { made[i] = newFeedback(names[i], sums[names[i]], lengths[i]) })
	byInput := map[string]*feedback{}
	for i, name := range names {
		byInput[strings.TrimSuffix(name, momentsSuffix)] = made[i]
	}
	return byInput
}

// A feedback factors each run's moments as U D Uᵀ, with U upper triangular and ones on its diagonal. A row of errors e
// then costs the sum of D[j] (e U)[j]², so weight j should aim off by the errors before it, times U's column j.
type feedback struct {
	length int
	// shares holds U [columns, length], and importance D [columns].
	shares, importance []float32
}

// newFeedback takes moments over.
func newFeedback(name string, moments []float32, length int) *feedback {
	columns, mean := len(moments)/length, 0.0
	for k := range columns {
		mean += float64(moments[k*length+k%length]) / float64(columns)
	}
	if math.IsNaN(mean) || math.IsInf(mean, 0) {
		status.Throw(status.Fail, "calibration: %s is not finite in float16; convert without calibrating", name)
	}
	f, h := &feedback{length, moments, make([]float32, columns)}, make([]float64, length*length)
	for start := 0; start < columns; start += length {
		run := moments[start*length:][:length*length]
		for i, moment := range run {
			h[i] = float64(moment) / max(mean, 1e-30)
		}
		for j := length - 1; j >= 0; j-- {
			pivot, row := max(h[j*length+j], 0)+damping, h[j*length:]
			f.importance[start+j] = float32(pivot)
			for i := range j {
				share := row[i] / pivot
				run[i*length+j] = float32(share)
				for k := range i + 1 {
					h[i*length+k] -= share * row[k]
				}
			}
		}
	}
	return f
}

// pass adds the shares of weight k's error to what the weights after it owe.
func (f *feedback) pass(k int, err float32, owed []float32) {
	shares := f.shares[k*f.length+k%f.length+1 : (k+1)*f.length]
	shares = shares[:min(len(shares), len(owed))]
	owed = owed[:len(shares)]
	for i, share := range shares {
		owed[i] += err * share
	}
}

// targets returns what a block's weights would best be, given the errors before it, if they needn't be rounded.
func (f *feedback) targets(weights, owed []float32, start int) block {
	x := block(owed[start:])
	for i := range x {
		f.pass(start+i, -x[i], x[i+1:])
		x[i] += weights[start+i]
	}
	return x
}
