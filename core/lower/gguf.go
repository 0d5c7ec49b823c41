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

// A blockFormat says where the parts of ir.Quantised lie in the bytes that hold a run of weights.
type blockFormat struct {
	length, bytes int
	ir.Format
	// code has the low Bits of each weight, and high its extraBits.
	code, high field
	extraBits  int
	// A run has a scale and a minimum for each block, and one of each factor.
	scale, minimum, scaleFactor, minimumFactor plane
}

// A field reads number i of its kind from a run's bytes.
type field func(byteAt func(offset ir.Expr) ir.Expr, i ir.Expr) ir.Expr

// A plane is a field, and the narrowest type that holds it.
type plane struct {
	field
	tensor.DType
}

// bitsAt reads numbers that fill the low bits of span bytes, then their next bits, and then move on to the next span.
func bitsAt(offset, bits, span int) field {
	return func(byteAt func(ir.Expr) ir.Expr, i ir.Expr) ir.Expr {
		whole := byteAt(i.Div(span * 8 / bits).Mul(span).Add(i.Rem(span)).Add(offset))
		return whole.Apply(ir.ShiftRight, i.Div(span).Rem(8/bits).Mul(bits)).And(1<<bits - 1)
	}
}

func bytesAt(offset int) field { return bitsAt(offset, 8, 1) }

func halfAt(offset int) plane {
	return plane{bytesAt(offset).below(8, bytesAt(offset+1)).then(func(x ir.Expr) ir.Expr { return x.Decode(tensor.Float16) }), tensor.Float16}
}

// below puts f's bits under those of high.
func (f field) below(bits int, high field) field {
	return func(byteAt func(ir.Expr) ir.Expr, i ir.Expr) ir.Expr {
		return f(byteAt, i).Add(high(byteAt, i).Mul(1 << bits))
	}
}

func (f field) then(change func(ir.Expr) ir.Expr) field {
	return func(byteAt func(ir.Expr) ir.Expr, i ir.Expr) ir.Expr { return change(f(byteAt, i)) }
}

func (f field) less(n int) plane {
	return plane{f.then(func(x ir.Expr) ir.Expr { return x.Sub(n) }), tensor.Int8}
}

func (p plane) negated() plane { return plane{p.then(ir.Expr.Neg), p.DType} }

// signedAt reads int8 as codes with zero in the middle.
func signedAt(offset int) field {
	return bytesAt(offset).then(func(x ir.Expr) ir.Expr { return x.Apply(ir.Xor, 128) })
}

// sixBitsAt reads the 8 scales (0) or minimums (1) of Q4_K and Q5_K. The last four borrow the top bits of the first four.
func sixBitsAt(which int) plane {
	return plane{func(byteAt func(ir.Expr) ir.Expr, i ir.Expr) ir.Expr {
		first, rest := byteAt(i.Rem(4).Add(4+4*which)), byteAt(i.Rem(4).Add(12))
		return ir.Select(i.Less(4), first.And(63), rest.Apply(ir.ShiftRight, 4*which).And(15).Add(first.Div(64).Mul(16)))
	}, tensor.Uint8}
}

func levels(numbers ...float32) *tensor.Tensor {
	return tensor.Of(tensor.Float32, []int{len(numbers)}, numbers...)
}

var (
	nibbles   = ir.Format{Bits: 4, Block: 32}
	nonlinear = ir.Format{Bits: 4, Block: 32, Levels: levels(-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113)}
	float4    = ir.Format{Bits: 4, Block: 32, Levels: levels(0, 0.5, 1, 1.5, 2, 3, 4, 6, 0, -0.5, -1, -1.5, -2, -3, -4, -6)}
)

