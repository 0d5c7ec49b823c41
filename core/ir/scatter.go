package ir

// ScatterOp combines each row of a matrix with a run of the rows of updates, in order. It has an epilogue.
type ScatterOp struct{ Combine *Func }

// The operands of a Scatter.
const (
	ScatterData    = iota // [rows, width]
	ScatterUpdates        // [updates, width]
	ScatterPlaces         // [updates]: each one's row, in ascending order
)

// Name implements Primitive.
func (ScatterOp) Name() string { return "Scatter" }

// Scatter returns the matrix v with row places[i] replaced by row i of updates, or combined with it if combine isn't
// nil. Updates of one row apply in order. A place out of range is ignored.
func (v Value) Scatter(places, updates Value, combine *Func) Value {
	if places.Dim(0).Is(0) {
		return v
	}
	order := places.Order(0, Ascending)
	places, updates = places.TakeSlices(0, order), updates.TakeSlices(0, order)
	if combine == nil {
		return v.withLastUpdates(places, updates, nil)
	}
	return New(Node{Type: v.Type, Shape: v.Shape, Op: ScatterOp{combine}, Operands: []Value{v, updates, places}, Epilogue: Result(v.Type, 0)})
}

// withLastUpdates returns v with each row replaced by, or combined with, the last update that the sorted places give it.
func (v Value) withLastUpdates(places, updates Value, combine *Func) Value {
	last := Map(Coordinate, v.Shape[:1], func(row []Expr) Expr {
		i := places.CountBelow(row[0].Add(1)).Sub(1)
		return Select(Select(i.AtLeast(0), places.At(i).Equal(row[0]), false), i, -1)
	})
	return Map(v.Type, v.Shape, func(at []Expr) Expr {
		i, old := last.At(at[0]), v.At(at...)
		update := updates.At(i, at[1])
		if combine != nil {
			update = old.Apply(combine, update)
		}
		return Select(i.AtLeast(0), update, old)
	})
}

// Decompose implements Composite.
func (op ScatterOp) Decompose(v Value) Value {
	updates, places := v.Operands[ScatterUpdates], v.Operands[ScatterPlaces]
	totals := updates.prefixInRuns(0, updates.Accumulator(op.Combine), places)
	return v.finishFrom(v.Operands[ScatterData].withLastUpdates(places, totals, op.Combine))
}
