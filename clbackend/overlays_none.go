//go:build generic

package clbackend

import "github.com/ort-cl/ort_cl/clbackend/impl"

var overlays []impl.Overlay
