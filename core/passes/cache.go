package passes

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

// A Cache is memory with spare capacity, whose first Past rows a graph has been given as one of its pasts.
type Cache struct {
	Storage ir.Value
	Past    sym.Dim
	// Present is the number of the output that extends the past, and Capacity is what that is to have.
	Present  int
	Capacity sym.Dim
}

// AppendToCaches replaces each present by a CacheAppend to its storage, before any other pass. Where the present is the
// past joined to new rows, the graph reads that CacheAppend instead of a copy of the past.
func AppendToCaches(outputs []ir.Value, caches []Cache) []ir.Value {
	joins, appended := map[ir.Value]Cache{}, map[int]ir.Value{}
	for _, c := range caches {
		if join := c.joinIn(outputs[c.Present]); join.Exists() && !joins[join].Storage.Exists() {
			joins[join] = c
		}
	}
	outputs = ir.Rewrite(outputs, func(old, v ir.Value) ir.Value {
		c, found := joins[old]
		if !found {
			return v
		}
		appended[c.Present] = c.with(c.rowsIn(v))
		return appended[c.Present].Slice(2, 0, v.Dim(2)).Cast(v.Type)
	})
	for _, c := range caches {
		if !appended[c.Present].Exists() {
			present := outputs[c.Present]
			passOver(present, "read from the cache", "it isn't its past followed by new rows")
			appended[c.Present] = c.with(present.Slice(2, c.Past, present.Dim(2).Sub(c.Past)))
		}
		outputs[c.Present] = appended[c.Present]
	}
	return outputs
}

// IsExtendedBy reports whether present is the past joined to new rows.
func (c Cache) IsExtendedBy(present ir.Value) bool { return c.joinIn(present).Exists() }

func (c Cache) joinIn(present ir.Value) ir.Value {
	if present.Rank() != 4 || !present.Shape.With(2, 0).Equal(c.Storage.Shape.With(2, 0)) {
		return ir.Value{}
	}
	if join := unchanged(elementOf(present), present.Shape); join.Exists() && c.rowsIn(join).Exists() {
		return join
	}
	return ir.Value{}
}

func (c Cache) with(rows ir.Value) ir.Value {
	return ir.CacheAppend(c.Storage, rows.Cast(c.Storage.Type), ir.Full(ir.Coordinate, rows.Shape[:1], c.Past), c.Capacity)
}

// unchanged returns the value that e loads, apart from casts, if it has this shape and keeps its order.
func unchanged(e ir.Expr, shape sym.Shape) ir.Value {
	for e = moved(e); e.Kind() == ir.KindLoad && slices.Equal(e.Source().Shape, shape) && e == elementOf(e.Source()); {
		if e.Source().Body.Kind() != ir.KindCast {
			return e.Source()
		}
		e = moved(e.Source().Body.Args()[0])
	}
	return ir.Value{}
}

// rowsIn returns the rows that join puts after the past, if that is all that it does.
func (c Cache) rowsIn(join ir.Value) ir.Value {
	at := ir.Axes(join.Shape)
	isPast := func(e ir.Expr) bool { return opened(e) == c.Storage.At(at...) }
	if join.Op == (ir.CacheAppendOp{}) {
		if past := join.Operands[ir.CachePast]; isPast(past.At(at...)) && elementOf(join.Operands[ir.CacheStart]) == ir.Coord(c.Past) {
			return join.Operands[ir.CacheRows]
		}
	}
	if !join.IsMap() || join.Body.Kind() != ir.KindSelect {
		return ir.Value{}
	}
	args := join.Body.Args()
	rows := args[2].Source()
	if args[0] != at[2].Less(c.Past) || !isPast(args[1]) || !rows.Exists() ||
		!rows.Shape.Equal(join.Shape.With(2, join.Dim(2).Sub(c.Past))) || args[2] != rows.At(ir.With(at, 2, at[2].Sub(c.Past))...) {
		return ir.Value{}
	}
	return rows
}

// attendToCaches gives a causal attention whole caches in place of their first rows. It never looks beyond those, and
// can then append to them itself.
func attendToCaches(v ir.Value) ir.Value {
	cacheOf := func(rows ir.Value) ir.Value {
		e := moved(elementOf(rows))
		if e.Kind() != ir.KindLoad {
			return ir.Value{}
		}
		cache := e.Source()
		if _, ok := cache.Op.(ir.CacheAppendOp); !ok || !cache.Shape.With(2, 0).Equal(rows.Shape.With(2, 0)) || e != elementOf(cache) {
			return ir.Value{}
		}
		return cache
	}
	k, values := cacheOf(v.Operands[ir.AttentionK]), cacheOf(v.Operands[ir.AttentionV])
	if !v.Operands[ir.AttentionStart].Exists() || !k.Exists() || !values.Exists() || !k.Dim(2).Equal(values.Dim(2)) {
		return v
	}
	return v.With(func(n *ir.Node) {
		n.Operands[ir.AttentionK], n.Operands[ir.AttentionV] = k, values
		for _, i := range []int{ir.AttentionBias, ir.AttentionKeep} {
			if term := n.Operands[i]; term.Exists() && term.Dim(keyAxis) != k.Dim(2) {
				n.Operands[i] = ir.Map(term.Type, term.Shape.With(keyAxis, k.Dim(2)), func(at []ir.Expr) ir.Expr {
					return term.At(ir.With(at, keyAxis, at[keyAxis].Min(term.Dim(keyAxis).Sub(1)))...)
				})
			}
		}
	})
}
