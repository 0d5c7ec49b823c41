package generic

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/core/ir"
)

// A dotShape says how many products a work-group adds up at once, and how many terms each of its items takes at once.
type dotShape struct {
	tokens, rows, tiles, local, width, run int
	// staged says that the terms pass through local memory.
	staged bool
}

func shapeDot(p impl.MatMul, dev impl.Device) dotShape {
	if dev.CPU {
		// Sixteen vectors of sums fill the registers, and a work-group should outlast the cost of starting it.
		tokens, width := p.RowClass(4), emit.Width(p.K, 16)
		return dotShape{tokens, min(16/tokens, 8), 8, 1, width, width, false}
	}
	// A desktop GPU has the registers for 64 sums.
	s := dotShape{tokens: p.RowClass(8), rows: 8, tiles: 1, width: emit.Width(p.K, 8)}
	if !isDesktop(dev) {
		s.tokens = min(s.tokens, 4)
		s.rows = min(16/s.tokens, 8)
	}
	// One token waits for its weights, so many work-items each ask for many at once. Several are bound by arithmetic,
	// and by adding up the work-items' sums.
	s.run = s.width
	if s.tokens == 1 && readsInRuns(p, 2*s.width) {
		s.run *= 2
	}
	s.local = dev.WorkGroup(2 * groupSize / max(s.tokens, 2))
	for s.local > 1 && dev.Holds(s.shared(true)) != nil {
		s.local /= 2
	}
	s.local = impl.Class(p.K.Div(2*s.width), 1, s.local, 16)
	// Long rows of 4 bits are bound by the loads of their terms and scales. Longer runs halve the latter, and pay if
	// one step then covers a row.
	s.staged = isDesktop(dev) && dev.LocalMemIsReal && s.run > s.width && s.local == groupSize && p.Op.Bits == 4
	if s.staged && readsInRuns(p, 2*s.run) && p.K.AtMost(s.run*s.local) {
		s.run, s.local = 2*s.run, s.local/2
	}
	return s
}

// shared has every work-item's sums. A late norm adds one for each token, of its squares.
func (s dotShape) shared(lateNorm bool) emit.Type {
	sums := s.tokens * s.rows
	if lateNorm {
		sums += s.tokens
	}
	fields := []emit.Field{emit.Float.Field("scratch", s.local), emit.Float.Field("sums", sums, s.local+1)}
	if s.staged {
		fields = append(fields, emit.Float4.Field("terms", s.local, s.run/4+1))
	}
	return emit.Shared(fields...)
}

// planDot serves products of few rows, and every product on a GPU without local memory.
func planDot(p impl.MatMul, dev impl.Device) (impl.Plan, error) {
	s := shapeDot(p, dev)
	k := templates.Kernel(s.local, p.Batch.Mul(p.M.CeilDiv(s.tokens)).Mul(p.N.CeilDiv(s.rows*s.tiles)), "team", "packed", "dot")
	k.Define(emit.Macros{"TOKENS": s.tokens, "ROWS": s.rows, "TILES": s.tiles, "WIDTH": s.width, "LANES": s.local, "UNROLLED": s.run == s.width})
	p.Describe(k, 1)
	p.DescribeIndex(k)
	loadWeights(k, p, s.run, s.width)
	// Reading codes as subnormal floats loses the ends of float32's range, which operands that may be float16 don't reach.
	k.Define(emit.Macros{"SUBNORMAL": dev.Subnormals && p.Op.AllowFP16 && p.Op.Levels == nil})
	// With several tokens it is cheaper to scale each weight than each of their sums.
	k.Define(emit.Macros{"WHOLE_WEIGHTS": s.local == 1 || s.tokens > 2})

	// Every work-group repeats a norm, which pays only while that saves a launch that would do as little.
	norm, normalises := p.Norm()
	normalises = normalises && p.FewRows(min(s.tokens, 4))
	if !normalises {
		norm = impl.Norm{Input: p.A, Finish: ir.Result(impl.Float, 0)}
	}
	// A GPU's loads of weights shouldn't wait for the norm, so one that only scales is applied to the sums.
	gain, late := norm.Gain(p.A.Type)
	late = late && normalises && !dev.CPU
	if late {
		norm.Finish = ir.Result(impl.Float, 0).Mul(gain)
	}
	k.Shared = s.shared(late)
	k.Define(emit.Macros{"NORM": normalises, "LATE_NORM": late, "CENTER": norm.Center, "EPSILON": norm.Epsilon})
	terms := s.width
	if s.staged {
		terms = 4
	}
	k.Define(emit.Macros{"STAGED": s.staged, "TERMS": terms})
	k.Load("load_a", norm.Input, terms)
	k.Function("finish_a", 3, terms, norm.Finish)
	return impl.Plan{k}, nil
}
