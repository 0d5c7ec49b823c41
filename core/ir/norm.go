package ir

// NormOp scales each row of its operand to a mean square of 1. Gains and biases join its epilogue by fusion.
type NormOp struct {
	Epsilon float32
	// Center subtracts the row's mean first: layer normalisation, not RMS.
	Center bool
}

// SoftmaxOp is the softmax of each row of its operand. It has an epilogue.
type SoftmaxOp struct{}

// Name implements Primitive.
func (NormOp) Name() string { return "Norm" }

// Name implements Primitive.
func (SoftmaxOp) Name() string { return "Softmax" }

// Norm normalises along the last axis.
func (v Value) Norm(op NormOp) Value { return v.byRows(op) }

// Softmax works along the last axis.
func (v Value) Softmax() Value { return v.byRows(SoftmaxOp{}) }

func (v Value) byRows(op Primitive) Value {
	if !v.Type.IsFloat() || v.Rank() == 0 {
		invalid("%s needs rows of floats, not %v %v", op.Name(), v.Type, v.Shape)
	}
	return New(Node{Type: v.Type, Shape: v.Shape, Op: op, Operands: []Value{v}, Epilogue: Result(v.Type, 0)})
}

// Decompose implements Composite.
func (op NormOp) Decompose(v Value) Value {
	x, last := v.Operands[0], v.Rank()-1
	if op.Center {
		x = x.Sub(x.Mean(last))
	}
	return v.finishFrom(x.Div(x.Mul(x).Mean(last).Add(op.Epsilon).Apply(Sqrt)))
}

// Decompose implements Composite.
func (SoftmaxOp) Decompose(v Value) Value {
	x, last := v.Operands[0], v.Rank()-1
	weights := x.Sub(x.Reduce(Max, last)).Apply(Exp)
	return v.finishFrom(weights.Div(weights.Reduce(Add, last)))
}
