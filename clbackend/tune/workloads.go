package tune

import (
	"fmt"
	"sync"

	"github.com/ort-cl/ort_cl/clbackend/dispatch"
	"github.com/ort-cl/ort_cl/clbackend/trial"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A workload is a problem that is large enough to time, and takes a phone's GPU well under a second.
type workload struct {
	name  string
	value ir.Value
	// amount is a product's work, in billions of the unit of its rate.
	amount float64
	unit   string
}

// An implementation is timed on the first that it accepts.
var workloads = sync.OnceValue(func() []workload {
	const f16, f32, giga = tensor.Float16, tensor.Float32, 1e9
	input := func(t tensor.DType, shape ...int) ir.Value { return ir.Input(0, t, sym.ShapeOf(shape)) }
	packed := func(t tensor.DType, m, n, k int, bytes bool) ir.Value {
		op := ir.MatMulOp{Bits: 4, Block: 32, AllowInt8: bytes}
		return ir.QuantisedMatMul(op, input(t, m, k), input(tensor.Uint8, n, k/2), input(t, n, k/op.Block), ir.Value{})
	}
	attention := func(queries, keys int) ir.Value {
		start := ir.Full(tensor.Int32, sym.ShapeOf(1), keys-queries)
		return ir.Attention(ir.AttentionOp{Scale: 0.1}, input(f16, 1, 16, queries, 128), input(f16, 1, 4, keys, 128), input(f16, 1, 4, keys, 128), start, ir.Value{})
	}
	const tokens, rows, length, weightBytes = 256, 2048, 1024, 4.5 / 8
	return []workload{
		{"a vector times 4-bit weights", packed(f16, 1, 4*rows, 4*length, false), 16 * rows * length * weightBytes / giga, "GB/s"},
		{"256 rows times 4-bit weights", packed(f16, tokens, rows, length, false), 2 * tokens * rows * length / giga, "GFLOP/s"},
		{"256 rows as int8 times 4-bit weights", packed(f32, tokens, rows, length, true), 2 * tokens * rows * length / giga, "GOP/s"},
		{name: "a prompt's attention", value: attention(tokens, tokens)},
		{name: "a token's attention", value: attention(1, length)},
		{name: "norms", value: input(f32, tokens, length).Norm(ir.NormOp{Epsilon: 1e-5})},
		{name: "softmaxes", value: input(f32, rows, tokens).Softmax()},
	}
})

func (t *Tuner) workloadFor(name string) (w workload, found bool) {
	for _, w := range workloads() {
		if _, err := t.Lab.List.Plan(t.Lab.List.Named(name), w.value, ir.Uses{}, 0); err == nil {
			return w, true
		}
	}
	return w, false
}

// Rate is a measured speed: the memory's, or that of a product's implementation.
type Rate struct {
	Name  string  `json:"name"`
	Work  string  `json:"work"`
	Value float64 `json:"value"`
	Unit  string  `json:"unit"`
}

// Rates times the products among some implementations, and the memory if the base map is among them.
func (t *Tuner) Rates(implementations []string, maxAlloc int) (rates []Rate, err error) {
	// A copy of this size is beyond the caches of most GPUs.
	bytes := min(128<<20, maxAlloc/2)
	memory := workload{"reading and writing", ir.Input(0, tensor.Float32, sym.ShapeOf(bytes/4)).Mul(2), 2e-9 * float64(bytes), "GB/s"}
	for _, name := range implementations {
		label, w := "memory", memory
		if name != dispatch.BaseMap {
			label = name
			w, _ = t.workloadFor(name)
		}
		if w.amount == 0 {
			continue
		}
		took, err := t.time(trial.Setup{Favourite: name}, w.value)
		if err != nil {
			return rates, fmt.Errorf("%s: %w", label, err)
		}
		rates = append(rates, Rate{label, w.name, w.amount / took.Seconds(), w.unit})
	}
	return rates, nil
}
