package generic

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
)

// planDot serves products of few rows, and every product on a GPU without local memory.
func planDot(p impl.MatMul, dev impl.Device) (impl.Plan, error) {
	// Sixteen sums fit the registers of both kinds of device.
	tokens := p.RowClass(4)
	rows, tiles, local, width := min(16/tokens, 8), 1, 1, emit.Width(p.K, 16)
	if dev.CPU {
		tiles = 8 // A work-group should outlast the cost of starting it.
	} else {
		width = min(width, 8)
		fitting := dev.LocalMem / (4 * 2 * (tokens*rows + 1))
		local = impl.Class(p.K.Div(2*width), 1, dev.WorkGroup(min(groupSize, fitting)), 16)
	}
	k := templates.Kernel(local, p.Batch.Mul(p.M.CeilDiv(tokens)).Mul(p.N.CeilDiv(rows*tiles)), "team", "dot")
	packed := p.Op.Bits > 0 && width >= 8 && p.Op.Block%width == 0
	k.Define(emit.Macros{"TOKENS": tokens, "ROWS": rows, "TILES": tiles, "WIDTH": width, "LANES": local, "PACKED": packed})
	p.Describe(k, 1)
	p.DescribeIndex(k)

	// Every work-group repeats a norm, which pays only while that saves a launch that would do as little.
	norm, normalises := p.Norm()
	if normalises = normalises && p.FewRows(tokens); !normalises {
		norm = impl.Norm{Input: p.A, Finish: ir.Result(impl.Float, 0)}
	}
	k.Define(emit.Macros{"NORM": normalises, "CENTER": norm.Center, "EPSILON": norm.Epsilon})
	k.Load("load_a", norm.Input, width)
	k.Function("finish_a", 3, width, norm.Finish)
	if packed {
		loadPacked(k, p)
	} else {
		k.Load("load_b", p.B, width)
	}
	return impl.Plan{k}, nil
}

func loadPacked(k *emit.Kernel, p impl.MatMul) {
	q := p.Quantised()
	k.Raw("WEIGHTS", "uchar", q.Codes)
	k.Define(emit.Macros{
		"ROW_BYTES": q.Codes.Dim(1), "WHOLE_ZEROS": !q.Zeros.Exists() || q.Zeros.Type.IsInteger(),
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
