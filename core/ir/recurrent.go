package ir

import (
	"github.com/ort-cl/ort_cl/core/sym"
)

// A Recurrent primitive takes its rows in runs, each of them consecutive tokens of one sequence, and carries a state
// from one to the next. A run reads its state from a slot of the past, and leaves it in one. Each use is two values with
// the same operands: the rows' results, and the slots afterwards, which one kernel can write together.
type Recurrent interface {
	Composite
	Carrying() Carry
	// With returns the primitive with another Carry.
	With(c Carry) Primitive
}

// Carry is what the Recurrent primitives have in common.
type Carry struct {
	// Final makes the value the slots, and InPlace says that those are the past's own memory.
	Final, InPlace bool
	// Transposed says that the last two axes of a state are stored in the other order.
	Transposed bool
	// Decodes says that the runs are single tokens, or a few drafted ones, however many rows there are.
	Decodes bool
}

// Carrying implements Recurrent.
func (c Carry) Carrying() Carry { return c }

// The first operands of a Recurrent.
const (
	RecurrentPast  = iota // [slots, ...]
	RecurrentRuns         // int32 [runs, RunFields]
	RecurrentRunOf        // int32 [rows]
	RecurrentFinal        // of the results, the value that is the slots
	recurrentOwn
)

// What a Recurrent is told of a run. No run writes a slot that another reads.
const (
	RunFirst = iota // its first row
	RunCount
	RunFrom // a slot, or -1 for zeros
	RunTo
	RunKept // if not 0, the state after so many rows is also left in the slot RunKeptIn
	RunKeptIn
	RunFields
)

// IsInPlace reports a value that is written into the memory of its first operand.
func (v Value) IsInPlace() bool {
	op, recurs := v.Op.(Recurrent)
	return v.Op == CacheAppendOp{InPlace: true} || recurs && op.Carrying().Final && op.Carrying().InPlace
}

// IsFinal reports the slots of a Recurrent.
func (v Value) IsFinal() bool {
	op, recurs := v.Op.(Recurrent)
	return recurs && op.Carrying().Final
}

// recur returns results like a given value, and the slots, for as many sequences of one length as past has slots.
func recur(op Recurrent, past, like Value, own ...Value) (results, final Value) {
	sequences, rows := past.Dim(0), like.Dim(0)
	length := rows.Div(sequences.Max(1))
	runs := Map(Coordinate, sym.ShapeOf(sequences, RunFields), func(at []Expr) Expr {
		field, run := at[1], at[0]
		return Select(field.Equal(RunFirst), run.Mul(length), Select(field.Equal(RunCount), length, Select(field.Less(RunKept), run, 0)))
	})
	runOf := Map(Coordinate, sym.Shape{rows}, func(at []Expr) Expr { return at[0].Div(length.Max(1)) })
	carry := op.Carrying()
	carry.Final = true
	final = New(Node{Type: past.Type, Shape: past.Shape, Op: op.With(carry), Operands: append([]Value{past, runs, runOf, {}}, own...)})
	return final.With(func(n *Node) {
		n.Type, n.Shape, n.Op, n.Operands[RecurrentFinal], n.Epilogue = like.Type, like.Shape, op, final, Result(like.Type, 0)
	}), final
}

// StateAt returns an element of a slot of the past or of the final slots. shape is a state's.
func (c Carry) StateAt(slots Value, shape sym.Shape, slot Expr, at ...Expr) (Value, []Expr) {
	if c.Transposed {
		last := len(at) - 1
		shape, at = shape.With(last, shape[last-1]).With(last-1, shape[last]), With(With(at, last, at[last-1]), last-1, at[last])
	}
	return slots.Reshape(slots.Dim(0), shape), append([]Expr{slot}, at...)
}

// unroll is the Decompose of a Recurrent, which fixes the number of rows. step takes a state of the given shape.
func (c Carry) unroll(v Value, shape sym.Shape, step func(row int, state Value) (next, result Value)) Value {
	t, runs, runOf := v.Type.Compute(), v.Operands[RecurrentRuns], v.Operands[RecurrentRunOf]
	stored, at := c.StateAt(v.Operands[RecurrentPast].Cast(t), shape, Axis(0), Axes(sym.ShapeOf(2, shape))[1:]...)
	past := Map(t, sym.ShapeOf(stored.Dim(0), shape), func(own []Expr) Expr { return stored.At(at...).At(own...) })
	slots, state, results := past, Full(t, shape, 0), []Value{}
	for row := range runOf.Dim(0).Fix() {
		field := func(i int) Expr { return runs.At(runOf.At(Coord(row)), Coord(i)) }
		done, before := Coord(row+1).Sub(field(RunFirst)), state
		next, result := step(row, Map(t, shape, func(at []Expr) Expr {
			first := Select(field(RunFrom).Less(0), 0, past.At(append([]Expr{field(RunFrom)}, at...)...))
			return Select(done.Equal(1), first, before.At(at...))
		}))
		old := slots
		slots = Map(t, old.Shape, func(at []Expr) Expr {
			leaves := func(after, slot int) Expr { return done.Equal(field(after)).And(at[0].Equal(field(slot))) }
			return Select(leaves(RunCount, RunTo).Or(leaves(RunKept, RunKeptIn)), next.At(at[1:]...), old.At(at...))
		})
		state, results = next, append(results, result.Unsqueeze(0))
	}
	switch {
	case !c.Final && len(results) == 0:
		return Full(v.Type, v.Shape, 0)
	case !c.Final:
		return v.finishFrom(Concat(0, results...))
	case c.Transposed:
		slots = slots.Swap(len(shape)-1, len(shape))
	}
	return slots.Cast(v.Type).Reshape(v.Shape)
}

