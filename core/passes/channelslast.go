package passes

import (
	"cmp"
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

// moveChannelsLast computes convolutions with their channels innermost, where they are matrix products, and so too
// whatever goes on from them channel by channel. Each such value is replaced by a transposition back, which costs
// something only at the edges, where a reader is left that wants it.
func moveChannelsLast(outputs []ir.Value) []ir.Value {
	moved := map[ir.Value]ir.Value{}
	return ir.Rewrite(outputs, func(_, v ir.Value) ir.Value {
		var result ir.Value
		switch {
		case hasFastConv(v):
			x := v.Operands[ir.ConvX]
			result = convolve(v, cmp.Or(moved[x], x.Transpose(toChannelsLast(x.Rank())...)))
		case followsChannels(v, moved):
			result = withChannelsLast(v, moved)
		default:
			return v
		}
		if result.Type != v.Type { // The last of a halved graph is float32 again.
			result = result.Cast(v.Type)
		}
		back := result.Transpose(toChannelsFirst(v.Rank())...)
		moved[back] = result
		return back
	})
}

func toChannelsLast(rank int) []int  { return slices.Concat([]int{0}, ir.Range(2, rank), []int{1}) }
func toChannelsFirst(rank int) []int { return slices.Concat([]int{0, rank - 1}, ir.Range(1, rank-1)) }

func permuted[S ~[]T, T any](items S, order []int) S {
	result := make(S, len(order))
	for i, from := range order {
		result[i] = items[from]
	}
	return result
}

// followsChannels reports a Map or a Reduce that reads a moved value, and picks its channel by its own channel alone.
func followsChannels(v ir.Value, moved map[ir.Value]ir.Value) bool {
	if _, reduces := v.Op.(ir.ReduceOp); !reduces && !v.IsMap() {
		return false
	}
	follows := false
	for _, load := range v.Body.Find(ir.KindLoad) {
		if !moved[load.Source()].Exists() {
			continue
		}
		other := func(axis ir.Expr) bool { return axis.Index() != 1 && axis.Index() < v.Rank() }
		if load.Source().Rank() != v.Rank() || slices.ContainsFunc(load.Args()[1].Find(ir.KindAxis), other) {
			return false
		}
		follows = true
	}
	return follows
}

func withChannelsLast(v ir.Value, moved map[ir.Value]ir.Value) ir.Value {
	order := toChannelsLast(v.Rank())
	shape := permuted(v.Shape, order)
	axes := ir.Axes(sym.ShapeOf(shape, v.Over))
	at := slices.Concat(permuted(axes, toChannelsFirst(v.Rank())), axes[v.Rank():])
	return v.With(func(n *ir.Node) { n.Shape, n.Body, n.Epilogue = shape, v.Body.At(at...), v.Epilogue.At(at...) }).
		WithLoads(func(source ir.Value, at []ir.Expr) ir.Expr {
			if !moved[source].Exists() {
				return ir.Expr{}
			}
			return moved[source].At(permuted(at, order)...)
		})
}
