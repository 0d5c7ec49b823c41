package impl

import (
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/core/ir"
)

// DescribeFours is Describe for a work-item that has four neighbouring outputs, which can then be a pixel of an image.
// STORE_FOUR(batch, m, n, sums) takes an array of the 4*PARTS products from n on, and ignores any beyond N.
func (p MatMul) DescribeFours(k *emit.Kernel) {
	width, store := 1, "EACH(o, 4) if (n + o * PARTS < N) STORE(batch, m, n / PARTS + o, (sums)[o * PARTS], (sums)[o * PARTS + 1])"
	if p.Dim(-1).MultipleOf(emit.PixelWidth) {
		width, store = emit.PixelWidth, "STORE(batch, m, n / PARTS, FOUR(sums), FOUR(sums + 1))"
	}
	k.Define(emit.Macros{
		"FOUR(sums)": "(float4)((sums)[0], (sums)[PARTS], (sums)[2 * PARTS], (sums)[3 * PARTS])", "STORE_FOUR(batch, m, n, sums)": store,
	})
	p.Describe(k, width)
}

// LoadNibbles is LoadBlocks for 4-bit weights, with load_bytes(ARGS, n, byte), which gives eight of them in a uchar4.
func (p MatMul) LoadNibbles(k *emit.Kernel) {
	k.Load("load_bytes", p.Operands[ir.MatMulB], emit.PixelWidth)
	p.LoadBlocks(k)
}
