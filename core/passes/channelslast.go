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
	moved, feeds := map[ir.Value]ir.Value{}, feedingConvolutions(outputs)
	return ir.Rewrite(outputs, func(old, v ir.Value) ir.Value {
		var result ir.Value
		switch {
		case hasFastConv(v):
			x := v.Operands[ir.ConvX]
			result = convolve(v, cmp.Or(moved[x], x.Transpose(toChannelsLast(x.Rank())...)))
		case feeds[old] && isMovedBack(v):
			result = v.Body.Source()
		case followsChannels(v, moved):
			result = withChannelsLast(v, moved)
		case findsBound(v) && moved[v.Inputs()[0].Base()].Exists():
			return v.WithInputs(func(flat ir.Value) ir.Value { return moved[flat.Base()].Flat() })
		case normalisesGroups(v, moved):
			x := v.Operands[0].Base()
			back := normaliseGroups(v, moved[x]).Transpose(toChannelsFirst(x.Rank())...)
			if back.IsMap() {
				moved[back] = back.Body.Source()
			}
			return back.Reshape(v.Shape)
		case moved[v.Base()].Exists() && v.Rank() > 2 && slices.Equal(v.Shape[:2], v.Base().Shape[:2]):
			moved[v] = moved[v.Base()].Reshape(permuted(v.Shape, toChannelsLast(v.Rank())))
			return v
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

// feedingConvolutions marks the values that reach a convolution through nothing but Maps and views.
func feedingConvolutions(outputs []ir.Value) map[ir.Value]bool {
	feeds := map[ir.Value]bool{}
	for _, v := range slices.Backward(ir.Sorted(outputs...)) {
		if hasFastConv(v) {
			feeds[v.Operands[ir.ConvX]] = true
		} else if feeds[v] && (v.IsMap() || v.Base() != v) {
			for _, input := range v.Inputs() {
				feeds[input] = true
			}
		}
	}
	return feeds
}

// isMovedBack reports a model's own transposition from channels last, as follows a linear layer on an image.
func isMovedBack(v ir.Value) bool {
	source := v.Body.Source()
	return v.IsMap() && v.Rank() > 2 && source.Exists() && source.Type == v.Type && !v.IsFixed() &&
		slices.Equal(source.Shape, permuted(v.Shape, toChannelsLast(v.Rank()))) &&
		slices.Equal(v.Body.Args(), permuted(ir.Axes(v.Shape), toChannelsLast(v.Rank())))
}

// findsBound reports maxima over all of one tensor, which may therefore be taken in any order.
func findsBound(v ir.Value) bool {
	loads, term := v.Body.Find(ir.KindLoad), ir.Axis(v.Rank())
	if v.Op != (ir.ReduceOp{Combine: ir.Max}) || len(loads) != 1 || len(v.Inputs()) != 1 || !slices.Equal(v.Inputs()[0].Shape, v.Over) {
		return false
	}
	elsewhere := v.Body.Replace(func(old ir.Expr, _ []ir.Expr) ir.Expr {
		if old == loads[0] {
			return ir.Result(old.Type(), 0)
		}
		return ir.Expr{}
	})
	return slices.Equal(loads[0].Args(), []ir.Expr{term}) && !slices.Contains(elsewhere.Find(ir.KindAxis), term)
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

// followsChannels reports a Map or a Reduce that reads a moved value, and picks its channel by its own channel alone,
// or by adding that to an offset.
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
		channel := load.Args()[1]
		offsets := channel.Func() == ir.Add && channel.Args()[1] == ir.Axis(1)
		if load.Source().Rank() != v.Rank() || !offsets && slices.ContainsFunc(channel.Find(ir.KindAxis), other) {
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
