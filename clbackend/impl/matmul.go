package impl

import (
	"errors"
	"fmt"
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

// MatMul is a product as kernels see it: A [Batch, M, K] times B [Batch, N, K] gives [Batch, M, N/Parts].
type MatMul struct {
	Problem[ir.MatMulOp]
	Batch, M, N, K sym.Dim
	// A and B have those shapes. A quantised B is a Map that dequantises, and one with an index a Map that looks it up.
	A, B ir.Value
	// AnyRows says that one kernel must serve every M. So it is where the rows are the pixels of an image whose size
	// varies: a network has many such products, which would each change kernels at another size.
	AnyRows bool
}

// FewRows reports whether to use a kernel that is meant for at most that many rows.
func (p MatMul) FewRows(most int) bool { return !p.AnyRows && p.M.AtMost(most) }

// RowClass returns how many rows a kernel should take at once, up to most.
func (p MatMul) RowClass(most int) int {
	if p.AnyRows {
		return most
	}
	return Class(p.M, 1, most, 4)
}

// AsMatMul returns a product as kernels see it, or the reason why they don't take it.
func AsMatMul(p Problem[ir.MatMulOp]) (MatMul, error) {
	if t := p.Operands[ir.MatMulA].Type; t.Compute() != Float {
		return MatMul{}, fmt.Errorf("it multiplies floats, not %v", t)
	}
	return OfAnyType(p)
}

// OfAnyType is AsMatMul for a kernel that takes integers too.
func OfAnyType(p Problem[ir.MatMulOp]) (MatMul, error) {
	a, b := p.Op.ForEachChoice(p.Value, p.Operands[ir.MatMulA]), p.Op.Weights(p.Value)
	leading := b.Rank() - 2
	m := MatMul{Problem: p, Batch: b.Shape[:leading].Count(), M: a.Shape[leading : a.Rank()-1].Count(), N: b.Dim(-2), K: b.Dim(-1)}
	if m.K.Equal(0) {
		return MatMul{}, errors.New("there is nothing to add up")
	}
	m.A, m.B = a.Reshape(m.Batch, m.M, m.K), b.Reshape(m.Batch, m.N, m.K)
	m.AnyRows = p.Op.AnyRows
	if leading == 0 && a.Rank() > 3 {
		_, static := a.Shape[1 : a.Rank()-1].Count().Static()
		m.AnyRows = !static
	}
	return m, nil
}

// ForMatMul makes an Implementation of the products that have no index.
func ForMatMul(name string, plan func(MatMul, Device) (Plan, error)) Implementation {
	return ForAnyMatMul(name, func(p MatMul, dev Device) (Plan, error) {
		if p.Op.Slices > 0 {
			return Decline("it doesn't take an index of experts")
		}
		return plan(p, dev)
	})
}

// ForAnyMatMul makes an Implementation of products. One that loads B follows an index without knowing. One that reads
// B's planes needs DescribeIndex, and with that any of them can skip the rows that don't matter.
func ForAnyMatMul(name string, plan func(MatMul, Device) (Plan, error)) Implementation {
	return For(name, func(p Problem[ir.MatMulOp], dev Device) (Plan, error) {
		m, err := AsMatMul(p)
		if err != nil {
			return nil, err
		}
		return plan(m, dev)
	})
}

// Describe gives a kernel the sizes, and STORE(batch, m, n/PARTS, result, second), which ignores an unused second.
func (p MatMul) Describe(k *emit.Kernel, storeWidth int) { p.DescribeWith(k, storeWidth, p.Epilogue) }

// DescribeWith is Describe for a kernel that has taken over part of the epilogue, and leaves the rest to STORE.
func (p MatMul) DescribeWith(k *emit.Kernel, storeWidth int, rest ir.Expr) {
	k.Define(emit.Macros{"M": p.M, "N": p.N, "K": p.K, "PARTS": p.Op.Parts, "BITS": p.Op.Bits, "BLOCK": p.Op.Block})
	results := "result"
	if p.Op.Parts == 2 {
		results = "result, second"
	}
	k.Define(emit.Macros{"STORE(batch, m, n, result, second)": "store(ARGS, batch, m, n, " + results + ")"})
	k.StoreWith("store", p.Value, sym.Shape{p.Batch, p.M, p.Dim(-1)}, storeWidth, rest)
}

// DescribeIndex gives a kernel these, whether or not the product has an index:
//
//	find_weights(ARGS, batch)    the row of B's planes at which the batch's N rows begin
//	count_rows(ARGS, batch)      how many of its M rows matter, which may be none
func (p MatMul) DescribeIndex(k *emit.Kernel) {
	batch, rows := ir.Axes(sym.Shape{p.Batch})[0], ir.Coord(p.M)
	if counts := p.Operands[ir.MatMulCounts]; counts.Exists() {
		rows = p.Op.ForEachChoice(p.Value, counts).Load(batch)
	}
	k.Function("find_weights", 1, 1, p.Op.FirstRow(p.Value, batch))
	k.Function("count_rows", 1, 1, rows)
}

// Quantised returns the planes of the weights, if Op.Bits isn't 0.
func (p MatMul) Quantised() ir.Quantised { return p.Op.Quantised(p.Value) }

// HasNibbles reports 4-bit weights of MatMulNBits' kind, in blocks that are a multiple of that length.
func (p MatMul) HasNibbles(length int) bool {
	return p.Op.Bits == 4 && p.Op.Block%length == 0 && p.Quantised().IsAffine()
}

// LoadBlocks defines load_scale, load_zero and any load_minimum(ARGS, n, block), for quantised weights.
func (p MatMul) LoadBlocks(k *emit.Kernel) {
	q := p.Quantised()
	at := ir.Axes(q.Scales.Shape)
	k.Function("load_scale", 2, 1, q.Scale(Float, at[0], at[1]))
	k.Function("load_zero", 2, 1, q.Zero(Float, at[0], at[1]))
	if q.Minimums.Exists() {
		k.Function("load_minimum", 2, 1, q.Minimum(Float, at[0], at[1]))
	}
}

// A Norm is what a product needs to normalise A itself.
type Norm struct {
	ir.NormOp
	// Input has A's shape. Finish gives an element of A from its axes and the normalised input, which is Result 0.
	Input  ir.Value
	Finish ir.Expr
}

// Norm reports whether A is a Norm that only products read. There are several where their weights differ in format.
func (p MatMul) Norm() (Norm, bool) {
	a := p.Operands[ir.MatMulA]
	v := a.Base()
	op, isNorm := v.Op.(ir.NormOp)
	needsIt := func(reader ir.Value) bool {
		_, product := reader.Op.(ir.MatMulOp)
		return !product || reader.Operands[ir.MatMulA].Base() != v
	}
	if !isNorm || p.Uses.IsOutput(v) || slices.ContainsFunc(p.Uses.Readers(v), needsIt) || v.Dim(-1) != p.K || v.Operands[0].Type.Compute() != Float || len(v.Epilogue.Find(ir.KindResult)) == 0 {
		return Norm{}, false
	}
	input, at, shape := p.Op.ForEachChoice(p.Value, v.Operands[0].Reshape(a.Shape)), ir.Axes(p.A.Shape), p.A.Shape
	if p.Op.Slices > 0 {
		at[0], shape = at[0].Div(p.Operands[ir.MatMulIndex].Dim(1)), a.Shape
	}
	return Norm{op, input.Reshape(p.A.Shape), v.Epilogue.At(ir.Reindex(at, shape, v.Shape)...)}, true
}
