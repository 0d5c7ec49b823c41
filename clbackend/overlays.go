//go:build !generic

package clbackend

import (
	"github.com/ort-cl/ort_cl/clbackend/half"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/matrix"
	"github.com/ort-cl/ort_cl/clbackend/nvidia"
	"github.com/ort-cl/ort_cl/clbackend/subgroup"
)

// overlays are tried in order, before the generic implementations.
var overlays = []impl.Overlay{nvidia.Overlay, subgroup.Overlay, matrix.Overlay(subgroup.PlanAttention), matrix.DotOverlay, half.Overlay}
