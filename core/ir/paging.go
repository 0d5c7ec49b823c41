package ir

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/sym"
)

// A Paging describes a step whose rows are tokens of any sequences. Their KV cache is a pool [pages, heads, page length,
// size]. To an Attention or a CacheAppend each row is a batch of one token. A dense cache needs no Paging: it is a pool
// in which sequence i is page i.
type Paging struct {
	// Positions is int32 [rows]: each token's place in its sequence.
	Positions Value
	// Pages is a vector of int32, in which each row's page table starts at its FirstPage.
	Pages, FirstPage Value
	// Earlier is int32 [rows]: how many of the rows just before each are the tokens before it in its sequence.
	Earlier Value
	// Tiles, if present, is int32 [tiles, 2]: the first and the count of at most TileRows consecutive tokens of one
	// sequence. They cover the rows after the first Singles. Without them, Earlier is below LongestRun.
	Tiles   Value
	Singles sym.Dim
	// Longest is above every position.
	Longest sym.Dim
}

const (
	// TileRows is how many of a prompt's tokens a kernel takes at once.
	TileRows = 64
	// LongestRun is how many tokens of one sequence a decoding kernel can append and attend to at once.
	LongestRun = 16
)

// PagingOf returns the Paging of an Attention or a CacheAppend, if it has one. A CacheAppend's only locates rows.
func PagingOf(v Value) (Paging, bool) {
	op, attends := v.Op.(AttentionOp)
	switch o := v.Operands; {
	case attends && len(o) > attentionPaging:
		tables := o[attentionPaging:]
		return Paging{o[AttentionStart], tables[0], tables[1], tables[2], tables[3], op.Singles, op.Longest}, true
	case !attends && len(o) > cachePaging:
		return Paging{Positions: o[CacheStart], Pages: o[cachePaging], FirstPage: o[cachePaging+1]}, true
	}
	return Paging{}, false
}

// Append writes rows [rows, heads, 1, size] into their pages.
func (p Paging) Append(pool, rows Value) Value {
	operands := []Value{pool, rows, p.Positions, p.Pages, p.FirstPage}
	return New(Node{Type: pool.Type, Shape: pool.Shape, Op: CacheAppendOp{InPlace: true}, Operands: operands})
}

// Attend is causal attention from q [rows, heads, 1, size] to pools that already hold the step's rows.
func (p Paging) Attend(op AttentionOp, q, keys, values Value) Value {
	op.Singles, op.Longest = p.Singles, p.Longest
	return New(Node{
		Type: q.Type, Shape: sym.ShapeOf(q.Dim(0), 1, q.Dim(1), values.Dim(3)), Op: op,
		Operands: []Value{q, keys, values, p.Positions, {}, {}, {}, p.Pages, p.FirstPage, p.Earlier, p.Tiles},
	})
}

// Locate returns the place in a pool of [first page, head, position, element].
func (p Paging) Locate(pool Value, at []Expr) []Expr {
	at, length := slices.Clone(at), pool.Dim(2)
	at[0], at[2] = p.Pages.Load(at[0].Add(at[2].Div(length))), at[2].Rem(length)
	return at
}

// Gather returns each row's keys or values as [rows, heads, Longest, size], with zeros after its own. It is not meant to
// be stored.
func (p Paging) Gather(pool Value) Value {
	return Map(pool.Type, sym.Shape{p.Positions.Dim(0), pool.Dim(1), p.Longest, pool.Dim(3)}, func(at []Expr) Expr {
		element := pool.At(p.Locate(pool, With(at, 0, p.FirstPage.At(at[0])))...)
		return Select(at[2].AtMost(p.Positions.At(at[0])), element, 0)
	}).WithOp(MapOp{Inline: true})
}
