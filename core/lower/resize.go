package lower

import (
	"math"
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var resizeOps = operators{
	"Resize": one(resize, "antialias axes cubic_coeff_a exclude_outside extrapolation_value mode=nearest|linear|cubic",
		"coordinate_transformation_mode=half_pixel|half_pixel_symmetric|pytorch_half_pixel|align_corners|asymmetric|"+
			"tf_half_pixel_for_nn|tf_crop_and_resize",
		"keep_aspect_ratio_policy=stretch|not_larger|not_smaller nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil").takes(4),
	"Upsample": one(resize, "mode=nearest|linear scales").takes(2),
}

// A stretch is how one axis is resized. Its expressions are float32.
type stretch struct {
	axis    int
	in, out sym.Dim
	scale   ir.Expr
	exact   ratio
	// start and end bound the region of interest, as fractions.
	start, end ir.Expr
}

func single(x any) ir.Expr { return ir.Literal(tensor.Float32, x).Cast(tensor.Float32) }

// oldResize reports Upsample and the first Resize, which have no choice of coordinates or rounding.
func (n *Node) oldResize() bool { return n.Opset < 11 || n.source.Op == "Upsample" }

func (n *Node) transformation() string {
	if n.oldResize() {
		return "asymmetric"
	}
	return n.Text("coordinate_transformation_mode", "half_pixel")
}

func resize(n *Node) ir.Value {
	x, crops := n.Input(0), n.transformation() == "tf_crop_and_resize"
	stretches, y := n.stretches(x), x
	if !x.Type.IsFloat() && n.Text("mode", "nearest") != "nearest" {
		y = x.Cast(tensor.Float32)
	}
	for _, s := range slices.Backward(stretches) {
		switch {
		case s.in.Equal(0) && !s.out.Equal(0):
			invalid("axis %d of %v is empty, so it can't be resized", s.axis, x.Shape)
		case crops || !s.scale.Is(1):
			y = n.resample(y, s)
		}
	}
	if y.Type != x.Type {
		y = ir.Zip(x.Type, func(e ...ir.Expr) ir.Expr { return saturate(e[0].Apply(ir.Round), x.Type) }, y)
	}
	if !crops {
		return y
	}
	return ir.Map(y.Type, y.Shape, func(at []ir.Expr) ir.Expr {
		inside := ir.Literal(ir.Truth, true)
		for _, s := range stretches {
			from := n.origin(s, at[s.axis])
			inside = inside.And(from.AtLeast(0)).And(from.AtMost(s.in.Sub(1)))
		}
		return ir.Select(inside, y.At(at...), n.Float("extrapolation_value", 0))
	})
}

func (n *Node) stretches(x ir.Value) []stretch {
	axes := checkDistinct(orAll(checkAxes(n.Ints("axes"), x.Rank()), x.Rank()))
	stretches := each(axes, func(axis int) stretch { return stretch{axis: axis, in: x.Dim(axis)} })
	if n.transformation() == "tf_crop_and_resize" {
		roi := n.Shaped(1, 2*len(axes))
		for i := range stretches {
			stretches[i].start, stretches[i].end = single(roi.At(ir.Coord(i))), single(roi.At(ir.Coord(len(axes)+i)))
		}
	}
	switch {
	case n.HasAttribute("scales"):
		n.stretchBy(stretches, ir.Constant(n.Tensor("scales")))
	case n.oldResize():
		n.stretchBy(stretches, n.Input(1))
	case n.Has(3) && !n.Input(3).Shape.Count().Equal(0):
		n.stretchTo(stretches, checkLength("sizes", n.Dims(3), len(axes)))
	default:
		n.stretchBy(stretches, n.Input(2))
	}
	checkShape(each(stretches, func(s stretch) sym.Dim { return s.out }))
	return stretches
}

func (n *Node) stretchBy(stretches []stretch, scales ir.Value) {
	for i, scale := range checkLength("scales", n.floats(scales), len(stretches)) {
		s := &stretches[i]
		s.scale = single(scale)
		// Sizes that are exact multiples stay related to the input's, and need no arithmetic on the host.
		const exactBits = 8
		switch parts := math.Ldexp(scale, exactBits); {
		case !(scale > 0 && scale <= math.MaxInt32):
			invalid("a scale is %v, want a positive number", scale)
		case parts == math.Floor(parts):
			s.out, s.exact = s.in.Mul(int(parts)).Div(1<<exactBits), ratio{sym.Const(int(parts)), sym.Const(1 << exactBits)}
		default:
			s.out = n.sizeOf(s.scale.Mul(s.in))
		}
	}
}

func (n *Node) stretchTo(stretches []stretch, sizes sym.Shape) {
	policy := n.Text("keep_aspect_ratio_policy", "stretch")
	var common ratio
	for i, size := range sizes {
		s := &stretches[i]
		s.out, s.exact = size, (ratio{size, s.in})
		if size.Equal(s.in) {
			s.out, s.exact = s.in, ratio{sym.Const(1), sym.Const(1)}
		}
		if i == 0 || policy != "stretch" && s.exact.over.Mul(common.under).AtMost(common.over.Mul(s.exact.under)) == (policy == "not_larger") {
			common = s.exact
		}
	}
	for i := range stretches {
		s := &stretches[i]
		if policy != "stretch" && common.under.AtLeast(1) {
			s.out, s.exact = s.in.Mul(common.over).Mul(2).Add(common.under).Div(common.under.Mul(2)), common
		}
		s.scale = single(s.exact.over).Div(s.exact.under)
	}
}

// origin returns the place in the input that an output's coordinate stands for.
func (n *Node) origin(s stretch, coordinate ir.Expr) ir.Expr {
	i, last, several := single(coordinate), single(s.in.Sub(1)), single(s.out).Greater(1)
	centred := i.Add(0.5).Div(s.scale)
	switch n.transformation() {
	case "asymmetric":
		return i.Div(s.scale)
	case "tf_half_pixel_for_nn":
		return centred
	case "pytorch_half_pixel":
		return ir.Select(several, centred.Sub(0.5), 0)
	case "half_pixel_symmetric":
		return single(s.in).Sub(single(s.out).Div(s.scale)).Div(2).Add(centred).Sub(0.5)
	case "align_corners":
		return ir.Select(several, i.Mul(last).Div(s.out.Sub(1)), 0)
	case "tf_crop_and_resize":
		spread := i.Mul(s.end.Sub(s.start)).Mul(last).Div(s.out.Sub(1)).Add(s.start.Mul(last))
		return ir.Select(several, spread, s.start.Add(s.end).Mul(last).Div(2))
	}
	return centred.Sub(0.5)
}

// resample resizes one axis. Every mode is separable.
func (n *Node) resample(x ir.Value, s stretch) ir.Value {
	shape, mode := x.Shape.With(s.axis, s.out), n.Text("mode", "nearest")
	read := func(at []ir.Expr, i ir.Expr) ir.Expr { return x.At(ir.With(at, s.axis, i.Clamp(0, s.in.Sub(1)))...) }
	if mode == "nearest" {
		return ir.Map(x.Type, shape, func(at []ir.Expr) ir.Expr { return read(at, n.nearest(s, at[s.axis])) })
	}
	f := filterFor(mode, n.Float("cubic_coeff_a", -0.75))
	radius, squeeze := sym.Const(f.radius), single(1)
	if n.Flag("antialias", false) {
		squeeze = s.scale.Min(1)
		radius = n.sizeOf(ir.Select(squeeze.Greater(0), single(f.radius).Div(squeeze).Apply(ir.Ceil), 0))
	}
	tapOf := func(output, tap ir.Expr) (i, weight ir.Expr) {
		from := n.origin(s, output)
		i = toCoordinate(from.Apply(ir.Floor)).Add(tap).Sub(radius.Sub(1))
		weight = f.weight(single(i).Sub(from).Mul(squeeze).Abs())
		return i, ir.Select(i.Within(s.in).Or(!n.Flag("exclude_outside", false)), weight, 0).Cast(x.Type.Compute())
	}
	y := sumOver(x.Type, shape, radius.Mul(2), func(at []ir.Expr, tap ir.Expr) ir.Expr {
		i, weight := tapOf(at[s.axis], tap)
		return read(at, i).Mul(weight)
	})
	if !n.Flag("antialias", false) && !n.Flag("exclude_outside", false) {
		return y
	}
	return y.Div(along(sumOver(x.Type, sym.Shape{s.out}, radius.Mul(2), func(at []ir.Expr, tap ir.Expr) ir.Expr {
		_, weight := tapOf(at[0], tap)
		return weight
	}), s.axis, x.Rank()))
}

// sumOver adds up terms. A few are written out, which lets the sum fuse with its neighbours.
func sumOver(t tensor.DType, shape sym.Shape, count sym.Dim, term func(at []ir.Expr, i ir.Expr) ir.Expr) ir.Value {
	const few = 4
	if terms, static := count.Static(); static && terms > 0 && terms <= few {
		return ir.Map(t, shape, func(at []ir.Expr) ir.Expr {
			return sumOf(each(ir.Range(0, terms), func(i int) ir.Expr { return term(at, ir.Coord(i)) }))
		})
	}
	return ir.Reduce(summing, t, shape, sym.Shape{count}, func(at, i []ir.Expr) ir.Expr { return term(at, i[0]) })
}

func sumOf(terms []ir.Expr) ir.Expr {
	total := terms[0]
	for _, term := range terms[1:] {
		total = total.Add(term)
	}
	return total
}
