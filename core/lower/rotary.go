package lower

import (
	"cmp"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

var rotaryOps = operators{
	"RotaryEmbedding": one(rotaryEmbedding, "interleaved num_heads rotary_embedding_dim").takes(4),

	"com.microsoft.MRotaryEmbedding": one(contribRotaryEmbedding, contribRotaryAttributes, "mrope_layout=0|1 mrope_section").takes(4),
	"com.microsoft.RotaryEmbedding":  one(contribRotaryEmbedding, contribRotaryAttributes).takes(4),
}

const contribRotaryAttributes = "interleaved is_packed_batching=0 num_heads rotary_embedding_dim scale=1"

func rotaryEmbedding(n *Node) ir.Value {
	x := n.byHeads(0, "num_heads")
	batch, length, width := x.Dim(0), x.Dim(2), cmp.Or(n.Int("rotary_embedding_dim", 0), x.Dim(3).Fix())
	if !n.RankedFrom(1, 2).Dim(-1).AtLeast(width / 2) {
		invalid("the cosine table %v is too narrow to rotate %d elements", n.Input(1).Shape, width)
	}
	var angles rotation
	if n.Has(3) {
		ids := n.Input(3).Expand(sym.Shape{batch, length})
		angles = n.rotaryTable(1, func(row, token ir.Expr) ir.Expr { return ids.At(row, token) })
	} else {
		shape := sym.Shape{batch, length, n.Input(1).Dim(-1)}
		cosines, sines := n.Input(1).Expand(shape), n.Input(2).Expand(shape)
		angles = func(row, token, pair ir.Expr) (ir.Expr, ir.Expr) {
			return cosines.At(row, token, pair), sines.At(row, token, pair)
		}
	}
	return n.likeInput(rotate(x, width, n.Flag("interleaved", false), angles))
}

func contribRotaryEmbedding(n *Node) ir.Value {
	x, width := n.Input(0), n.Int("rotary_embedding_dim", 0)
	if width == 0 {
		width = 2 * n.Ranked(2, 2).Dim(1).Fix()
	}
	byHeads := x
	if x.Rank() != 4 {
		heads := n.Int("num_heads", 0)
		if heads == 0 {
			heads = n.Ranked(0, 3).Dim(2).Div(width).Fix()
		}
		byHeads = splitHeads(x, heads)
	}
	var angles rotation
	tokens := sym.Shape{byHeads.Dim(0), byHeads.Dim(2)}
	if n.HasAttribute("mrope_section") {
		angles = n.anglesBySection(n.Shaped(1, 3, tokens), width/2)
	} else {
		angles = n.rotaryTable(2, tokenPositions(n.Input(1), tokens[0], tokens[1]))
	}
	if !n.Input(2).Dim(1).AtLeast(width / 2) {
		invalid("the cosine table %v is too narrow to rotate %d elements", n.Input(2).Shape, width)
	}
	return n.likeInput(rotate(byHeads, width, n.Flag("interleaved", false), angles))
}

// anglesBySection turns each pair by one of a token's three positions: in time, height and width.
func (n *Node) anglesBySection(ids ir.Value, pairs int) rotation {
	sections := checkLength("mrope_section", n.Ints("mrope_section"), 3)
	if min(sections[0], sections[1], sections[2]) < 0 || sections[0]+sections[1]+sections[2] != pairs {
		invalid("mrope_section is %v, want sizes that add up to %d", sections, pairs)
	}
	return func(row, token, pair ir.Expr) (ir.Expr, ir.Expr) {
		isHeight, isWidth := pair.AtLeast(sections[0]), pair.AtLeast(sections[0]+sections[1])
		if n.Int("mrope_layout", 0) == 1 {
			isHeight, isWidth = pair.Rem(3).Equal(1).And(pair.Less(3*sections[1])), pair.Rem(3).Equal(2).And(pair.Less(3*sections[2]))
		}
		along := func(axis int) ir.Expr { return ids.At(ir.Coord(axis), row, token) }
		return n.rotaryTable(2, func(_, _ ir.Expr) ir.Expr {
			return ir.Select(isWidth, along(2), ir.Select(isHeight, along(1), along(0)))
		})(row, token, pair)
	}
}

// tokenPositions reads ids, which has a position for each token, or just the first token's.
func tokenPositions(ids ir.Value, batch, length sym.Dim) func(row, token ir.Expr) ir.Expr {
	if ids.Shape.Count().Equal(1) {
		return func(_, token ir.Expr) ir.Expr { return ids.Reshape().At().Add(token.Cast(ids.Type)) }
	}
	ids = ids.Expand(sym.Shape{batch, length})
	return func(row, token ir.Expr) ir.Expr { return ids.At(row, token) }
}

// rotation gives the angle that turns one pair of a token's elements.
type rotation func(row, token, pair ir.Expr) (cos, sin ir.Expr)

// rotaryTable looks angles up by position in inputs i and i+1.
func (n *Node) rotaryTable(i int, position func(row, token ir.Expr) ir.Expr) rotation {
	cosines, sines := n.Ranked(i, 2), n.Input(i+1)
	if !sines.Shape.Equal(cosines.Shape) {
		invalid("the cosine table is %v but the sine table is %v", cosines.Shape, sines.Shape)
	}
	return func(row, token, pair ir.Expr) (ir.Expr, ir.Expr) {
		at := position(row, token)
		at = n.Checked(at, at.Within(cosines.Dim(0)), "a position is beyond the model's context length")
		return cosines.At(at.Cast(ir.Coordinate), pair), sines.At(at.Cast(ir.Coordinate), pair)
	}
}

// rotate applies a rotary embedding to the first width elements of each head of [batch, heads, length, size].
// It is a plain Map, so that attention can compute it as it loads.
func rotate(x ir.Value, width int, interleaved bool, angles rotation) ir.Value {
	if width <= 0 || width%2 != 0 || !x.Dim(3).AtLeast(width) {
		invalid("can't rotate %d elements of heads of %d", width, x.Dim(3).Example())
	}
	return ir.Map(x.Type, x.Shape, func(at []ir.Expr) ir.Expr {
		d := at[3]
		pair, leads, distance := d.Rem(width/2), d.Less(width/2), width/2
		if interleaved {
			pair, leads, distance = d.Div(2), d.Rem(2).Equal(0), 1
		}
		cos, sin := angles(at[0], at[2], pair)
		partner := x.At(ir.With(at, 3, ir.Select(leads, d.Add(distance), d.Sub(distance)))...)
		turned := x.At(at...).Mul(cos).Add(partner.Mul(sin).Mul(ir.Select(leads, ir.Literal(x.Type, -1), 1)))
		return ir.Select(ir.Literal(ir.Truth, x.Dim(3).Equal(width)).Apply(ir.Or, d.Less(width)), turned, x.At(at...))
	})
}
