package lower

import (
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

var convOps = operators{
	"Col2Im":        one(col2Im, "dilations pads strides").takes(3),
	"Conv":          one(conv, convAttributes).takes(3),
	"ConvTranspose": one(convTranspose, convAttributes, "output_padding output_shape").takes(3),
	"DeformConv":    one(deformConv, "dilations group kernel_shape offset_group pads strides").takes(5),

	"com.microsoft.FusedConv": one(fusedConv, convAttributes, "activation="+activationChoices(), "activation_params").takes(4),
	"com.microsoft.NhwcConv":  one(nhwcConv, convAttributes).takes(3),
}

const convAttributes = windowAttributes + " group"

func conv(n *Node) ir.Value {
	if y := n.convOfCodes(); y.Exists() {
		return n.plusChannels(y, 2)
	}
	x := n.RankedFrom(0, 3)
	weights := n.Ranked(1, x.Rank())
	w, output := n.slide(x.Shape[2:], weights.Shape[2:], false)
	return n.plusChannels(ir.Conv(x, weights, n.Positive("group", 1), w.axes, output), 2)
}

// plusChannels adds input i, if it is given, along axis 1.
func (n *Node) plusChannels(y ir.Value, i int) ir.Value {
	if n.Has(i) {
		return y.Add(along(n.Shaped(i, y.Dim(1)), 1, y.Rank()))
	}
	return y
}

func fusedConv(n *Node) ir.Value {
	return n.Plus(conv(n), 3).Each(findActivation(n.Text("activation", "Affine")).with(n.Floats("activation_params")...))
}

// nhwcConv has the channels last in its weights too.
func nhwcConv(n *Node) ir.Value {
	last := n.RankedFrom(0, 3).Rank() - 1
	return conv(n.With(n.Input(0).Move(last, 1), n.Ranked(1, last+1).Move(last, 1), n.Optional(2))).Move(1, last)
}

// convTranspose turns each input pixel into a patch with a convolution of size 1, and adds the patches up.
func convTranspose(n *Node) ir.Value {
	x, groups := n.RankedFrom(0, 3), n.Positive("group", 1)
	weights, input := n.Ranked(1, x.Rank()), x.Shape[2:]
	w, extra := n.window(weights.Shape[2:]), n.perAxis("output_padding", len(input), 0, 0)
	wanted := n.Ints("output_shape")
	if len(wanted) > 0 {
		wanted = checkLength("output_shape", wanted[max(len(wanted)-len(input), 0):], len(input))
	}
	output := make(sym.Shape, len(input))
	for i, size := range input {
		full := size.Sub(1).Mul(w.axes[i].Stride).Add(w.span(i)).Add(extra[i])
		switch {
		case len(wanted) > 0:
			output[i] = sym.Const(wanted[i])
			n.share(w, i, full.Sub(output[i]).Max(0))
		case n.padsToSame():
			output[i] = size.Mul(w.axes[i].Stride).Min(full)
			n.share(w, i, full.Sub(output[i]))
		default:
			output[i] = full.Sub(w.axes[i].Pad).Sub(w.after[i])
		}
	}
	if groups == 1 && w.hasWholePhases() && weights.Shape.Static() {
		return n.plusChannels(w.convolvePhases(x, weights, checkShape(output)), 2)
	}
	perGroup, patch := weights.Dim(0).Div(groups), weights.Shape[1:].Count()
	spread := weights.Reshape(groups, perGroup, patch).Swap(1, 2).Reshape(patch.Mul(groups), perGroup, 1)
	patches := pointwiseConv(x, spread, groups).Reshape(x.Dim(0), weights.Dim(1).Mul(groups), w.kernel, input)
	return n.plusChannels(w.overlap(patches, checkShape(output)), 2)
}

// hasWholePhases reports whether every output of a transposed convolution has the same number of taps.
func (w window) hasWholePhases() bool {
	for i, axis := range w.axes {
		if !w.kernel[i].MultipleOf(axis.Stride) || axis.Stride > 1 && axis.Dilation > 1 {
			return false
		}
	}
	return true
}

// convolvePhases computes a transposed convolution without overlapping patches. The outputs at one phase of the stride
// are an ordinary convolution with some of the taps, reversed. All phases are computed as channels, and interleaved.
func (w window) convolvePhases(x, weights ir.Value, output sym.Shape) ir.Value {
	var phases, taps, places sym.Shape
	var axes []ir.Sliding
	for i, axis := range w.axes {
		phases, taps = append(phases, sym.Const(axis.Stride)), append(taps, w.kernel[i].Div(axis.Stride))
		reach := taps[i].Sub(1).Mul(axis.Dilation)
		axes, places = append(axes, ir.Sliding{Stride: 1, Dilation: axis.Dilation, Pad: reach}), append(places, x.Dim(2+i).Add(reach))
	}
	channels := weights.Dim(1)
	filters := ir.Map(weights.Type, sym.ShapeOf(phases.Count().Mul(channels), weights.Dim(0), taps), func(at []ir.Expr) ir.Expr {
		from := []ir.Expr{at[1], at[0].Rem(channels)}
		for i, phase := range ir.Unflatten(at[0].Div(channels), phases) {
			from = append(from, ir.Coord(taps[i].Sub(1)).Sub(at[2+i]).Mul(phases[i]).Add(phase))
		}
		return weights.At(from...)
	})
	y := ir.Conv(x, filters, 1, axes, places)
	return ir.Map(y.Type, sym.ShapeOf(x.Dim(0), channels, output), func(at []ir.Expr) ir.Expr {
		var phase, place []ir.Expr
		inside := ir.Literal(ir.Truth, true)
		for i, axis := range w.axes {
			padded := at[2+i].Add(axis.Pad)
			phase, place = append(phase, padded.Rem(axis.Stride)), append(place, padded.Div(axis.Stride))
			inside = inside.And(padded.Within(places[i].Mul(axis.Stride)))
		}
		return ir.Select(inside, y.At(append([]ir.Expr{at[0], ir.Flatten(phase, phases).Mul(channels).Add(at[1])}, place...)...), 0)
	})
}

// pointwiseConv mixes the channels of x by weights [M, C/groups, 1], and gives [N, M, pixels].
func pointwiseConv(x, weights ir.Value, groups int) ir.Value {
	pixels := x.Shape[2:].Count()
	return ir.Conv(x.Reshape(x.Shape[:2], pixels), weights, groups, []ir.Sliding{{Stride: 1, Dilation: 1}}, sym.Shape{pixels})
}

func col2Im(n *Node) ir.Value {
	x, image := n.Ranked(0, 3), checkShape(n.Dims(1))
	w, places := n.slide(image, n.Dims(2), false)
	return w.overlap(x.Reshape(x.Dim(0), x.Dim(1).Div(w.kernel.Count()), w.kernel, places), image)
}

func deformConv(n *Node) ir.Value {
	x := n.RankedFrom(0, 3)
	weights, sets := n.Ranked(1, x.Rank()), n.Positive("offset_group", 1)
	w, output := n.slide(x.Shape[2:], weights.Shape[2:], false)
	batch, channels, taps, rank := x.Dim(0), x.Dim(1), w.kernel.Count(), len(output)
	if !channels.Mod(sets).Equal(0) {
		invalid("%d channels don't divide into %d offset groups", channels.Example(), sets)
	}
	offsets := n.Shaped(2, batch, taps.Mul(sets*rank), output)
	samples := ir.Map(x.Type, sym.ShapeOf(batch, channels.Mul(taps), output), func(at []ir.Expr) ir.Expr {
		channel, tap := at[1].Div(taps), at[1].Rem(taps)
		entry := channel.Div(channels.Div(sets)).Mul(taps).Add(tap)
		var position []ir.Expr
		for i, step := range ir.Unflatten(tap, w.kernel) {
			offset := offsets.At(ir.With(at, 1, entry.Mul(rank).Add(i))...)
			position = append(position, offset.Add(offset.Like(w.axes[i].Input(at[2+i], step))))
		}
		sample := sumOf(corners(x, []ir.Expr{at[0], channel}, position))
		if n.Has(4) {
			return sample.Mul(n.Shaped(4, batch, taps.Mul(sets), output).At(ir.With(at, 1, entry)...))
		}
		return sample
	})
	y := pointwiseConv(samples, asMatrix(weights, 1).Unsqueeze(2), n.Positive("group", 1))
	return n.plusChannels(y.Reshape(y.Shape[:2], output), 3)
}
