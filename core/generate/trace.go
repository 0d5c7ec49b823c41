package generate

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/lower"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/passes"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// The inputs of a model's program. The pools of pages follow them, and then those of slots.
// It gives the logits of the rows that choose, and the pools.
const (
	inSizes  = iota // a batch's sizes, on the host
	inWords         // its words
	inTokens        // the tokens that the last step chose
	inPools
)

// An unshareable is the reason why a model's steps can't hold several sequences.
type unshareable struct{ error }

func (d *decoder) newProgram(trace session.Tracer) *session.Program {
	declared := make([]onnx.ValueInfo, inPools)
	for i, info := range slices.Concat(d.caches, d.states) {
		dims := []onnx.Dim{{Size: -1, Name: "pages"}, {Size: info.heads}, {Size: info.tokens}, {Size: info.size}}
		if i >= len(d.caches) {
			dims[0].Name = "slots"
		}
		declared = append(declared, onnx.ValueInfo{Type: onnx.Type{Shape: dims}})
	}
	return session.NewProgram(declared, trace)
}

// traceShared traces the model as if a step's rows were the last tokens of one sequence, and then pages it. It also
// returns the model's sliding window, if it can tell. Its error is an unshareable, unless the run was cancelled.
func (d *decoder) traceShared(t *session.Trace, in []ir.Value) (outputs []ir.Value, window int, err error) {
	b := readBatch(t, in)
	err = status.Attempt(func() {
		var caches []passes.Cache
		var pasts []ir.Value
		pools := map[ir.Value]ir.Value{}
		for i, pool := range in[inPools:][:len(d.caches)] {
			whole := ir.Input(inPools+i, pool.Type, pool.Shape.With(0, 1).With(2, b.total()))
			pools[whole], pasts = pool, append(pasts, whole.Slice(2, 0, b.past))
			caches = append(caches, passes.Cache{Storage: whole, Past: b.past, Present: 1 + i, Capacity: b.total()})
		}
		var states []passes.State
		for _, info := range d.states {
			past := ir.Input(inPools+len(pasts), info.declared, sym.ShapeOf(info.shape))
			states, pasts = append(states, passes.State{Past: past, Slots: in[inPools+len(pasts)], Present: 1 + len(pasts)}), append(pasts, past)
		}
		outputs = d.lower(unwaiting{t}, b, pasts)
		switch {
		case !outputs[0].Dim(1).Equal(b.rows):
			status.Throw(status.NotImplemented, "it gives only the last token's logits")
		case !b.rows.Is(1) && !b.past.CouldBe(shortestPast):
			status.Throw(status.NotImplemented, "what it computes depends on the sequence's length")
		}
		outputs = passes.CarryInSlots(outputs, states, b.runs, b.runOf, !b.paging.Tiles.Exists())
		outputs = passes.Page(passes.AppendToCaches(outputs, caches), b.past, pools, b.paging)
		if d.inBFloat16() {
			outputs = passes.ToHalfPrecision(outputs, tensor.BFloat16)
		}
		outputs[0], window = b.choosingRows(outputs[0]), passes.Window(outputs)
	})
	if err != nil && status.CodeOf(err) != status.Cancelled {
		err = unshareable{err}
	}
	return outputs, window, err
}

