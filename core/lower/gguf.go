package lower

import (
	"maps"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var ggufOps = operators{
	"DequantizePacked": one(dequantizePacked, "output_dtype shape format="+strings.Join(slices.Sorted(maps.Keys(blockFormats)), "|")),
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
