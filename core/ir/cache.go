package ir

import "github.com/ort-cl/ort_cl/core/sym"

// CacheAppendOp writes new rows into a KV cache [batch, heads, capacity, size], or into a pool of pages. Rows before
// them are the past's.
type CacheAppendOp struct {
	// InPlace says that the result is the past's own memory. Later rows then keep what they held, and otherwise are 0.
	InPlace bool
}

// The operands of a CacheAppend.
const (
	CachePast   = iota // [batch, heads, any length, size], or a pool of pages
	CacheRows          // [batch, heads, rows, size]
	CacheStart         // int32 [batch], at most capacity-rows
	cachePaging        // the tables of a Paging, if there is one
)

// Name implements Primitive.
func (CacheAppendOp) Name() string { return "CacheAppend" }

// CacheAppend returns a cache of the given capacity that holds past, and rows from position start on.
func CacheAppend(past, rows, start Value, capacity sym.Dim) Value {
	if past.Type != rows.Type || past.Rank() != 4 || !past.Shape.With(2, 0).Equal(rows.Shape.With(2, 0)) {
		invalid("can't append %v %v to a cache of %v %v", rows.Type, rows.Shape, past.Type, past.Shape)
	}
	shape := rows.Shape.With(2, capacity)
	return New(Node{Type: rows.Type, Shape: shape, Op: CacheAppendOp{}, Operands: []Value{past, rows, start}})
}

// Destination returns where a CacheAppend puts an element of its new rows.
func Destination(cache Value, at []Expr) []Expr {
	at = With(at, 2, cache.Operands[CacheStart].Load(at[0]).Add(at[2]))
	if paging, paged := PagingOf(cache); paged {
		return paging.Locate(cache, With(at, 0, paging.FirstPage.Load(at[0])))
	}
	return at
}

// Decompose implements Composite.
func (CacheAppendOp) Decompose(v Value) Value {
	past, rows, start := v.Operands[CachePast], v.Operands[CacheRows], v.Operands[CacheStart]
	if _, paged := PagingOf(v); paged {
		return scatterRows(v)
	}
	return Map(v.Type, v.Shape, func(at []Expr) Expr {
		row := at[2].Sub(start.At(at[0]))
		old := Select(row.Less(0).And(at[2].Less(past.Dim(2))), past.At(at...), 0)
		return Select(row.Within(rows.Dim(2)), rows.At(With(at, 2, row)...), old)
	})
}

// scatterRows has each place in a pool look for the row that is written to it.
func scatterRows(v Value) Value {
	pool, rows := v.Operands[CachePast], v.Operands[CacheRows]
	writers := Reduce(ReduceOp{Combine: Max}, Coordinate, sym.Shape{pool.Dim(0), pool.Dim(2)}, rows.Shape[:1], func(at, row []Expr) Expr {
		to := Destination(v, []Expr{row[0], Coord(0), Coord(0), Coord(0)})
		return Select(to[0].Equal(at[0]).And(to[2].Equal(at[1])), row[0], -1)
	})
	return Map(v.Type, v.Shape, func(at []Expr) Expr {
		row := writers.At(at[0], at[2])
		return Select(row.Less(0), pool.At(at...), rows.At(row, at[1], Coord(0), at[3]))
	})
}