// traceAlone runs the graph as it is written, on one sequence whose past is gathered from its pages.
func (d *decoder) traceAlone(t *session.Trace, in []ir.Value) ([]ir.Value, error) {
	b := readBatch(t, in)
	var pasts []ir.Value
	pools, slots := in[inPools:][:len(d.caches)], in[inPools+len(d.caches):]
	for _, pool := range pools {
		pasts = append(pasts, ir.Map(pool.Type, pool.Shape.With(0, 1).With(2, b.past), func(at []ir.Expr) ir.Expr {
			return pool.At(b.paging.Locate(pool, ir.With(at, 0, b.paging.FirstPage.At(ir.Coord(0))))...)
		}))
	}
	zero := ir.Coord(0)
	for i, pool := range slots {
		// It is stored, because its slot is written in the same step.
		pasts = append(pasts, ir.Map(pool.Type, pool.Shape[3:], func(at []ir.Expr) ir.Expr {
			from := b.runs.At(zero, ir.Coord(ir.RunFrom))
			return ir.Select(from.Less(0), 0, pool.At(from, zero, zero, at[0]))
		}).WithOp(ir.MapOp{Stored: true}).Reshape(d.states[i].shape))
	}
	outputs := d.lower(t, b, pasts)
	for i, pool := range slots {
		first, present := ir.Full(ir.Coordinate, sym.ShapeOf(1), 0), &outputs[1+len(pools)+i]
		to := ir.Paging{Positions: first, FirstPage: first, Pages: b.runs.Flat().Slice(0, ir.RunTo, 1)}
		*present = to.Append(pool, present.Cast(pool.Type).Reshape(pool.Shape.With(0, 1)))
	}
	last := ir.Full(ir.Coordinate, sym.ShapeOf(1), outputs[0].Dim(1).Sub(1))
	outputs[0] = asScores(passes.TakeRows(outputs[0], last))
	for i, pool := range pools {
		outputs[1+i] = b.paging.Append(pool, outputs[1+i].Slice(2, b.past, b.rows).Cast(pool.Type).Swap(0, 2))
	}
	return outputs, nil
}

// lower returns the logits and the presents of a batch's rows, as one sequence after the pasts. It throws.
func (d *decoder) lower(t lower.Tracer, b tracedBatch, pasts []ir.Value) []ir.Value {
	inputs := map[string]ir.Value{}
	for _, control := range d.controls {
		inputs[control.Name] = b.control(control.Name, control.Type)
	}
	for i, info := range slices.Concat(d.caches, d.states) {
		inputs[info.name] = pasts[i].Cast(info.declared)
	}
	for i, s := range d.switches {
		inputs[s.name] = ir.Full(tensor.Bool, sym.Shape{}, b.regime.AtLeast(i+1) == s.beyond)
	}
	outputs, err := lower.Graph(d.model, inputs, d.outputs, t)
	status.Check(err)
	if outputs[0].Rank() != 3 {
		status.Check(notDecoder("its logits are %v, want [batch,length,vocabulary]", outputs[0].Shape))
	}
	for i, past := range pasts {
		if present := outputs[1+i]; i >= len(d.caches) && !present.Shape.Equal(past.Shape) {
			status.Check(notDecoder("its output %q is %v, which isn't the shape of its past, %v", d.outputs[1+i], present.Shape, past.Shape))
		} else if i < len(d.caches) && !present.Shape.Equal(past.Shape.With(2, b.total())) {
			status.Check(notDecoder("its output %q is %v, which isn't its past and the new tokens", d.outputs[1+i], present.Shape))
		}
	}
	return outputs
}

// unwaiting refuses to run part of a graph before the rest is traced, since it would do so for one sequence.
type unwaiting struct{ *session.Trace }

func (unwaiting) Sizes(ir.Value, []ir.Value) sym.Shape {
	panic(status.Errorf(status.NotImplemented, "a size or a branch depends on the tokens"))
}

func (unwaiting) Call(lower.Call, []ir.Value) []ir.Value {
	panic(status.Errorf(status.NotImplemented, "the host takes a part in each run"))
}

// A tracedBatch is a batch as a program sees it.
type tracedBatch struct {
	rows, past, regime sym.Dim
	paging             ir.Paging
	// choosing lists the rows that choose a token, unless all do.
	tokens, choosing ir.Value
	// These are the tables of an ir.Recurrent.
	runs, runOf ir.Value
}

