package lower

import (
	"math"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A ratio is an exact scale. The zero ratio is none.
type ratio struct{ over, under sym.Dim }

// nearest returns the coordinate that an output's is copied from, which may be outside the input. Outputs often fall
// just on or between inputs, so it is found in integers wherever the scale is a ratio of them.
func (n *Node) nearest(s stretch, coordinate ir.Expr) ir.Expr {
	mode := n.Text("nearest_mode", "round_prefer_floor")
	if n.oldResize() {
		mode = "floor"
		if s.scale.Less(1).Is(1) {
			mode = "ceil"
		}
	}
	slope, offset, divisor := n.exactOrigin(s)
	if divisor.Is(0) {
		return toCoordinate(rounded(n.origin(s, coordinate), mode))
	}
	// Doubled, halves are whole. A negative quotient rounds the wrong way, but is outside either way.
	slope, divisor = slope.Mul(2), divisor.Mul(2)
	half := divisor.Div(2)
	offset = offset.Mul(2).Add(map[string]sym.Dim{"ceil": divisor.Sub(1), "round_prefer_ceil": half, "round_prefer_floor": half.Sub(1)}[mode])
	t := tensor.Int64
	if slope.Mul(s.out).Add(divisor.Mul(s.in.Add(1))).AtMost(math.MaxInt32) {
		t = ir.Coordinate
	}
	return coordinate.Cast(t).Mul(slope).Add(offset).Div(divisor).Cast(ir.Coordinate)
}

// exactOrigin gives origin as (slope*coordinate + offset) / divisor, or a divisor of 0 if it depends on floats.
func (n *Node) exactOrigin(s stretch) (slope, offset, divisor sym.Dim) {
	over, under, none := s.exact.over, s.exact.under, sym.Const(0)
	switch mode := n.transformation(); {
	case (mode == "align_corners" || mode == "pytorch_half_pixel") && s.out.AtMost(1):
		return none, none, sym.Const(1)
	case mode == "align_corners":
		return s.in.Sub(1), none, s.out.Sub(1)
	case mode == "tf_crop_and_resize":
		return none, none, none
	case mode == "asymmetric":
		return under, none, over
	case mode == "tf_half_pixel_for_nn":
		return under.Mul(2), under, over.Mul(2)
	case mode == "half_pixel_symmetric":
		return under.Mul(2), s.in.Sub(1).Mul(over).Sub(s.out.Sub(1).Mul(under)), over.Mul(2)
	}
	return under.Mul(2), under.Sub(over), over.Mul(2)
}

func rounded(place ir.Expr, mode string) ir.Expr {
	switch mode {
	case "floor":
		return place.Apply(ir.Floor)
	case "ceil":
		return place.Apply(ir.Ceil)
	case "round_prefer_ceil":
		return place.Add(0.5).Apply(ir.Floor)
	}
	return place.Sub(0.5).Apply(ir.Ceil)
}
