package lower

import (
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var sampleOps = operators{
	"AffineGrid": one(affineGrid, "align_corners").takes(2),
	"GridSample": one(gridSample, "align_corners mode=nearest|linear|bilinear|cubic|bicubic padding_mode=zeros|border|reflection").takes(2),
}

// A filter weighs the pixels within a radius of a place, by their distance.
type filter struct {
	radius int
	weight func(distance ir.Expr) ir.Expr
}

// filterFor returns the linear filter, or Keys's cubic one with the coefficient a.
func filterFor(mode string, a float32) filter {
	if !strings.HasSuffix(mode, "cubic") {
		return filter{1, func(d ir.Expr) ir.Expr { return d.Like(1).Sub(d).Max(0) }}
	}
	return filter{2, func(d ir.Expr) ir.Expr {
		near := d.Mul(a + 2).Sub(a + 3).Mul(d).Mul(d).Add(1)
		far := d.Sub(1).Mul(d.Sub(2)).Mul(d.Sub(2)).Mul(a)
		return ir.Select(d.AtMost(1), near, ir.Select(d.Less(2), far, 0))
	}}
}

// toCoordinate converts a whole number. One far outside any tensor stays far outside, with room for a kernel.
func toCoordinate(x ir.Expr) ir.Expr {
	const far = 1 << 30
	return ir.Select(x.IsNaN(), -far, x.Clamp(-far, far)).Cast(ir.Coordinate)
}

// atOrZero loads an element whose trailing coordinates may be outside x.
func atOrZero(x ir.Value, leading, trailing []ir.Expr) ir.Expr {
	inside := ir.Literal(ir.Truth, true)
	for i, coordinate := range trailing {
		inside = inside.And(coordinate.Within(x.Dim(len(leading) + i)))
	}
	return ir.Select(inside, x.At(slices.Concat(leading, trailing)...), 0)
}

// corners returns the terms that interpolate x linearly at a position along its trailing axes.
func corners(x ir.Value, leading, position []ir.Expr) []ir.Expr {
	return each(ir.Range(0, 1<<len(position)), func(corner int) ir.Expr {
		weight, pixel := ir.Literal(x.Type, 1), make([]ir.Expr, len(position))
		for i, p := range position {
			upper, below := corner>>i&1, p.Apply(ir.Floor)
			pixel[i], weight = toCoordinate(below).Add(upper), p.Sub(below).Sub(1-upper).Abs().Mul(weight)
		}
		return atOrZero(x, leading, pixel).Mul(weight)
	})
}

func gridSample(n *Node) ir.Value {
	x := n.RankedFrom(0, 3)
	rank, output := x.Rank()-2, n.Ranked(1, x.Rank()).Shape[1:x.Rank()-1]
	grid, mode := n.Shaped(1, x.Dim(0), output, rank), n.Text("mode", "linear")
	aligned, f := n.Flag("align_corners", false), filterFor(mode, -0.75)
	border := map[string]border{"border": borders["edge"], "reflection": borders["symmetric"]}[n.Text("padding_mode", "zeros")]
	if aligned && n.Text("padding_mode", "") == "reflection" {
		border = borders["reflect"]
	}
	taps, t := 2*f.radius, x.Type
	if mode == "nearest" {
		taps = 1
	} else if !t.IsFloat() {
		t = tensor.Float32
	}
	source, over := x.Cast(t), sym.ShapeOf(slices.Repeat([]int{taps}, rank))
	return ir.Reduce(summing, t, sym.ShapeOf(x.Shape[:2], output), over, func(at, tap []ir.Expr) ir.Expr {
		weight, pixel := ir.Literal(t, 1), make([]ir.Expr, rank)
		for i, size := range x.Shape[2:] {
			fraction := grid.At(slices.Concat(at[:1], at[2:], []ir.Expr{ir.Coord(rank - 1 - i)})...).Add(1)
			place := fraction.Mul(size).Sub(1).Div(2)
			if aligned {
				place = fraction.Div(2).Mul(size.Sub(1))
			}
			pixel[i] = toCoordinate(place.Apply(ir.Round))
			if taps > 1 {
				below, step := place.Apply(ir.Floor), tap[i].Sub(f.radius-1)
				distance := place.Sub(below).Sub(place.Like(step)).Abs()
				pixel[i], weight = toCoordinate(below).Add(step), weight.Like(f.weight(distance)).Mul(weight)
			}
			if border != nil {
				pixel[i] = border(pixel[i], ir.Coord(size))
			}
		}
		return atOrZero(source, at[:2], pixel).Mul(weight)
	}).Cast(x.Type)
}

func affineGrid(n *Node) ir.Value {
	size := checkShape(n.Dims(1))
	rank := len(size) - 2
	if rank < 1 {
		invalid("size is %v, want a batch, channels and spatial sizes", size)
	}
	theta := n.Shaped(0, size[0], rank, rank+1)
	return ir.Map(theta.Type, sym.ShapeOf(size[0], size[2:], rank), func(at []ir.Expr) ir.Expr {
		entry := func(column int) ir.Expr { return theta.At(at[0], at[rank+1], ir.Coord(column)) }
		total := entry(rank)
		for i, length := range size[2:] {
			steps := length
			if n.Flag("align_corners", false) {
				steps = length.Sub(1)
			}
			place := total.Like(at[1+i].Mul(2).Sub(length.Sub(1))).Div(steps)
			total = total.Add(ir.Select(ir.Coord(steps).Equal(0), -1, place).Mul(entry(rank - 1 - i)))
		}
		return total
	})
}
