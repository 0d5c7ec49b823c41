package passes

import (
	"math"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

// recogniseCausal moves what it can prove of an attention's bias into its start and its window, so that hidden keys
// are never read. The proof is on the mask's arithmetic, however that is written. The rest stays the bias.
func recogniseCausal(v ir.Value) ir.Value {
	op, q, bias := v.Op.(ir.AttentionOp), v.Operands[ir.AttentionQ], v.Operands[ir.AttentionBias]
	shape := q.Shape.With(keyAxis, v.Operands[ir.AttentionK].Dim(2))
	past, start := shape[keyAxis].Sub(shape[queryAxis]), v.Operands[ir.AttentionStart]
	single := shape[queryAxis].Is(1)
	if past.Example() < 0 || start.Exists() && elementOf(start) != ir.Coord(past) || !bias.Exists() && (start.Exists() || !single) {
		return v
	}
	m := mask{regionOf(shape), linear{queryAxis: sym.Const(1), constantTerm: past}, ir.Literal(q.Type, 0)}
	if single {
		m.own[queryAxis] = sym.Const(0)
	}
	if bias.Exists() {
		m.bias = elementOf(bias)
	}
	future, comparisons := m.all.from(m.own.shifted(1)).simplify(m.bias)
	if !single && !start.Exists() && !m.hides(future) || !past.AtLeast(0) {
		return passOver(v, "causal", "its bias isn't certain to hide every later key")
	}
	visible := m.all.upTo(m.own)
	if op.Window == 0 {
		op.Window = m.window(comparisons)
	}
	if op.Window > 0 {
		visible = visible.from(m.own.shifted(1 - op.Window))
	}
	if rest, _ := visible.simplify(m.bias); rest.Is(0) {
		bias = ir.Value{}
	} else if rest, _ = m.all.simplify(m.bias); rest.Cost() <= kernelCost && len(rest.Find(ir.KindLoad)) <= kernelInputs {
		// What holds only for visible keys could lead a kernel's loads for hidden ones out of bounds.
		bias = broadcastOf(shape, rest).Expand(shape)
	}
	return v.With(func(n *ir.Node) {
		n.Op, n.Operands[ir.AttentionBias] = op, bias
		n.Operands[ir.AttentionStart] = ir.Full(ir.Coordinate, shape[:1], past)
	})
}

type mask struct {
	all region
	// own is the key at a query's own position.
	own  linear
	bias ir.Expr
}

// hides reports whether keys with this bias have no weight. A finite one gives them some if a query sees nothing
// better, as one that is padding does.
func (m mask) hides(bias ir.Expr) bool {
	fill, constant := bias.Constant()
	if !constant || fill.Float > hidingScore {
		return false
	}
	own, _ := m.all.from(m.own).upTo(m.own).simplify(m.bias)
	return math.IsInf(fill.Float, -1) || own.Is(0)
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
		if old, _ := m.all.upTo(m.own.shifted(-age)).simplify(m.bias); m.hides(old) {
			return age
		}
	}
	return 0
}
