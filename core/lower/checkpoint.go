package lower

import (
	"math/big"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// These let the graph of a checkpoint read its weights where they lie.
var checkpointOps = operators{
	"ort_cl.DequantizeWords": one(dequantizeWords, "bits=4|8 first group_size layout=awq|compressed-tensors|gptq|gptq_v2 output_dtype shape").takes(4),
	"ort_cl.DequantizeMXFP4": one(dequantizeMXFP4, "output_dtype").takes(2),
	"ort_cl.MergeAdapter":    one(mergeAdapter, "output_dtype").takes(3),
	"ort_cl.ReorderColumns":  one(reorderColumns).takes(2),
}

// reorderColumns puts a product's input in the order that DequantizeWords gave its weights. It is stored, since each of
// the product's work-groups would otherwise gather it again.
func reorderColumns(n *Node) ir.Value {
	x := n.RankedFrom(0, 1)
	order, last := n.Shaped(1, x.Dim(-1)), x.Rank()-1
	return ir.Map(x.Type, x.Shape, func(at []ir.Expr) ir.Expr {
		return x.At(ir.With(at, last, order.At(at[last]).Cast(ir.Coordinate).Clamp(0, x.Dim(-1).Sub(1)))...)
	}).WithOp(ir.MapOp{Stored: true})
}

// dequantizeMXFP4 takes a matrix's codes, with the first in a byte's low half, and the exponents of its blocks.
func dequantizeMXFP4(n *Node) ir.Value {
	scales := n.Ranked(1, 2)
	codes := n.Shaped(0, scales.Dim(0), scales.Dim(1).Mul(float4.Block/2))
	return ir.Quantised{Format: float4, Codes: codes, Scales: scales}.Dequantise(n.Type("output_dtype", tensor.Float32), codes.Dim(1).Mul(2))
}

// mergeAdapter gives weights + up times down. As one sum it needs no room for the product.
func mergeAdapter(n *Node) ir.Value {
	weights, rank := n.Ranked(0, 2), n.Ranked(1, 2).Dim(1)
	up, down := n.Shaped(1, weights.Dim(0), rank), n.Shaped(2, rank, weights.Dim(1))
	return ir.Reduce(summing, n.Type("output_dtype", weights.Type), weights.Shape, sym.Shape{rank}, func(at, r []ir.Expr) ir.Expr {
		term := up.At(at[0], r[0]).Mul(down.At(r[0], at[1]))
		return term.Add(ir.Select(r[0].Equal(0), term.Like(weights.At(at...)), 0))
	})
}

// A wordLayout says how a matrix [rows, columns] and its groups' parameters lie in a checkpoint's tensors.
type wordLayout struct {
	// byRows says that the tensors' first axis is the rows'.
	byRows bool
	// rowsShare says that a word holds codes of neighbouring rows. Zero points always do.
	rowsShare bool
	// evensFirst says that a word holds its even codes, then its odd ones.
	evensFirst bool
	// zeroOffset has been taken from the zero points.
	zeroOffset int
}

var wordLayouts = map[string]wordLayout{
	"awq": {rowsShare: true, evensFirst: true}, "compressed-tensors": {byRows: true}, "gptq": {zeroOffset: 1}, "gptq_v2": {},
}

// dequantizeWords gives some rows of a matrix from int32 words of codes, scales, and perhaps words of zero points and
// the order in which to take its columns.
func dequantizeWords(n *Node) ir.Value {
	layout, bits, first, t := wordLayouts[n.Text("layout")], n.Int("bits"), n.Int("first", 0), n.Type("output_dtype", tensor.Float32)
	shape, perWord := checkShape(sym.ShapeOf(checkLength("shape", n.Ints("shape"), 2))), 32/bits
	// byRow checks an input's shape, and returns what loads from it by row and column.
	byRow := func(i int, rows, columns sym.Dim) func(row, column ir.Expr) ir.Expr {
		if layout.byRows {
			v := n.Shaped(i, rows, columns)
			return func(row, column ir.Expr) ir.Expr { return v.At(row, column) }
		}
		v := n.Shaped(i, columns, rows)
		return func(row, column ir.Expr) ir.Expr { return v.At(column, row) }
	}
	groups, rows := n.Ranked(1, 2).Dim(0), n.Input(1).Dim(1)
	if layout.byRows {
		groups, rows = rows, groups
	}
	columns, group := shape[1].Fix(), n.Int("group_size")
	if first < 0 || !rows.AtLeast(shape[0].Add(first)) || columns < 1 || group < 1 || !groups.Is((columns-1)/group+1) ||
		!rows.Mod(perWord).Is(0) || columns%perWord != 0 {
		invalid("rows from %d of shape %v, in groups of %d, don't fit scales of shape %v", first, shape, group, n.Input(1).Shape)
	}
	// Where the last group is short, groups are cut into blocks that divide a row.
	block := int(new(big.Int).GCD(nil, nil, big.NewInt(int64(group)), big.NewInt(int64(columns))).Int64())
	unpack := func(word, i ir.Expr) ir.Expr {
		i = i.Rem(perWord)
		if layout.evensFirst {
			i = i.Rem(2).Mul(perWord / 2).Add(i.Div(2))
		}
		return word.Cast(tensor.Uint32).Apply(ir.ShiftRight, i.Mul(bits).Cast(tensor.Uint32)).And(1<<bits - 1).Cast(ir.Coordinate)
	}
	byGroup := func(t tensor.DType, element func(row, group ir.Expr) ir.Expr) ir.Value {
		return ir.Map(t, shape.With(1, shape[1].Div(block)), func(at []ir.Expr) ir.Expr {
			return element(at[0].Add(first), at[1].Div(group/block)).Cast(t)
		})
	}
	q := ir.Quantised{Format: ir.Format{Bits: bits, Block: block}, Scales: byGroup(t, byRow(1, rows, groups))}
	q.Codes = ir.Pack(shape, bits, func(row, column ir.Expr) ir.Expr {
		row = row.Add(first)
		if n.Has(3) {
			column = n.Shaped(3, shape[1]).At(column).Cast(ir.Coordinate).Clamp(0, shape[1].Sub(1))
		}
		if layout.rowsShare {
			return unpack(byRow(0, rows.Div(perWord), shape[1])(row.Div(perWord), column), row)
		}
		return unpack(byRow(0, rows, shape[1].Div(perWord))(row, column.Div(perWord)), column)
	})
	if n.Has(2) {
		q.Zeros = byGroup(tensor.Uint8, func(row, group ir.Expr) ir.Expr {
			return unpack(byRow(2, rows.Div(perWord), groups)(row.Div(perWord), group), row).Add(layout.zeroOffset).And(1<<bits - 1)
		})
	}
	return q.Dequantise(t, shape[1])
}
