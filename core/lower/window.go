package lower

import (
	"math"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

const windowAttributes = "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations kernel_shape pads strides"

// A window is a kernel that slides along the spatial axes of [N, C, spatial...].
type window struct {
	axes   []ir.Sliding
	kernel sym.Shape
	// after is the padding at each axis's end.
	after sym.Shape
}

// perAxis returns a list attribute that has an entry for each spatial axis, or none.
func (n *Node) perAxis(name string, rank, otherwise, least int) []int {
	values := n.Ints(name)
	if len(values) == 0 {
		return slices.Repeat([]int{otherwise}, rank)
	}
	if slices.Min(values) < least || slices.Max(values) > math.MaxInt32 {
		invalid("%s is %v, which is out of range", name, values)
	}
	return checkLength(name, values, rank)
}

// window reads the attributes, with the pads as they are given.
func (n *Node) window(kernel sym.Shape) window {
	rank := len(kernel)
	if given := sym.ShapeOf(n.Ints("kernel_shape")); len(given) > 0 && !given.Equal(kernel) || !kernel.Count().AtLeast(1) {
		invalid("the kernel is %v, which is empty or doesn't agree with kernel_shape", kernel)
	}
	strides, dilations, pads := n.perAxis("strides", rank, 1, 1), n.perAxis("dilations", rank, 1, 1), n.perAxis("pads", 2*rank, 0, 0)
	if n.Text("auto_pad", "") == "VALID" {
		clear(pads)
	}
	w := window{kernel: checkShape(kernel), after: sym.ShapeOf(pads[rank:])}
	for i := range rank {
		w.axes = append(w.axes, ir.Sliding{Stride: strides[i], Dilation: dilations[i], Pad: sym.Const(pads[i])})
	}
	return w
}

func (n *Node) padsToSame() bool { return strings.HasPrefix(n.Text("auto_pad", ""), "SAME") }

// span returns the distance that the kernel covers along an axis.
func (w window) span(axis int) sym.Dim {
	return w.kernel[axis].Sub(1).Mul(w.axes[axis].Dilation).Add(1)
}

// share divides padding between the ends of an axis. An odd element goes to the end for SAME_UPPER, and else the start.
func (n *Node) share(w window, axis int, total sym.Dim) {
	w.axes[axis].Pad = total.CeilDiv(2)
	if n.Text("auto_pad", "") == "SAME_UPPER" {
		w.axes[axis].Pad = total.Div(2)
	}
	w.after[axis] = total.Sub(w.axes[axis].Pad)
}

// slide returns the window over an input of the given spatial sizes, and how many places it takes along each axis.
func (n *Node) slide(input, kernel sym.Shape, mayOverhang bool) (window, sym.Shape) {
	w, output := n.window(checkLength("the kernel's shape", kernel, len(input))), make(sym.Shape, len(input))
	for i, size := range input {
		stride := w.axes[i].Stride
		if n.padsToSame() {
			output[i] = size.CeilDiv(stride)
			n.share(w, i, output[i].Sub(1).Mul(stride).Add(w.span(i)).Sub(size).Max(0))
			continue
		}
		room := size.Add(w.axes[i].Pad).Add(w.after[i]).Sub(w.span(i))
		output[i] = room.Div(stride).Add(1)
		// A pool's window may overhang the end, but not start beyond the input. ONNX Runtime and ONNX's shape inference
		// round toward zero, so one that doesn't fit even once overhangs without ceil_mode too.
		if mayOverhang && (n.Flag("ceil_mode", false) || !room.AtLeast(0)) {
			output[i] = room.CeilDiv(stride).Add(1).Min(size.Add(w.axes[i].Pad).CeilDiv(stride).Max(0))
		}
		if !output[i].AtLeast(0) || !mayOverhang && !room.AtLeast(0) {
			invalid("the kernel %v doesn't fit the input %v", kernel, input)
		}
	}
	return w, output
}

// reads returns where a tap of an output reads x, and whether that is inside it.
func (w window) reads(x ir.Value, at, tap []ir.Expr) (from []ir.Expr, inside ir.Expr) {
	from, inside = slices.Clone(at), ir.Literal(ir.Truth, true)
	for i, axis := range w.axes {
		from[2+i] = axis.Input(at[2+i], tap[i])
		inside = inside.And(from[2+i].Within(x.Dim(2 + i)))
	}
	return from, inside
}

// tapsWithin returns the first tap of an output that reads at or after low, and the first that reads at or after high.
func (w window) tapsWithin(axis int, output ir.Expr, low, high sym.Dim) (first, end ir.Expr) {
	start, dilation := w.axes[axis].Input(output, ir.Coord(0)), w.axes[axis].Dilation
	reaching := func(limit sym.Dim) ir.Expr {
		return ir.Coord(limit).Sub(start).Max(0).Add(dilation - 1).Div(dilation).Min(w.kernel[axis])
	}
	return reaching(low), reaching(high)
}

// overlap adds up patches [N, C, kernel..., places...] into [N, C, output...], each where the window would read it.
func (w window) overlap(patches ir.Value, output sym.Shape) ir.Value {
	places := patches.Shape[2+len(w.axes):]
	return ir.Reduce(summing, patches.Type, sym.ShapeOf(patches.Shape[:2], output), w.kernel, func(at, tap []ir.Expr) ir.Expr {
		from, hit := slices.Concat(at[:2], tap), ir.Literal(ir.Truth, true)
		for i, axis := range w.axes {
			start := at[2+i].Add(axis.Pad).Sub(tap[i].Mul(axis.Dilation))
			from = append(from, start.Div(axis.Stride))
			hit = hit.And(start.Within(places[i].Mul(axis.Stride))).And(start.Rem(axis.Stride).Equal(0))
		}
		return ir.Select(hit, patches.At(from...), 0)
	})
}