func readBatch(t *session.Trace, in []ir.Value) tracedBatch {
	sizes, words, chosen := t.Sizes(in[inSizes], nil), in[inWords], in[inTokens]
	b := tracedBatch{rows: sizes[sizeRows], past: sizes[sizePast], regime: sizes[sizeRegime]}
	b.paging = ir.Paging{Pages: words, Longest: sizes[sizeLongest]}
	list := func(start sym.Dim, shape ...any) ir.Value {
		all := sym.ShapeOf(shape...)
		return ir.Map(ir.Coordinate, all, func(at []ir.Expr) ir.Expr { return words.At(ir.Flatten(at, all).Add(start)) })
	}
	if b.rows.Equal(1) {
		// Sizes reach a kernel sooner than words do, and this step is the one that a single stream waits for.
		b.rows = sym.Const(1)
		one := func(x any) ir.Value { return ir.Full(ir.Coordinate, sym.Shape{b.rows}, x) }
		b.paging.Positions, b.paging.FirstPage, b.paging.Earlier = one(b.past), one(sizes[sizeFirstPage]), one(0)
		b.tokens = one(chosen.At(ir.Coord(sizes[sizeToken])))
		b.runs, b.runOf = list(sizes[sizeRunsAt], 1, ir.RunFields), one(0)
		return b
	}
	column := func(field int) ir.Value {
		return ir.Map(ir.Coordinate, sym.Shape{b.rows}, func(at []ir.Expr) ir.Expr { return words.At(at[0].Mul(rowWords).Add(field)) })
	}
	b.paging.Positions, b.paging.FirstPage, b.paging.Earlier = column(rowPosition), column(rowFirstPage), column(rowEarlier)
	b.runs, b.runOf = list(sizes[sizeRunsAt], sizes[sizeRuns], ir.RunFields), column(rowRun)
	b.tokens = column(rowToken).Each(func(token ir.Expr) ir.Expr { return ir.Select(token.Less(0), chosen.At(token.Neg().Sub(1)), token) })
	if tiles, choices := sizes[sizeTiles], sizes[sizeChoices]; !tiles.Equal(0) {
		b.paging.Singles = sizes[sizeSingles]
		if choices.Equal(1) {
			b.paging.Singles, choices = sym.Const(0), sym.Const(1)
		}
		b.paging.Tiles, b.choosing = list(b.rows.Mul(rowWords), tiles, 2), list(b.rows.Mul(rowWords).Add(tiles.Mul(2)), choices)
	}
	return b
}

func (b tracedBatch) total() sym.Dim { return b.past.Add(b.rows) }

func (b tracedBatch) choosingRows(logits ir.Value) ir.Value {
	if b.choosing.Exists() {
		logits = passes.TakeRows(logits, b.choosing)
	}
	return asScores(logits)
}

func asScores(logits ir.Value) ir.Value {
	return logits.Cast(tensor.Float32).Reshape(logits.Dim(1), logits.Dim(2))
}

func (b tracedBatch) control(name string, declared onnx.Type) ir.Value {
	t, scalar := declared.Elem, sym.ShapeOf(slices.Repeat([]int{1}, len(declared.Shape)))
	positions := ir.Map(t, sym.Shape{b.rows}, func(at []ir.Expr) ir.Expr { return at[0].Add(b.past).Cast(t) })
	switch name {
	case "attention_mask":
		return ir.Full(t, sym.ShapeOf(1, b.total()), 1)
	case "position_ids":
		if len(declared.Shape) == 3 { // In time, height and width, which for text are the same.
			return positions.Expand(sym.ShapeOf(max(declared.Shape[0].Size, 3), 1, b.rows))
		}
		return positions.Unsqueeze(0)
	case "cache_position":
		return positions
	case "use_cache_branch":
		return ir.Full(t, scalar, b.past.AtLeast(1))
	case "num_logits_to_keep", "logits_to_keep":
		return ir.Full(t, scalar, b.rows)
	}
	return b.tokens.Cast(t).Unsqueeze(0)
}
