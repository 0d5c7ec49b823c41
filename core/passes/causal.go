package passes

import (
	"math"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

// startAtLastKey makes an attention of one query causal, which hides nothing from it, so that it can read a cache.
//
// A mask never hides keys from a kernel in this way: a key with a low bias still counts if its score is high enough, and
// one with a weight of 0 still passes on a NaN.
func startAtLastKey(v ir.Value) ir.Value {
	m := maskOf(v)
	if v.Operands[ir.AttentionStart].Exists() || !m.all.shape[queryAxis].Is(1) || !m.past.AtLeast(0) {
		return v
	}
	return v.With(func(n *ir.Node) {
		n.Operands[ir.AttentionStart] = ir.Full(ir.Coordinate, v.Shape[:1], m.past)
		bias, _ := m.all.simplify(m.bias)
		keep, _ := m.all.simplify(m.keep)
		if fitsKernel(bias) && fitsKernel(keep) {
			n.Operands[ir.AttentionBias], n.Operands[ir.AttentionKeep] = unless(0, m.all.shape, bias), unless(1, m.all.shape, keep)
		}
	})
}

func fitsKernel(e ir.Expr) bool {
	return e.Cost() <= kernelCost && len(e.Find(ir.KindLoad)) <= kernelInputs
}

// causalWindow reports whether a decoder's attention, whose first query is at the given position, is masked to see all
// earlier keys or else a window of them, and does nothing more. The proof is on the mask's arithmetic, however that is
// written.
func causalWindow(v ir.Value, position sym.Dim) (window int, causal bool) {
	m, start := maskOf(v), v.Operands[ir.AttentionStart]
	future, comparisons := m.all.from(m.own.shifted(1)).simplify(m.bias)
	if m.past != position || start.Exists() && elementOf(start) != ir.Coord(position) || !start.Exists() && !hides(future) {
		return 0, false
	}
	window = v.Op.(ir.AttentionOp).Window
	if window == 0 {
		window = m.window(comparisons)
	}
	visible := m.all.upTo(m.own)
	if window > 0 {
		visible = visible.from(m.own.shifted(1 - window))
	}
	bias, _ := visible.simplify(m.bias)
	keep, _ := visible.simplify(m.keep)
	return window, bias.Is(0) && keep.Is(1)
}

type mask struct {
	all region
	// past is how many more keys there are than queries, and own the key at a query's own position.
	past       sym.Dim
	own        linear
	bias, keep ir.Expr
}

func maskOf(attention ir.Value) mask {
	q := attention.Operands[ir.AttentionQ]
	shape := q.Shape.With(keyAxis, attention.Operands[ir.AttentionK].Dim(2))
	past := shape[keyAxis].Sub(shape[queryAxis])
	m := mask{regionOf(shape), past, linear{queryAxis: sym.Const(1), constantTerm: past}, ir.Literal(q.Type, 0), ir.Literal(ir.Truth, true)}
	if shape[queryAxis].Is(1) {
		m.own[queryAxis] = sym.Const(0)
	}
	if bias := attention.Operands[ir.AttentionBias]; bias.Exists() {
		m.bias = elementOf(bias)
	}
	if keep := attention.Operands[ir.AttentionKeep]; keep.Exists() {
		m.keep = elementOf(keep)
	}
	return m
}

// hides reports a bias with which exporters mean to hide a key.
func hides(bias ir.Expr) bool {
	const mildest = -1e4
	fill, constant := bias.Constant()
	return constant && fill.Float <= mildest
}

// window returns the age from which every key is hidden, or 0. It tries those that the mask compares ages with.
func (m mask) window(comparisons []linear) int {
	for _, f := range comparisons {
		if f[keyAxis].Is(1) {
			f = linear{}.plus(-1, f).shifted(-1)
		}
		// Now f is age - limit, where the age is own - key.
		limit := m.own.plus(-1, linear{keyAxis: sym.Const(1)}).plus(-1, f)
		age, static := limit[constantTerm].Static()
		if !limit.isConstant() || !static || age < 1 || age > math.MaxInt32/2 {
			continue
		}
		if old, _ := m.all.upTo(m.own.shifted(-age)).simplify(m.bias); hides(old) {
			return age
		}
	}
	return 0
}
