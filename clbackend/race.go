package clbackend

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ort-cl/ort_cl/clbackend/program"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A workload is a problem that is large enough to time, and takes a phone's GPU well under a second.
type workload struct {
	sample
	// amount is a product's work, in billions of the unit of its rate.
	amount float64
	unit   string
}

// An implementation is timed on the first that it accepts.
var workloads = sync.OnceValue(func() []workload {
	const f16, f32, giga = tensor.Float16, tensor.Float32, 1e9
	input := func(t tensor.DType, shape ...int) ir.Value { return ir.Input(0, t, sym.ShapeOf(shape)) }
	packed := func(t tensor.DType, m, n, k int, bytes bool) ir.Value {
		op := ir.MatMulOp{Bits: 4, Block: 32, Bytes: bytes}
		return ir.QuantisedMatMul(op, input(t, m, k), input(tensor.Uint8, n, k/2), input(t, n, k/op.Block), ir.Value{})
	}
	attention := func(queries, keys int) ir.Value {
		start := ir.Full(tensor.Int32, sym.ShapeOf(1), keys-queries)
		return ir.Attention(ir.AttentionOp{Scale: 0.1}, input(f16, 1, 16, queries, 128), input(f16, 1, 4, keys, 128), input(f16, 1, 4, keys, 128), start, ir.Value{})
	}
	const tokens, rows, length, weightBytes = 256, 2048, 1024, 4.5 / 8
	return []workload{
		{sample{"a vector times 4-bit weights", packed(f16, 1, 4*rows, 4*length, false)}, 16 * rows * length * weightBytes / giga, "GB/s"},
		{sample{"256 rows times 4-bit weights", packed(f16, tokens, rows, length, false)}, 2 * tokens * rows * length / giga, "GFLOP/s"},
		{sample{"256 rows as int8 times 4-bit weights", packed(f32, tokens, rows, length, true)}, 2 * tokens * rows * length / giga, "GOP/s"},
		{sample: sample{"a prompt's attention", attention(tokens, tokens)}},
		{sample: sample{"a token's attention", attention(1, length)}},
		{sample: sample{"norms", input(f32, tokens, length).Norm(ir.NormOp{Epsilon: 1e-5})}},
		{sample: sample{"softmaxes", input(f32, rows, tokens).Softmax()}},
	}
})

func (b *Backend) workloadFor(name string) (w workload, found bool) {
	for _, w := range workloads() {
		if _, err := b.planWith(b.candidate(name), w.value, ir.Uses{}, 0); err == nil {
			return w, true
		}
	}
	return w, false
}

// timeWith returns how long a back end for trials takes to compute v.
func (b *Backend) timeWith(v ir.Value) (took time.Duration, err error) {
	defer status.Catch(&err)
	t, err := b.try(v)
	defer t.release()
	if err == nil {
		took, err = t.fastest(1, 1)
	}
	if err != nil || took > timingRounds*timingSpan {
		return took, err
	}
	replays := min(int(timingSpan/max(took, 1))+1, mostReplays)
	took, err = t.fastest(replays, timingRounds)
	return took / time.Duration(replays), err
}

const faster, slower = "faster", "slower"

// race keeps an overlay's implementation in reserve unless it beats the generic kernels on this device. A step of a
// resident kernel is worth more there than its own time shows.
func (b *Backend) race(l *launch) error {
	w, found := b.workloadFor(l.name)
	if c := b.candidate(l.name); !found || !c.unproven || c.reserved || l.kernel.Chain != nil {
		return nil
	}
	verdict, err := b.findings.Find(program.Speeds, b.raceKey(l.name), func() (string, error) {
		own, err := b.favouring(l.name).timeWith(w.value)
		if err != nil {
			return "", err
		}
		rival := b.favouring("generic/map")
		generic := slices.DeleteFunc(slices.Clone(rival.candidates()), func(c candidate) bool { return !strings.HasPrefix(c.Name, "generic/") })
		rival.list.Store(&generic)
		theirs, err := rival.timeWith(w.value)
		status.Logf(status.Info, "for %s, %s takes %v and the generic kernels %v", w.name, l.name, own, theirs)
		if own < theirs {
			return faster, err
		}
		return slower, err
	})
	if err != nil {
		return fmt.Errorf("timing %s: %w", l.name, err)
	} else if verdict == faster {
		return nil
	}
	status.Logf(status.Info, "%s waits for overlays=all or for tuning, since it is slower here than the generic kernels", l.name)
	b.lock.Lock()
	defer b.lock.Unlock()
	list := slices.Clone(b.candidates())
	list[slices.IndexFunc(list, func(c candidate) bool { return c.Name == l.name })].reserved = true
	b.list.Store(&list)
	return device.ErrReselect
}

func (b *Backend) raceKey(name string) string { return name + " " + b.sampleDigest(name) }
