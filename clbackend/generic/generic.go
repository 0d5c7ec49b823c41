// Package generic implements every primitive in OpenCL C 1.2 with no extension. It is complete by itself: overlays
// only add speed.
package generic

import (
	"embed"

	"github.com/ort-cl/ort_cl/clbackend/impl"
)

// Implementations lists them in order of preference.
var Implementations = []impl.Implementation{
	impl.For("generic/map", planMap).Light(),
	impl.For("generic/reduce", planReduce).Light(),
	impl.For("generic/norm", planNorm).Light(),
	impl.For("generic/softmax", planSoftmax).Light(),
	impl.ForAnyMatMul("generic/gemm", planGEMM),
	impl.ForAnyMatMul("generic/panel", planPanel),
	impl.ForMatMul("generic/direct", planDirect),
	impl.ForAnyMatMul("generic/dot", planDot),
	impl.ForAttention("generic/tiled_attention", planTiledAttention, planAttention),
	impl.ForAttention("generic/attention", planAttention),
	impl.For("generic/depthwise", planDepthwise),
	impl.For("generic/cell", planCell),
	impl.For("generic/fourier", planFourier),
	impl.For("generic/sort", planSort),
	impl.For("generic/scatter", planScatter),
	impl.For("generic/suppress", planSuppress),
	impl.For("generic/cache_append", planCacheAppend).Light(),
	impl.For("generic/top_p", planTopP),
	impl.For("generic/choose", planChoose).Light(),
	impl.For("generic/group", planGroup).Light(),
	impl.For("generic/causal_conv", planCausalConv).Light(),
	impl.For("generic/linear_chunks", planLinearChunks),
	impl.For("generic/linear_attention", planLinearAttention),
}

//go:embed *.cl
var files embed.FS

var templates = impl.Templates{Files: files}

// groupSize suits every GPU that allows it: it is a multiple of each vendor's wave, and leaves registers to spare.
const groupSize = 256

// isDesktop knows a desktop GPU by its local memory. Its work-items have registers to spare.
func isDesktop(dev impl.Device) bool { return !dev.CPU && dev.LocalMem >= 48<<10 }
