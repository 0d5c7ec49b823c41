package lower

import (
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var blockQuantisedOps = operators{
	"com.microsoft.GatherBlockQuantized": one(gatherBlockQuantized, "bits=2|4|8 block_size gather_axis quantize_axis").takes(4),
	"com.microsoft.MatMulBnb4":           one(matMulBnb4, "K N block_size quant_type=0|1 training_mode transB=1").takes(3),
	"com.microsoft.MatMulNBits": one(matMulNBits, "K N accuracy_level bits=2|4|8 block_size weight_prepacked=0").takes(6).
		without("input 4: g_idx"),
}

func (n *Node) blockSize(otherwise ...int) int {
	block := n.Int("block_size", otherwise...)
	if block < 16 || block&(block-1) != 0 {
		invalid("block_size is %d, want a power of two from 16 up", block)
	}
	return block
}

func matMulNBits(n *Node) ir.Value {
	a, depth, rows := n.Input(0), n.Int("K"), n.Int("N")
	bits, block := n.Int("bits", 4), n.blockSize()
	blocks := (depth + block - 1) / block
	if a.Rank() == 0 || !a.Dim(-1).Equal(depth) || n.Input(1).Type != tensor.Uint8 {
		invalid("can't multiply %v by %v weights with K=%d", a.Shape, n.Input(1).Type, depth)
	}
	if n.Input(1).Shape.Count().Equal(0) { // Empty weights leave a projection out, such as an adapter's.
		return n.Plus(ir.Full(a.Type, checkShape(a.Shape.With(a.Rank()-1, rows)), 0), 5)
	}
	zeros := n.Optional(3)
	if n.Has(3) && zeros.Type == tensor.Uint8 {
		packed := zeros.Reshape(rows, (blocks*bits+7)/8)
		zeros = ir.Map(tensor.Uint8, sym.ShapeOf(rows, blocks), func(at []ir.Expr) ir.Expr {
			return ir.Unpack(packed, bits, at).Cast(tensor.Uint8)
		})
	} else if n.Has(3) {
		zeros = zeros.Reshape(rows, blocks)
	}
	// Level 2 allows float16 activations. Levels 3 and 4 allow bfloat16 and scaled int8, whose range float16 lacks.
	level := n.Int("accuracy_level", 0)
	op := ir.MatMulOp{Bits: bits, Block: block, AllowFP16: level == 2, AllowInt8: level == 4}
	y := ir.QuantisedMatMul(op, a.Reshape(a.Shape.With(a.Rank()-1, depth)),
		n.Input(1).Reshape(rows, blocks*block*bits/8), n.Input(2).Reshape(rows, blocks), zeros)
	return n.Plus(y, 5)
}

// bnb4Levels are the weights that bitsandbytes' codes stand for: in FP4, and in NF4.
var bnb4Levels = [2]*tensor.Tensor{
	levels(0, 1./192, 2./3, 1, 1./3, 1./2, 1./6, 1./4, 0, -1./192, -2./3, -1, -1./3, -1./2, -1./6, -1./4),
	levels(
		-1, -0.6961928, -0.52507305, -0.39491749, -0.28444138, -0.18477343, -0.091050036, 0,
		0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1,
	),
}

// matMulBnb4 has blocks that run on from row to row, and the first of two weights in a byte's high half.
func matMulBnb4(n *Node) ir.Value {
	a, shape, block := n.RankedFrom(0, 1), checkShape(sym.ShapeOf(n.Positive("N"), n.Positive("K"))), n.blockSize()
	codes, scales := n.Input(1).Reshape(shape.Count().CeilDiv(2)), n.Input(2).Reshape(shape.Count().CeilDiv(block))
	// Blocks of this length never cross from one row to the next.
	length := block
	for !shape[1].MultipleOf(length) {
		length /= 2
	}
	q := ir.Quantised{Format: ir.Format{Bits: 4, Block: length, Levels: bnb4Levels[n.Int("quant_type")]}}
	q.Codes = ir.Pack(shape, 4, func(row, column ir.Expr) ir.Expr {
		return ir.Unpack(codes, 4, []ir.Expr{ir.Flatten([]ir.Expr{row, column}, shape).Apply(ir.Xor, 1)})
	})
	q.Scales = ir.Map(scales.Type, shape.With(1, shape[1].Div(length)), func(at []ir.Expr) ir.Expr {
		return scales.At(ir.Flatten(ir.With(at, 1, at[1].Mul(length)), shape).Div(block))
	})
	return ir.MatMul(a, q.Dequantise(a.Type, shape[1]))
}

func gatherBlockQuantized(n *Node) ir.Value {
	data, scales := n.Input(0), n.Input(2)
	quantised, axis := checkAxis(n.Int("quantize_axis", 1), data.Rank()), checkAxis(n.Int("gather_axis", 0), data.Rank())
	if data.Type.IsFloat() {
		return n.gatherScaledFloats(quantised, axis)
	}
	bits, block := n.Int("bits", 4), n.blockSize(128)

	// uint8 holds several numbers to a byte along the last axis, with zero in the middle. The 4-bit types are plain.
	shape, perElement, defaultZero := data.Shape, 1, 0
	number := func(v ir.Value, at []ir.Expr) ir.Expr { return v.At(at...).Cast(ir.Coordinate) }
	last := data.Rank() - 1
	if data.Type == tensor.Uint8 {
		perElement, defaultZero = 8/bits, 1<<(bits-1)
		shape = shape.With(last, shape[last].Mul(perElement))
		number = func(v ir.Value, at []ir.Expr) ir.Expr { return ir.Unpack(v, bits, at) }
	}
	blocks := shape.With(quantised, shape[quantised].CeilDiv(block))
	if !scales.Shape.Equal(blocks) || n.Has(3) && !n.Input(3).Shape.Equal(blocks.With(last, blocks[last].CeilDiv(perElement))) {
		invalid("scales and zero points must cover blocks of shape %v", blocks)
	}

	return n.gathered(scales.Type, shape, axis, n.Input(1), func(at ...ir.Expr) ir.Expr {
		inBlock := ir.With(at, quantised, at[quantised].Div(block))
		zero := ir.Coord(defaultZero)
		if n.Has(3) {
			zero = number(n.Input(3), inBlock)
		}
		return number(data, at).Sub(zero).Cast(scales.Type.Compute()).Mul(scales.At(inBlock...))
	})
}

// gatherScaledFloats serves 8-bit and 4-bit floats, whose scales broadcast, and where a block of 0 is the whole axis.
func (n *Node) gatherScaledFloats(quantised, axis int) ir.Value {
	data := n.Input(0)
	block := data.Dim(quantised).Max(1)
	if n.Int("block_size", 128) != 0 {
		block = sym.Const(n.blockSize(128))
	}
	if n.Has(3) {
		invalid("%v has no zero points", data.Type)
	}
	scales := n.Ranked(2, data.Rank()).Expand(data.Shape.With(quantised, data.Dim(quantised).CeilDiv(block)))
	return n.gathered(scales.Type, data.Shape, axis, n.Input(1), func(at ...ir.Expr) ir.Expr {
		return data.At(at...).Mul(scales.At(ir.With(at, quantised, at[quantised].Div(block))...))
	})
}
