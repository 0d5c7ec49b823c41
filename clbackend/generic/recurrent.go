package generic

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

// longestSlide bounds the history that a work-item keeps in registers.
const longestSlide = 8

func planCausalConv(p impl.Problem[ir.CausalConvOp], dev impl.Device) (impl.Plan, error) {
	x, weights, state := p.Operands[ir.CausalConvX], p.Operands[ir.CausalConvWeights], p.Op.State(p.Value)
	if x.Type.Compute() != impl.Float || state[0].Is(0) || x.Dim(0).Equal(0) {
		return impl.Decline("it needs rows of float32, and more than one tap")
	}
	local, width := 1, emit.Width(x.Dim(1), 16)
	if !dev.CPU {
		local, width = dev.WorkGroup(groupSize), min(width, 4)
	}
	// A prompt's work-item takes several rows, and so loads its weights and finds its run once for them.
	rows := 1
	if !dev.CPU && state[0].Fix() <= longestSlide && !x.Dim(0).AtMost(ir.LongestRun) {
		rows = 4
	}
	k := templates.Kernel(local, x.Dim(0).CeilDiv(rows).Mul(x.Dim(1).Div(width).CeilDiv(local)), "causal_conv")
	k.Define(emit.Macros{"ROWS": rows, "ALL_ROWS": x.Dim(0)})
	k.Define(emit.Macros{"CHANNELS": x.Dim(1), "TAPS": weights.Dim(1).Fix(), "DILATION": p.Op.Dilation, "WIDTH": width})
	impl.DescribeRuns(k, p.Value, p.Uses, state, width)
	k.Load("find_run", p.Operands[ir.RecurrentRunOf], 1)
	k.Load("load_x", x, width)
	at := ir.Axes(sym.Shape{weights.Dim(1), weights.Dim(0)})
	k.Function("load_weight", 2, width, weights.Load(at[1], at[0]))
	return impl.Plan{k}, nil
}

const (
	// A wave's work-items then read the same elements of a key, and each keeps few enough of the state for its registers.
	linearColumns, linearParts = 32, 8
	// Loading this many rows at once spreads the wait for memory over them.
	linearRows = 16
)

// planLinearAttention takes a row at a time, which suits decoding and CPUs. It also serves what planLinearChunks declines.
func planLinearAttention(p impl.Problem[ir.LinearAttentionOp], dev impl.Device) (impl.Plan, error) {
	o, state := p.Operands, p.Op.State(p.Value)
	if o[ir.LinearV].Type.Compute() != impl.Float || o[ir.LinearV].Dim(0).Equal(0) || state.Count().Equal(0) {
		return impl.Decline("it needs rows of float32")
	}
	heads, size, columns, parts, width := state[0].Fix(), state[1].Fix(), 1, 1, emit.Width(state[2], 16)
	if !dev.CPU {
		parts, width = dev.WorkGroup(linearParts), 1
		columns = dev.WorkGroup(linearColumns*parts) / parts
	}
	own, decays, rows := impl.CeilDiv(size, 4*parts)*4, 1, linearRows
	decodes := !dev.CPU && hasShortRuns(p)
	if decodes {
		rows = 1
	}
	if o[ir.LinearDecay].Exists() && !o[ir.LinearDecay].Dim(2).Is(1) {
		decays = own * parts
	}
	shared := func() emit.Type {
		vector, quads := emit.Floats(width), own*parts/4+1 // The padding spreads rows over the banks.
		return emit.Shared(
			vector.Field("values", rows, columns), vector.Field("recalled", 2, parts, columns), vector.Field("read", 2, parts, columns),
			emit.Float4.Field("queries", rows, quads), emit.Float4.Field("keys", rows, quads),
			// A row's key squared, its query times its key, and its query squared, in the parts that work-items add up.
			emit.Float4.Field("products", rows, parts),
			emit.Float.Field("decays", rows, decays), emit.Float.Field("betas", rows), emit.Floats(2).Field("scales", rows))
	}
	for rows > 1 && dev.Holds(shared()) != nil {
		rows /= 2
	}
	if err := dev.Holds(shared()); err != nil {
		return nil, err
	}
	k := templates.Kernel(columns*parts, o[ir.RecurrentRuns].Dim(0).Mul(heads).Mul(state[2].CeilDiv(columns*width)), "share", "linear_attention")
	k.Shared, k.Light = shared(), decodes
	keyWidth := emit.Width(state[1], 4)
	k.Define(emit.Macros{
		"HEADS": heads, "SIZE": size, "VALUE_SIZE": state[2], "COLUMNS": columns, "PARTS": parts, "OWN": own, "WIDTH": width, "ROWS": rows,
		"DECAYS": decays, "DELTA": o[ir.LinearBeta].Exists(), "SCALE": p.Op.Scale, "EPSILON": p.Op.Epsilon, "KEY_WIDTH": keyWidth,
	})
	impl.DescribeRuns(k, p.Value, p.Uses, state, width)
	loadQueriesAndKeys(k, p, keyWidth)
	k.Load("load_v", o[ir.LinearV], width)
	loadGates(k, p)
	return impl.Plan{k}, nil
}

func hasShortRuns(p impl.Problem[ir.LinearAttentionOp]) bool {
	return p.Op.Decodes || p.Operands[ir.LinearV].Dim(0).AtMost(ir.LongestRun)
}

// loadQueriesAndKeys defines load_q and load_k(ARGS, row, head, element), for the heads of the values.
func loadQueriesAndKeys(k *emit.Kernel, p impl.Problem[ir.LinearAttentionOp], width int) {
	heads := p.Operands[ir.LinearV].Dim(1)
	ofHead := func(x ir.Value) ir.Expr { return x.Load(ir.Axis(0), ir.Axis(1).Div(heads.Div(x.Dim(1))), ir.Axis(2)) }
	k.Function("load_q", 3, width, ofHead(p.Operands[ir.LinearQ]))
	k.Function("load_k", 3, width, ofHead(p.Operands[ir.LinearK]))
}

// loadGates defines load_decay(ARGS, row, head, element), as a factor, and load_beta(ARGS, row, head).
func loadGates(k *emit.Kernel, p impl.Problem[ir.LinearAttentionOp]) {
	decay, beta := ir.Literal(impl.Float, 1), ir.Literal(impl.Float, 1)
	if given := p.Operands[ir.LinearDecay]; given.Exists() {
		decay = given.Load(ir.Axes(given.Shape)...).Apply(ir.Exp)
	}
	if given := p.Operands[ir.LinearBeta]; given.Exists() {
		beta = given.Load(ir.Axis(0), ir.Axis(1))
	}
	k.Function("load_decay", 3, 1, decay)
	k.Function("load_beta", 2, 1, beta)
}
