package lower

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var sequenceOps = operators{
	"ConcatFromSequence": one(concatFromSequence, "axis new_axis=0|1").onAnyValue(),
	"Optional":           one(optional, "type").onAnyValue(),
	"OptionalGetElement": one(optionalGetElement).onAnyValue(),
	"OptionalHasElement": one(func(n *Node) ir.Value {
		return ir.Full(ir.Truth, sym.Shape{}, n.Has(0) && n.Input(0).Type != tensor.None)
	}).onAnyValue(),
	"SequenceAt": onSequence(2, func(m Machine, items, args []*tensor.Tensor) *tensor.Tensor {
		return items[position(m, args, len(items), 0)]
	}).takes(2),
	"SequenceConstruct": one(func(n *Node) ir.Value { return n.sequenceOf(n.Inputs()...) }).takes(unbounded).onAnyValue(),
	"SequenceEmpty":     one(func(n *Node) ir.Value { return ir.Constant(tensor.SequenceOf()) }, "dtype").takes(0),
	"SequenceErase":     onSequence(1, sequenceErase),
	"SequenceInsert":    onSequence(2, sequenceInsert),
	"SequenceLength": onSequence(1, func(_ Machine, items, _ []*tensor.Tensor) *tensor.Tensor {
		return tensor.Of(tensor.Int64, nil, len(items))
	}).takes(1),
	"SequenceMap":     many(sequenceMap, "body").takes(unbounded).gives(unbounded).onAnyValue(),
	"SplitToSequence": one(splitToSequence, "axis keepdims").takes(2),
}

func optional(n *Node) ir.Value {
	if n.Has(0) {
		return n.Input(0)
	}
	return ir.Constant(&tensor.Tensor{Type: tensor.None})
}

func optionalGetElement(n *Node) ir.Value {
	if n.Input(0).Type == tensor.None {
		invalid("the optional is empty")
	}
	return n.Input(0)
}

// Sequence returns a required input that must be a sequence.
func (n *Node) Sequence(i int) ir.Value {
	if n.Input(i).Type != tensor.Sequence {
		invalid("input %d is %v, want a sequence", i, n.Input(i).Type)
	}
	return n.Input(i)
}

// onSequence registers an operator that rearranges a sequence's items, which stay where they are.
func onSequence(required int, f func(m Machine, items, args []*tensor.Tensor) *tensor.Tensor) operator {
	return many(func(n *Node) []ir.Value {
		args := append([]ir.Value{n.Sequence(0)}, each(ir.Range(1, required), n.Input)...)
		if n.Has(required) {
			args = append(args, n.Input(required))
		}
		return n.direct(func(m Machine, args []*tensor.Tensor) []*tensor.Tensor {
			return []*tensor.Tensor{f(m, args[0].Items, args[1:])}
		}, args...)
	}).takes(required + 1).onAnyValue()
}

// position reads an optional position among length items, or up to extra beyond them. The default is the last.
func position(m Machine, args []*tensor.Tensor, length, extra int) int {
	i := length + extra - 1
	if len(args) > 0 {
		if !args[0].Type.IsInteger() || args[0].Len() != 1 {
			invalid("the position is %v %v, want one integer", args[0].Type, args[0].Shape)
		}
		i = int(m.Read(args[0]).Int(0))
	}
	if i < -length || i >= length+extra {
		invalid("position %d is out of range for a sequence of %d", i, length)
	}
	if i < 0 {
		return i + length
	}
	return i
}

func sequenceErase(m Machine, items, args []*tensor.Tensor) *tensor.Tensor {
	i := position(m, args, len(items), 0)
	return tensor.SequenceOf(slices.Concat(items[:i], items[i+1:])...)
}

func sequenceInsert(m Machine, items, args []*tensor.Tensor) *tensor.Tensor {
	i := position(m, args[1:], len(items), 1)
	sequenceOf(slices.Concat(items[:min(len(items), 1)], args[:1]))
	length := len(items)
	// The first sequence to append to these items takes their spare room, so that a loop which collects is linear.
	if i == length && length < cap(items) && items[:length+1][length] == vacant {
		return tensor.SequenceOf(append(items, args[0])...)
	}
	return tensor.SequenceOf(slices.Concat(items[:i], args[:1], items[i:], slices.Repeat([]*tensor.Tensor{vacant}, length))[:length+1]...)
}

// vacant marks the spare room of a sequence that this run has made.
var vacant = new(tensor.Tensor)

