package ir

import "github.com/ort-cl/ort_cl/core/sym"

// DepthwiseOp correlates each channel of X [N, height, width, C] with its own filter in W [rows, columns, C]. It is a
// Conv with its channels last, and has an epilogue.
type DepthwiseOp struct{ Axes [2]Sliding }

// Name implements Primitive.
func (DepthwiseOp) Name() string { return "Depthwise" }

// Depthwise convolves x with w into an output of the given height and width.
func Depthwise(axes [2]Sliding, x, w Value, output sym.Shape) Value {
	return New(Node{Type: x.Type, Shape: sym.ShapeOf(x.Dim(0), output, x.Dim(3)), Op: DepthwiseOp{axes}, Operands: []Value{x, w}, Epilogue: Result(x.Type, 0)})
}

// Padded returns an element of the Depthwise v's input, counting rows and columns from the start of the padding.
func (op DepthwiseOp) Padded(v Value, image, row, column, channel Expr) Expr {
	x := v.Operands[ConvX]
	row, column = row.Sub(op.Axes[0].Pad), column.Sub(op.Axes[1].Pad)
	return Select(row.Within(x.Dim(1)).And(column.Within(x.Dim(2))), x.At(image, row, column, channel), 0)
}

// Decompose implements Composite.
func (op DepthwiseOp) Decompose(v Value) Value {
	w := v.Operands[ConvW]
	return v.finishFrom(Reduce(ReduceOp{Combine: Add}, w.Type.Compute(), v.Shape, w.Shape[:2], func(at, tap []Expr) Expr {
		place := func(i int) Expr { return at[1+i].Mul(op.Axes[i].Stride).Add(tap[i].Mul(op.Axes[i].Dilation)) }
		return op.Padded(v, at[0], place(0), place(1), at[3]).Mul(w.At(tap[0], tap[1], at[3]))
	}))
}