// CausalConvOp convolves each channel along its run. Its state is the rows before, [History, channels].
type CausalConvOp struct {
	Carry
	Dilation int
}

// The further operands of a CausalConv, whose results are like its input.
const (
	CausalConvX       = recurrentOwn + iota // [rows, channels]
	CausalConvWeights                       // [channels, taps], with the last for a row itself
)

// CausalConv returns the results and the final slots, for as many sequences as the past has slots.
func CausalConv(op CausalConvOp, past, x, weights Value) (results, final Value) {
	return recur(op, past, x, x, weights)
}

// Name implements Primitive.
func (CausalConvOp) Name() string { return "CausalConv" }

// With implements Recurrent.
func (op CausalConvOp) With(c Carry) Primitive { return CausalConvOp{c, op.Dilation} }

// State returns the shape of a state of the CausalConv v.
func (op CausalConvOp) State(v Value) sym.Shape {
	weights := v.Operands[CausalConvWeights]
	return sym.Shape{weights.Dim(1).Sub(1).Mul(op.Dilation), weights.Dim(0)}
}

// Decompose implements Composite.
func (op CausalConvOp) Decompose(v Value) Value {
	x, weights, shape := v.Operands[CausalConvX].Widen(), v.Operands[CausalConvWeights], op.State(v)
	return op.unroll(v, shape, func(row int, state Value) (next, result Value) {
		window := Concat(0, state, x.Slice(0, row, 1))
		return window.Slice(0, 1, shape[0]), Reduce(ReduceOp{Combine: Add}, x.Type, shape[1:], weights.Shape[1:], func(at, tap []Expr) Expr {
			return window.At(tap[0].Mul(op.Dilation), at[0]).Mul(weights.At(at[0], tap[0]))
		})
	})
}

// LinearAttentionOp keeps a matrix S for each head, [heads, key size, value size]. For each row, with u = v, or under
// the delta rule u = beta * (v - k S):
//
//	S *= exp(decay);  S += outer(k, u);  result = Scale * q S
type LinearAttentionOp struct {
	Carry
	Scale float32
	// Epsilon, when not 0, has q and k divided by the root of that plus their sum of squares.
	Epsilon float32
}

// The further operands of a LinearAttention, whose results are like its values.
const (
	LinearQ     = recurrentOwn + iota // [rows, a divisor of heads, key size]; adjacent heads share one
	LinearK                           // likewise
	LinearV                           // [rows, heads, value size]
	LinearDecay                       // optional [rows, heads, 1 or key size]
	LinearBeta                        // [rows, heads], or absent without the delta rule
)

// LinearAttention returns the results and the final slots, for as many sequences as the past has slots.
func LinearAttention(op LinearAttentionOp, past, q, k, v, decay, beta Value) (results, final Value) {
	return recur(op, past, v, q, k, v, decay, beta)
}

// Name implements Primitive.
func (LinearAttentionOp) Name() string { return "LinearAttention" }

// With implements Recurrent.
func (op LinearAttentionOp) With(c Carry) Primitive {
	return LinearAttentionOp{c, op.Scale, op.Epsilon}
}

// State returns the shape of a state of the LinearAttention v.
func (LinearAttentionOp) State(v Value) sym.Shape {
	values := v.Operands[LinearV]
	return sym.Shape{values.Dim(1), v.Operands[LinearK].Dim(2), values.Dim(2)}
}

// Decompose implements Composite.
func (op LinearAttentionOp) Decompose(v Value) Value {
	shape := op.State(v)
	return op.unroll(v, shape, func(row int, s Value) (next, result Value) {
		own := func(operand int) Value { return v.Operands[operand].Widen().Pick(0, row) }
		column := func(operand int) Value {
			x := own(operand)
			if op.Epsilon != 0 {
				x = x.Div(x.Mul(x).Reduce(Add, 1).Add(op.Epsilon).Apply(Sqrt))
			}
			return Map(x.Type, shape.With(2, 1), func(at []Expr) Expr { return x.At(at[0].Div(shape[0].Div(x.Dim(0))), at[1]) })
		}
		update := own(LinearV).Unsqueeze(1)
		if v.Operands[LinearDecay].Exists() {
			s = s.Mul(own(LinearDecay).Apply(Exp).Unsqueeze(2))
		}
		if v.Operands[LinearBeta].Exists() {
			update = update.Sub(s.Mul(column(LinearK)).Reduce(Add, 1)).Mul(own(LinearBeta).Reshape(shape[0], 1, 1))
		}
		s = s.Add(column(LinearK).Mul(update))
		return s, s.Mul(column(LinearQ)).Reduce(Add, 1).Mul(op.Scale).Reshape(shape[0], shape[2])
	})
}