func sequenceOf(items []*tensor.Tensor) *tensor.Tensor {
	for _, item := range items {
		if item.Type != items[0].Type || !item.Type.Valid() {
			invalid("a sequence holds tensors of one type, not %v and %v", items[0].Type, item.Type)
		}
	}
	return tensor.SequenceOf(items...)
}

func (n *Node) sequenceOf(items ...ir.Value) ir.Value {
	return n.direct(func(_ Machine, items []*tensor.Tensor) []*tensor.Tensor { return []*tensor.Tensor{sequenceOf(items)} }, items...)[0]
}

func splitToSequence(n *Node) ir.Value {
	x := n.Input(0)
	axis, chunk := n.Axis(x.Rank(), 0), sym.Const(1)
	if n.Has(1) && n.Input(1).Rank() > 0 {
		return n.sequenceOf(splitBy(x, axis, n.Dims(1))...)
	}
	if n.Has(1) {
		chunk = n.Size(1)
		if !chunk.AtLeast(1) {
			invalid("split is %d, want a positive number", chunk.Example())
		}
	}
	// One kernel cuts every piece, so that the number of pieces may change without compiling again.
	keep := n.Has(1) || n.Flag("keepdims", true)
	cut := n.function(func(n *Node, args []ir.Value) []ir.Value {
		span := n.dims(args[1])
		if keep {
			return []ir.Value{args[0].Slice(axis, span[0], span[1])}
		}
		return []ir.Value{args[0].Pick(axis, span[0])}
	})
	return n.direct(func(m Machine, args []*tensor.Tensor) []*tensor.Tensor {
		var pieces []*tensor.Tensor
		size, chunk := args[0].Shape[axis], int(m.Read(args[1]).Int(0))
		for start := 0; start < size; start += min(chunk, size) {
			pieces = append(pieces, m.Run(cut, args[0], tensor.Of(tensor.Int64, []int{2}, start, min(chunk, size-start)))[0])
		}
		return []*tensor.Tensor{tensor.SequenceOf(pieces...)}
	}, x, dimValue(chunk))[0]
}

func concatOrStack(n *Node) ir.Value {
	if n.Flag("new_axis", false) {
		n = n.With(each(n.Inputs(), func(item ir.Value) ir.Value { return item.Unsqueeze(n.Axis(item.Rank() + 1)) })...)
	}
	return concat(n)
}

func concatFromSequence(n *Node) ir.Value {
	join := n.function(func(n *Node, items []ir.Value) []ir.Value { return n.With(items...).apply(one(concatOrStack)) })
	// Items of one shape are stacked first, so that their number may change without compiling again.
	joinStacked := n.function(func(n *Node, args []ir.Value) []ir.Value {
		stacked := args[0]
		if n.Flag("new_axis", false) {
			return []ir.Value{stacked.Move(0, n.Axis(stacked.Rank()))}
		}
		item, axis := stacked.Shape[1:], n.Axis(stacked.Rank()-1)
		return []ir.Value{stacked.Move(0, axis).Reshape(item.With(axis, item[axis].Mul(stacked.Dim(0))))}
	})
	return n.direct(func(m Machine, args []*tensor.Tensor) []*tensor.Tensor {
		items := args[0].Items
		if len(items) == 0 {
			invalid("the sequence is empty")
		}
		differs := func(item *tensor.Tensor) bool { return !slices.Equal(item.Shape, items[0].Shape) }
		if !items[0].Type.IsNumeric() || items[0].Type.Bits() < 8 || slices.ContainsFunc(items, differs) {
			return m.Run(join, items...)
		}
		return m.Run(joinStacked, m.Stack(items))
	}, n.Sequence(0))[0]
}

func sequenceMap(n *Node) []ir.Value {
	g, count := n.Graph("body"), len(n.inputs)
	captured, restore := capture(n.captures(g))
	body := n.function(func(n *Node, args []ir.Value) []ir.Value {
		return n.subgraph(g, restore(args[count:]), args[:count]...)
	})
	return n.direct(func(m Machine, args []*tensor.Tensor) []*tensor.Tensor {
		results := make([][]*tensor.Tensor, len(g.Outputs))
		for i := range args[0].Items {
			items := slices.Clone(args)
			for j, arg := range args[:count] {
				if arg.Type == tensor.Sequence {
					items[j] = checkLength("a sequence", arg.Items, len(args[0].Items))[i]
				}
			}
			for j, result := range m.Run(body, items...) {
				results[j] = append(results[j], result)
			}
		}
		return each(results, sequenceOf)
	}, slices.Concat([]ir.Value{n.Sequence(0)}, n.InputsFrom(1), captured)...)
}
