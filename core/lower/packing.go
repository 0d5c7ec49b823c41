package lower

import (
	"math"
	"math/bits"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var packingOps = operators{
	"Pack":   one(pack, "axis bits group_size output_type=2|12 radix"),
	"Unpack": one(unpack, "axis bits group_size radix").takes(2),
}

// A packing stores each group of digits as one number of some bits.
type packing struct {
	radix, group, bits int
	// powers is int64 [group]: the weight of each digit.
	powers ir.Value
}

func (n *Node) packing() packing {
	var p packing
	if n.HasAttribute("bits") {
		p.radix, p.group = 1<<n.Positive("bits"), 1
	} else {
		p.radix, p.group = n.Positive("radix"), n.Positive("group_size")
	}
	powers := []int{1}
	for i := range p.group {
		if p.radix < 2 || p.radix > 256 || powers[i] > math.MaxInt/p.radix {
			invalid("groups of %d digits in base %d can't be packed", p.group, p.radix)
		}
		powers = append(powers, powers[i]*p.radix)
	}
	p.bits, p.powers = bits.Len(uint(powers[p.group]-1)), ir.Constant(tensor.Of(tensor.Int64, []int{p.group}, powers[:p.group]...))
	return p
}

// regroup reads an axis of words as a stream of bits, lowest first, and cuts that into count words of another width.
func regroup(x ir.Value, axis, from, to int, count sym.Dim) ir.Value {
	return ir.Reduce(ir.ReduceOp{Combine: ir.Or}, tensor.Int64, x.Shape.With(axis, count), sym.ShapeOf(to), func(at, r []ir.Expr) ir.Expr {
		bit := r[0].Cast(tensor.Int64)
		place := bit.Like(at[axis]).Mul(to).Add(bit)
		word := atOrZero(x, nil, ir.With(at, axis, place.Div(from).Cast(ir.Coordinate)))
		return bit.Like(word).Apply(ir.ShiftRight, place.Rem(from)).And(1).Apply(ir.ShiftLeft, bit)
	})
}

func pack(n *Node) ir.Value {
	x, p, t := n.Input(0), n.packing(), n.Type("output_type", tensor.Uint8)
	axis := n.Axis(x.Rank(), -1)
	count := x.Dim(axis).CeilDiv(p.group)
	groups := ir.Reduce(summing, tensor.Int64, x.Shape.With(axis, count), p.powers.Shape, func(at, digit []ir.Expr) ir.Expr {
		return atOrZero(x, nil, ir.With(at, axis, at[axis].Mul(p.group).Add(digit[0]))).Cast(tensor.Int64).Mul(p.powers.At(digit...))
	})
	return regroup(groups, axis, p.bits, t.Bits(), count.Mul(p.bits).CeilDiv(t.Bits())).Cast(t)
}

func unpack(n *Node) ir.Value {
	x, p, length := n.Input(0), n.packing(), n.Size(1)
	axis, count := n.Axis(x.Rank(), -1), length.CeilDiv(p.group)
	if !length.AtLeast(0) || !x.Dim(axis).Equal(count.Mul(p.bits).CeilDiv(x.Type.Bits())) {
		invalid("axis %d of %v doesn't hold exactly %d codes", axis, x.Shape, length.Example())
	}
	groups := regroup(x, axis, x.Type.Bits(), p.bits, count)
	return ir.Map(tensor.Uint8, x.Shape.With(axis, length), func(at []ir.Expr) ir.Expr {
		group := groups.At(ir.With(at, axis, at[axis].Div(p.group))...)
		return group.Div(p.powers.At(at[axis].Rem(p.group))).Rem(p.radix).Cast(tensor.Uint8)
	})
}
