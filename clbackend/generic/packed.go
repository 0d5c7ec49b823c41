package generic

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
)

// shortestRun is the fewest weights that packed.cl decodes at once.
const shortestRun = 8

// readsInRuns reports whether packed.cl can read a product's weights so many at a time.
func readsInRuns(p impl.MatMul, run int) bool {
	return p.Op.Bits > 0 && run >= shortestRun && p.Op.Block%run == 0 && p.K.MultipleOf(run)
}

// loadWeights defines what packed.cl needs if it can read such runs, and otherwise load_b, width at a time.
func loadWeights(k *emit.Kernel, p impl.MatMul, run, width int) {
	packed := readsInRuns(p, run)
	k.Define(emit.Macros{"PACKED": packed, "RUN": run})
	if !packed {
		k.Load("load_b", p.B, width)
		return
	}
	q := p.Quantised()
	k.Raw("WEIGHTS", "uchar", q.Codes)
	k.Define(emit.Macros{
		"CODE_BITS": q.Bits, "BLOCK_LENGTH": q.Block, "ROW_BYTES": q.Codes.Dim(1), "WHOLE_ZEROS": !q.Zeros.Exists() || q.Zeros.Type.IsInteger(),
		"EXTRA_BITS": q.ExtraBits(), "HAS_LEVELS": q.Levels != nil, "HAS_MINIMUMS": q.Minimums.Exists(),
	})
	if q.HighBits.Exists() {
		k.Raw("HIGH_BITS", "uchar", q.HighBits)
	}
	if q.Levels != nil {
		k.Raw("LEVELS", "float", ir.Constant(q.Levels))
	}
	p.LoadBlocks(k)
}
