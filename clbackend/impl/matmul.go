package impl

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

// MatMul is a product as kernels see it: A [Batch, M, K] times B [Batch, N, K] gives [Batch, M, N/Parts].
type MatMul struct {
	Problem[ir.MatMulOp]
	Batch, M, N, K sym.Dim
	// A and B have those shapes. A quantised B is a Map that dequantises.
	A, B ir.Value
}

// ForMatMul makes an Implementation of products.
func ForMatMul(name string, plan func(MatMul, Device) (Plan, error)) Implementation {
	return For(name, func(p Problem[ir.MatMulOp], dev Device) (Plan, error) {
		a, b := p.Operands[ir.MatMulA], p.Op.Weights(p.Value)
		if a.Type.Compute() != Float {
			return Decline("it multiplies floats, not %v", a.Type)
		}
		leading := b.Rank() - 2
		m := MatMul{Problem: p, Batch: b.Shape[:leading].Count(), M: a.Shape[leading : a.Rank()-1].Count(), N: b.Dim(-2), K: b.Dim(-1)}
		if m.K.Equal(0) {
			return Decline("there is nothing to add up")
		}
		m.A, m.B = a.Reshape(m.Batch, m.M, m.K), b.Reshape(m.Batch, m.N, m.K)
		return plan(m, dev)
	})
}

// Describe gives a kernel the sizes, and STORE(batch, m, n/PARTS, result, second), which ignores an unused second.
func (p MatMul) Describe(k *emit.Kernel, storeWidth int) {
	k.Define(emit.Macros{"M": p.M, "N": p.N, "K": p.K, "PARTS": p.Op.Parts, "BITS": p.Op.Bits, "BLOCK": p.Op.Block})
	results := "result"
	if p.Op.Parts == 2 {
		results = "result, second"
	}
	k.Define(emit.Macros{"STORE(batch, m, n, result, second)": "store(a, batch, m, n, " + results + ")"})
	k.Store("store", p.Value, sym.Shape{p.Batch, p.M, p.Dim(-1)}, storeWidth)
}

// LoadScales defines load_scale(a, n, block) and load_zero(a, n, block) for quantised weights.
func (p MatMul) LoadScales(k *emit.Kernel) {
	scales, zeros := p.Operands[ir.MatMulScales], p.Operands[ir.MatMulZeros]
	k.Load("load_scale", scales, 1)
	zero := ir.Literal(Float, 1<<(p.Op.Bits-1))
	if zeros.Exists() {
		zero = zeros.Load(ir.Axes(zeros.Shape)...).Cast(Float)
	}
	k.Function("load_zero", 2, 1, zero)
}

// LoadNormalised defines load_a(a, batch, m, k) and finish_a(a, batch, m, k, x). Where A is a Norm that nobody else
// reads, and absorb is set, the first loads that Norm's input, NORM is 1, and the kernel normalises before it finishes.
func (p MatMul) LoadNormalised(k *emit.Kernel, width int, absorb bool) {
	source, finish := p.A, ir.Result(Float, 0)
	norm := p.A.Base()
	op, isNorm := norm.Op.(ir.NormOp)
	absorb = absorb && isNorm && p.Uses.Private(norm) && norm.Dim(-1) == p.K && norm.Operands[0].Type.Compute() == Float &&
		len(norm.Epilogue.Find(ir.KindResult)) > 0
	if absorb {
		source, finish = norm.Operands[0].Reshape(p.A.Shape), norm.Epilogue.At(ir.Reindex(ir.Axes(p.A.Shape), p.A.Shape, norm.Shape)...)
	}
	k.Define(emit.Macros{"NORM": absorb, "CENTER": op.Center, "EPSILON": op.Epsilon})
	k.Load("load_a", source, width)
	k.Function("finish_a", 3, width, finish)
}
