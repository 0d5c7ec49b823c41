package lower

import (
	"fmt"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// The inputs of QMoE. The first three repeat for fc2 and fc3, and the next two have one for each layer.
const (
	expertCodes, expertScales, expertBias = 2, 3, 4
	expertZeros, expertFactors            = 11, 15
	expertShares                          = 14
)

func quantisedExperts(n *Node) ir.Value {
	experts, hidden := n.expertSizes()
	var layers [3]expertLayer
	for i := range layers {
		if i == 2 && !n.Has(expertCodes+3*i) {
			break
		}
		shape := n.expertShape(i)
		q := n.integerExperts
		if n.Text("quant_type", "int") != "int" {
			q = n.float4Experts
		}
		if shape[1].Is(0) || shape[2].Is(0) || !shape[2].MultipleOf(8/n.expertBits(i)) || !shape.Count().Mul(n.expertBits(i)).Equal(n.Input(expertCodes+3*i).Shape.Count().Mul(8)) {
			invalid("fc%d's weights %v don't fit %d experts of width %d", i+1, n.Input(expertCodes+3*i).Shape, experts, hidden)
		}
		layers[i] = n.expertLayer(q(i, shape).Dequantise(n.Input(0).Type, shape[2]), expertBias+3*i, experts)
	}
	shares := n.Optional(expertShares)
	if shares.Exists() {
		shares = n.Shaped(expertShares, n.Input(1).Shape)
	}
	return n.throughExperts(layers, shares)
}

func (n *Node) expertBits(layer int) int {
	return n.Int(fmt.Sprintf("fc%d_expert_weight_bits", layer+1), n.Int("expert_weight_bits", 4))
}

// expertShape returns [experts, N, K].
func (n *Node) expertShape(layer int) sym.Shape {
	experts, hidden := n.expertSizes()
	codes := n.Ranked(expertCodes+3*layer, 3)
	if codes.Type != tensor.Uint8 {
		invalid("fc%d's weights are %v, want uint8", layer+1, codes.Type)
	}
	other := codes.Shape[1:].Count().Fix() * 8 / n.expertBits(layer) / hidden
	if layer == 1 {
		return sym.ShapeOf(experts, hidden, other)
	}
	return sym.ShapeOf(experts, other, hidden)
}

// byColumns reports weights whose shape says [experts, K, N]. A square matrix can't, so it asks both layers.
func (n *Node) byColumns() bool {
	return !n.Input(expertCodes).Dim(1).Equal(n.expertShape(0)[1]) || !n.Input(expertCodes+3).Dim(1).Equal(n.expertShape(1)[1])
}

// scaledExperts returns a layer's format and scales.
func (n *Node) scaledExperts(layer int, shape sym.Shape) ir.Quantised {
	scales, rows := n.Input(expertScales+3*layer), shape[:2].Count()
	blocks := sym.Const(scales.Shape.Count().Fix()).Div(rows)
	if !scales.Type.IsFloat() || !blocks.AtLeast(1) || !shape[2].Mod(blocks).Is(0) {
		invalid("fc%d's scales are %v %v, want floats that divide weights of %v into equal blocks", layer+1, scales.Type, scales.Shape, shape)
	}
	return ir.Quantised{Format: ir.Format{Bits: n.expertBits(layer), Block: shape[2].Div(blocks).Fix()}, Scales: scales.Reshape(rows, blocks)}
}

func (n *Node) integerExperts(layer int, shape sym.Shape) ir.Quantised {
	q, codes := n.scaledExperts(layer, shape), n.Input(expertCodes+3*layer)
	q.Codes = codes.Reshape(q.Scales.Dim(0), shape[2].Mul(q.Bits).Div(8))
	// By default the layout is the provider's own, and files that were made for CUDA show it only in their shapes.
	if layout := n.Int("weights_prepacked", -1); layout == 1 || layout == -1 && n.byColumns() {
		q.Codes = fromCUTLASS(q.Codes, q.Bits, shape)
	}
	if !n.Has(expertZeros + layer) {
		return q
	}
	zeros, along := n.Input(expertZeros+layer), q.Scales.Shape
	if zeros.Type != tensor.Uint8 {
		invalid("fc%d's zero points are %v, want uint8", layer+1, zeros.Type)
	}
	if zeros.Rank() == 2 {
		along = shape[:2]
	}
	zeros = zeros.Reshape(along[0], along[1].Mul(q.Bits).CeilDiv(8))
	q.Zeros = ir.Map(tensor.Uint8, along, func(at []ir.Expr) ir.Expr { return ir.Unpack(zeros, q.Bits, at).Cast(tensor.Uint8) }).Reshape(q.Scales.Shape)
	return q
}

// fromCUTLASS undoes the order in which that library's kernels for Ampere read codes.
func fromCUTLASS(codes ir.Value, bits int, shape sym.Shape) ir.Value {
	const tile = 64
	load, together, word := 128/bits, 16/bits, 32/bits
	if !shape[2].MultipleOf(tile) || !shape[1].MultipleOf(together) {
		invalid("weights of %v can't be in CUDA's prepacked layout; if they aren't, set weights_prepacked to 0", shape)
	}
	packed := codes.Reshape(codes.Dim(0).Div(together), codes.Dim(1).Mul(together))
	return ir.Pack(codes.Shape.With(1, shape[2]), bits, func(row, k ir.Expr) ir.Expr {
		// A load holds the first pair of each eight, then the second, and so on. A few rows take turns, a tile each, and a
		// word holds its even codes first.
		k = k.Div(load).Mul(load).Add(k.Rem(8).Div(2).Mul(load / 4)).Add(k.Rem(load).Div(8).Mul(2)).Add(k.Rem(2))
		k = k.Div(tile).Mul(together).Add(row.Rem(together)).Mul(tile).Add(k.Rem(tile))
		k = k.Div(word).Mul(word).Add(k.Rem(2).Mul(word / 2)).Add(k.Rem(word).Div(2))
		return ir.Unpack(packed, bits, []ir.Expr{row.Div(together), k})
	})
}

func (n *Node) float4Experts(layer int, shape sym.Shape) ir.Quantised {
	q, codes := n.scaledExperts(layer, shape), n.Input(expertCodes+3*layer)
	if q.Bits != 4 || layer == 2 {
		invalid("FP4 experts need 4 bits, and no fc3")
	}
	q.Levels, q.Codes = float4.Levels, codes.Reshape(q.Scales.Dim(0), shape[2].Div(2))
	if n.Text("quant_type") == "fp4" || n.Int("weights_prepacked", -1) != 1 {
		codes = n.Shaped(expertCodes+3*layer, shape[0], shape[2], shape[1].Div(2))
		q.Codes = ir.Pack(q.Codes.Shape.With(1, shape[2]), 4, func(row, k ir.Expr) ir.Expr {
			return ir.Unpack(codes, 4, []ir.Expr{row.Div(shape[1]), k, row.Rem(shape[1])})
		})
	}
	factors := n.Shaped(expertFactors+layer, shape[0])
	for expert := range shape[0].Fix() {
		if !factors.At(ir.Coord(expert)).Is(1) {
			q.ScaleFactors = ir.Map(factors.Type, q.Scales.Shape.With(1, 1), func(at []ir.Expr) ir.Expr { return factors.At(at[0].Div(shape[1])) })
			break
		}
	}
	return q
}
