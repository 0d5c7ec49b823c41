package lower

import (
	"maps"
	"math"
	"math/bits"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var packingOps = operators{
	"DequantizePacked": one(dequantizePacked, "output_dtype shape format="+strings.Join(slices.Sorted(maps.Keys(blockFormats)), "|")),
	"Pack":             one(pack, "axis bits group_size output_type=2|12 radix"),
	"Unpack":           one(unpack, "axis bits group_size radix"),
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

// A block is the bytes that hold a run of weights in one of GGUF's formats.
type block func(offset any) ir.Expr

func (b block) half(offset int) ir.Expr {
	return b(offset).Or(b(offset+1).Apply(ir.ShiftLeft, 8)).Decode(tensor.Float16)
}

// nibble returns 4 bits of weight i of 32. The first 16 are in the bytes' low halves.
func (b block) nibble(offset int, i ir.Expr) ir.Expr {
	return b(i.Rem(16).Add(offset)).Apply(ir.ShiftRight, i.Div(16).Mul(4)).And(15)
}

// fiveBits returns weight i from a word of fifth bits, which the nibbles follow.
func (b block) fiveBits(offset int, i ir.Expr) ir.Expr {
	return b(i.Div(8).Add(offset)).Apply(ir.ShiftRight, i.Rem(8)).And(1).Mul(16).Add(b.nibble(offset+4, i))
}

// nonlinearLevels are the weights that the codes of IQ4_NL stand for.
var nonlinearLevels = []int{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}

var blockFormats = map[string]struct {
	length, bytes int
	weight        func(b block, i ir.Expr) ir.Expr
}{
	"gguf:q4_0": {32, 18, func(b block, i ir.Expr) ir.Expr { return single(b.nibble(2, i).Sub(8)).Mul(b.half(0)) }},
	"gguf:q4_1": {32, 20, func(b block, i ir.Expr) ir.Expr { return single(b.nibble(4, i)).Mul(b.half(0)).Add(b.half(2)) }},
	"gguf:q5_0": {32, 22, func(b block, i ir.Expr) ir.Expr { return single(b.fiveBits(2, i).Sub(16)).Mul(b.half(0)) }},
	"gguf:q5_1": {32, 24, func(b block, i ir.Expr) ir.Expr { return single(b.fiveBits(4, i)).Mul(b.half(0)).Add(b.half(2)) }},
	"gguf:q8_0": {32, 34, func(b block, i ir.Expr) ir.Expr { return single(b(i.Add(2)).Cast(tensor.Int8)).Mul(b.half(0)) }},
	"gguf:q8_1": {32, 36, func(b block, i ir.Expr) ir.Expr { return single(b(i.Add(4)).Cast(tensor.Int8)).Mul(b.half(0)) }},
	"gguf:iq4_nl": {32, 18, func(b block, i ir.Expr) ir.Expr {
		return choose(tensor.Float32, b.nibble(2, i), nonlinearLevels).Mul(b.half(0))
	}},
	"gguf:q2_k": {256, 84, func(b block, i ir.Expr) ir.Expr {
		code := b(i.Div(128).Mul(32).Add(i.Rem(32)).Add(16)).Apply(ir.ShiftRight, i.Rem(128).Div(32).Mul(2)).And(3)
		scales := b(i.Div(16))
		return b.half(80).Mul(single(scales.And(15))).Mul(single(code)).Sub(b.half(82).Mul(single(scales.Div(16))))
	}},
	"gguf:mxfp4": {32, 17, func(b block, i ir.Expr) ir.Expr {
		return b.nibble(1, i).Decode(tensor.Float4E2M1).Mul(b(0).Decode(tensor.Float8E8M0))
	}},
}

func dequantizePacked(n *Node) ir.Value {
	format, shape, t := blockFormats[n.Text("format")], checkShape(sym.ShapeOf(n.Ints("shape"))), n.Type("output_dtype", tensor.Float32)
	if len(shape) == 0 || !shape[len(shape)-1].Mod(format.length).Is(0) || n.Input(0).Type != tensor.Uint8 {
		invalid("can't unpack %v into %v, in blocks of %d", n.Input(0).Type, shape, format.length)
	}
	blocks := shape.Count().Div(format.length)
	bytes := n.Shaped(0, blocks.Mul(format.bytes)).Reshape(blocks, format.bytes)
	return ir.Map(t, sym.ShapeOf(blocks, format.length), func(at []ir.Expr) ir.Expr {
		return format.weight(func(offset any) ir.Expr { return bytes.At(at[0], ir.Coord(offset)).Cast(ir.Coordinate) }, at[1]).Cast(t)
	}).Reshape(shape)
}