var blockFormats = map[string]blockFormat{
	"gguf:q4_0": {length: 32, bytes: 18, Format: nibbles, scale: halfAt(0), code: bitsAt(2, 4, 16)},
	"gguf:q4_1": {length: 32, bytes: 20, Format: nibbles, scale: halfAt(0), minimum: halfAt(2).negated(), code: bitsAt(4, 4, 16)},
	"gguf:q5_0": {length: 32, bytes: 22, Format: nibbles, extraBits: 1, scale: halfAt(0), code: bitsAt(6, 4, 16), high: bitsAt(2, 1, 1)},
	"gguf:q5_1": {
		length: 32, bytes: 24, Format: nibbles, extraBits: 1,
		scale: halfAt(0), minimum: halfAt(2).negated(), code: bitsAt(8, 4, 16), high: bitsAt(4, 1, 1),
	},
	"gguf:q8_0": {length: 32, bytes: 34, Format: ir.Format{Bits: 8, Block: 32}, scale: halfAt(0), code: signedAt(2)},
	"gguf:q8_1": {length: 32, bytes: 36, Format: ir.Format{Bits: 8, Block: 32}, scale: halfAt(0), code: signedAt(4)},
	"gguf:q2_k": {
		length: 256, bytes: 84, Format: ir.Format{Bits: 2, Block: 16}, code: bitsAt(16, 2, 32),
		scale: plane{bitsAt(0, 4, 16), tensor.Uint4}, minimum: plane{bytesAt(0).then(func(x ir.Expr) ir.Expr { return x.Div(16) }), tensor.Uint4},
		scaleFactor: halfAt(80), minimumFactor: halfAt(82),
	},
	"gguf:q3_k": {
		length: 256, bytes: 110, Format: ir.Format{Bits: 2, Block: 16}, extraBits: 1, code: bitsAt(32, 2, 32), high: bitsAt(0, 1, 32),
		scale: bitsAt(96, 4, 8).below(4, bitsAt(104, 2, 4)).less(32), scaleFactor: halfAt(108),
	},
	"gguf:q4_k": {
		length: 256, bytes: 144, Format: nibbles, code: bitsAt(16, 4, 32),
		scale: sixBitsAt(0), minimum: sixBitsAt(1), scaleFactor: halfAt(0), minimumFactor: halfAt(2),
	},
	"gguf:q5_k": {
		length: 256, bytes: 176, Format: nibbles, extraBits: 1, code: bitsAt(48, 4, 32), high: bitsAt(16, 1, 32),
		scale: sixBitsAt(0), minimum: sixBitsAt(1), scaleFactor: halfAt(0), minimumFactor: halfAt(2),
	},
	"gguf:q6_k": {
		length: 256, bytes: 210, Format: ir.Format{Bits: 4, Block: 16}, extraBits: 2, code: bitsAt(0, 4, 64), high: bitsAt(128, 2, 32),
		scale: signedAt(192).less(128), scaleFactor: halfAt(208),
	},
	"gguf:iq4_nl": {length: 32, bytes: 18, Format: nonlinear, scale: halfAt(0), code: bitsAt(2, 4, 16)},
	"gguf:iq4_xs": {
		length: 256, bytes: 136, Format: nonlinear, code: bitsAt(8, 4, 16),
		scale: bitsAt(4, 4, 1).below(4, bitsAt(2, 2, 1)).less(32), scaleFactor: halfAt(0),
	},
	"gguf:mxfp4": {
		length: 32, bytes: 17, Format: float4, code: bitsAt(1, 4, 16),
		scale: plane{bytesAt(0).then(func(x ir.Expr) ir.Expr { return x.Decode(tensor.Float8E8M0) }), tensor.Float8E8M0},
	},
}

// PackedBlock returns the weights and the bytes in a block of one of DequantizePacked's formats, or zeros.
func PackedBlock(format string) (length, bytes int) {
	return blockFormats[format].length, blockFormats[format].bytes
}

func dequantizePacked(n *Node) ir.Value {
	format, shape, t := blockFormats[n.Text("format")], checkShape(sym.ShapeOf(n.Ints("shape"))), n.Type("output_dtype", tensor.Float32)
	if len(shape) == 0 || !shape[len(shape)-1].Mod(format.length).Is(0) || n.Input(0).Type != tensor.Uint8 || !t.IsFloat() {
		invalid("can't unpack %v into %v %v, in blocks of %d", n.Input(0).Type, t, shape, format.length)
	}
	rows, columns := shape[:len(shape)-1].Count(), shape[len(shape)-1]
	runs := columns.Div(format.length)
	bytes := n.Shaped(0, rows.Mul(runs).Mul(format.bytes)).Reshape(rows, runs, format.bytes)
	if shape.Count().Is(0) {
		return ir.Full(t, shape, 0)
	}
	return format.repack(bytes).Dequantise(t, columns).Reshape(shape)
}

// repack takes bytes [rows, runs, f.bytes].
func (f blockFormat) repack(bytes ir.Value) ir.Quantised {
	// read returns a field's numbers along a row, where each run has count.
	read := func(from field, count int) func(row, i ir.Expr) ir.Expr {
		return func(row, i ir.Expr) ir.Expr {
			return from(func(offset ir.Expr) ir.Expr { return bytes.At(row, i.Div(count), offset).Cast(ir.Coordinate) }, i.Rem(count))
		}
	}
	shape := func(count int) sym.Shape { return sym.Shape{bytes.Dim(0), bytes.Dim(1).Mul(count)} }
	gather := func(p plane, count int) ir.Value {
		if p.field == nil {
			return ir.Value{}
		}
		return ir.Map(p.DType, shape(count), func(at []ir.Expr) ir.Expr { return read(p.field, count)(at[0], at[1]).Cast(p.Compute()) })
	}
	q := ir.Quantised{
		Format: f.Format, Codes: ir.Pack(shape(f.length), f.Bits, read(f.code, f.length)),
		Scales: gather(f.scale, f.length/f.Block), Minimums: gather(f.minimum, f.length/f.Block),
		ScaleFactors: gather(f.scaleFactor, 1), MinimumFactors: gather(f.minimumFactor, 1),
	}
	if f.extraBits > 0 {
		q.HighBits = ir.Pack(shape(f.length), f.extraBits, read(f.high, f.length))
	}
	return q
}
