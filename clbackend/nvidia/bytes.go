package nvidia

import (
	"fmt"
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/matrix"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// With fewer multiplications for each multiprocessor, float16 takes no longer than adding up the rows first.
const fewestByteProducts = 32 << 20

// planBytes multiplies bytes as they are stored, with gemm.cl, which takes two of them for a half. The zero points come
// in at the end: sum((x - a) (w - b)) = sum(x w) - b sum(x) - a (sum(w) - K b).
func planBytes(p impl.MatMul, dev impl.Device) (impl.Plan, error) {
	x, w, err := matrix.Differences(p)
	terms, static := p.K.Static()
	switch {
	case err != nil:
		return nil, err
	case !dev.ProbePassed:
		return nil, errNoWGMMA
	case !static || terms%16 != 0 || p.Op.Slices > 0 || p.Op.Parts > 1:
		return impl.Decline("it needs plain matrices whose rows' length is a fixed multiple of 16")
	case !slices.ContainsFunc(x.Bytes.Find(ir.KindLoad), func(load ir.Expr) bool { return load.Source().Shape.Count() == p.A.Shape.Count() }):
		return impl.Decline("it would store a convolution's windows")
	case p.AnyRows || p.FewRows(mostTokens):
		return impl.Decline("there may be too few rows to fill a tile")
	case p.Op.Whole && impl.Typical(p.Batch.Mul(p.M))*impl.Typical(p.N)*terms < fewestByteProducts*dev.ComputeUnits:
		return impl.Decline("a small product is as fast in float16")
	}
	pairs := p
	pairs.K, pairs.Op.Bits = p.K.Div(2), 0
	shape := shapeGEMM(pairs, dev, 8)
	if shape.mostSplits > 1 {
		return impl.Decline("too few tiles to fill the device")
	}
	k, width := newGEMM(pairs, dev, shape, 8)
	defineWGMMA(k, "WGMMA", shape.M, ofBytes(w.Bytes.Type(), x.Bytes.Type()))

	xs, ws := stored(x.Bytes, p.A.Shape), stored(w.Bytes, p.B.Shape)
	weights, rows, vectors := ws, 1, terms/16
	if _, err := vectorLength(p); err == nil && p.Op.Bits > 0 { // The other kernels' layout serves, so weights are stored once.
		var planes [ir.Planes]plane
		rows, planes = layOut(p, 16)
		weights, vectors = interleaved(planes[0].Value, rows, planes[0].run), rowVectors(p, 16)
	}
	k.Raw("ACTIVATIONS", "ushort", xs)
	k.Raw("WEIGHTS", "uint4", weights)
	k.Function("find_activations", 3, 1, ir.Flatten(ir.Axes(p.A.Shape), p.A.Shape.With(2, pairs.K)))
	p.DescribeIndex(k)

	at := ir.Axes(sym.Shape{p.Batch, p.M, p.N})
	ofX, ofW := []ir.Expr{at[0], at[1], ir.Coord(0)}, []ir.Expr{at[0], at[2], ir.Coord(0)}
	a, b, sum := x.Zero.At(ofX...).Cast(tensor.Int32), w.Zero.At(ofW...).Cast(tensor.Int32), ir.Result(tensor.Int32, 0)
	if !b.Is(0) {
		sum = sum.Sub(b.Mul(rowTotals(xs).At(ofX...)))
	}
	if !a.Is(0) {
		sum = sum.Sub(a.Mul(rowTotals(ws).At(ofW...).Sub(b.Mul(terms))))
	}
	k.Function("centre", 3, width, sum.Cast(p.A.Type.Compute()))
	k.StoreWith("store", p.Value, sym.Shape{p.Batch, p.M, p.N}, width, p.Epilogue)
	names := map[tensor.DType]string{tensor.Int8: "char4", tensor.Uint8: "uchar4"}
	k.Define(emit.Macros{
		"M": p.M, "N": p.N, "K": pairs.K, "PARTS": 1, "BITS": 0, "VECTOR": 8, "PADDED": false, "INDEXED": false,
		"ROW_VECTORS": vectors, "INTERLEAVED": rows, "RUN": runVectors(p), "ROW_BYTES": names[w.Bytes.Type()], "COLUMN_BYTES": names[x.Bytes.Type()],
		"STORE(batch, m, n, bits, unused)": fmt.Sprintf("store(ARGS, batch, m, n, centre(ARGS, batch, m, n, as_%s(bits)))", emit.TypeName(tensor.Int32, width)),
	})
	return impl.Plan{k}, nil
}

// stored returns the tensor whose elements an expression gives, which may be in memory already.
func stored(element ir.Expr, shape sym.Shape) ir.Value {
	if source := element.Source(); element.Kind() == ir.KindLoad && source.Shape.Count() == shape.Count() &&
		ir.Flatten(element.Args(), source.Shape) == ir.Flatten(ir.Axes(shape), shape) {
		return source.Reshape(shape)
	}
	return once(ir.Map(element.Type(), shape, func(at []ir.Expr) ir.Expr { return element.At(at...) }).WithOp(ir.MapOp{Stored: true}))
}

func rowTotals(bytes ir.Value) ir.Value {
	return once(ir.Reduce(ir.ReduceOp{Combine: ir.Add}, tensor.Int32, bytes.Shape.With(2, 1), bytes.Shape[2:], func(at, term []ir.Expr) ir.Expr {
		return bytes.At(at[0], at[1], term[0]).Cast(tensor.Int32)
	}))
}

// once makes a weight of a value that only depends on constants.
func once(v ir.Value) ir.Value {
	if v.IsFixed() {
		return weight(v)
	}
	return v
}
