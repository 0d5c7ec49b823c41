package passes

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Page turns a decoder of one sequence into a decoder of a step's rows, which are tokens of any sequences, before any
// other pass. Its caches are appended to and attended to through the paging, and each row gets its own position.
//
// The graph has been through AppendToCaches, with past tokens before its new ones. pools has the pool that takes the
// place of each cache's storage. Page throws its reason if that would change the answers.
func Page(outputs []ir.Value, past sym.Dim, pools map[ir.Value]ir.Value, paging ir.Paging) []ir.Value {
	outputs = recognise(shareEqual(outputs), func(ir.Value) bool { return true })
	outputs = ir.Rewrite(outputs, func(old, v ir.Value) ir.Value {
		switch op := v.Op.(type) {
		case ir.CacheAppendOp:
			if pool := pools[old.Operands[ir.CachePast]]; pool.Exists() {
				return paging.Append(pool, v.Operands[ir.CacheRows].Swap(0, 2))
			}
		case ir.AttentionOp:
			keys, values := v.Operands[ir.AttentionK], v.Operands[ir.AttentionV]
			if !isPool(keys) || !isPool(values) {
				cannotPage("an attention reads something other than a KV cache")
			}
			window, causal := causalWindow(old, past)
			op.Window = window
			if !causal {
				cannotPage("an attention's mask isn't just causal, with or without a sliding window")
			}
			attended := paging.Attend(op, v.Operands[ir.AttentionQ].Swap(0, 2), keys, values).WithSink(v.Operands[ir.AttentionSink])
			return attended.With(func(n *ir.Node) { n.Type = v.Type }).Reshape(v.Shape)
		}
		return v
	})
	p := positioner{past, paging.Positions}
	outputs = ir.Rewrite(outputs, func(_, v ir.Value) ir.Value { return p.place(v) })
	for _, v := range ir.Sorted(outputs...) {
		p.check(v)
	}
	return outputs
}

func cannotPage(reason string) { status.Throw(status.NotImplemented, "%s", reason) }

func isPool(v ir.Value) bool {
	if _, appends := v.Op.(ir.CacheAppendOp); !appends {
		return false
	}
	_, paged := ir.PagingOf(v)
	return paged
}

// A positioner replaces past + i, the position of the ith new token, by the position of the ith row.
type positioner struct {
	past      sym.Dim
	positions ir.Value
}

func (p positioner) rows() sym.Dim { return p.positions.Dim(0) }

func (p positioner) place(v ir.Value) ir.Value {
	if p.rows().Is(1) {
		return v // The past's length is then the position.
	}
	axes := sym.ShapeOf(v.Shape, v.Over)
	replace := func(old ir.Expr, args []ir.Expr) ir.Expr {
		for i := 0; old.Func() == ir.Add && i < 2; i++ {
			start, row := args[i], args[1-i]
			for row.Kind() == ir.KindCast && (row.Target() == tensor.Int32 || row.Target() == tensor.Int64) {
				row = row.Args()[0]
			}
			if start.Kind() != ir.KindInt || row.Kind() != ir.KindAxis || axes[row.Index()] != p.rows() {
				continue
			}
			if offset, static := start.Dim().Sub(p.past).Static(); static {
				return p.positions.At(row).Add(offset).Cast(old.Type())
			}
		}
		return ir.Expr{}
	}
	body, epilogue := v.Body.Replace(replace), v.Epilogue.Replace(replace)
	if body == v.Body && epilogue == v.Epilogue {
		return v
	}
	return v.With(func(n *ir.Node) { n.Body, n.Epilogue = body, epilogue })
}

// check throws unless each row of v depends only on its own token and position, or v attends.
func (p positioner) check(v ir.Value) {
	mentions := func(symbol sym.Dim, sizes ...sym.Dim) bool {
		return slices.ContainsFunc(sizes, func(size sym.Dim) bool { return size.Mentions(symbol) })
	}
	_, attends := v.Op.(ir.AttentionOp)
	if mentions(p.past, sym.ShapeOf(v.Shape, v.Over)...) || !attends && slices.ContainsFunc(v.Inputs(), isPool) {
		cannotPage("its attention isn't recognised")
	}
	if p.rows().Is(1) {
		return
	}
	mixes := mentions(p.rows(), v.Over...)
	switch v.Op.(type) {
	case ir.NormOp, ir.SoftmaxOp, ir.MatMulOp:
		mixes = mentions(p.rows(), v.Operands[0].Dim(-1))
	case ir.FourierOp, ir.SortOp:
		mixes = v.Operands[0].Dim(1) == p.rows()
	case ir.ConvOp:
		mixes = mentions(p.rows(), v.Shape[1:]...)
	}
	for _, e := range []ir.Expr{v.Body, v.Epilogue} {
		e.Visit(func(e ir.Expr) {
			if e.Kind() == ir.KindInt && mentions(p.past, e.Dim()) {
				cannotPage("it computes with the sequence's length")
			}
			for axis := 0; e.Kind() == ir.KindLoad && axis < e.Source().Rank(); axis++ {
				mixes = mixes || e.Source().Dim(axis) == p.rows() && e.Args()[axis].Kind() == ir.KindInt
			}
		})
	}
	if mixes {
		cannotPage("it mixes tokens outside attention, as dynamic quantisation does")
	}
}

// Window returns the most tokens that any attention of a paged graph looks back on, or 0 if one sees them all.
func Window(outputs []ir.Value) (window int) {
	for _, v := range ir.Sorted(outputs...) {
		if op, attends := v.Op.(ir.AttentionOp); attends && op.Window == 0 {
			return 0
		} else if attends {
			window = max(window, op.Window)
		}
	}
	return window
}
