// Package generic implements every primitive in OpenCL C 1.2 with no extension. It is complete by itself: overlays
// only add speed.
package generic

import (
	"embed"

	"github.com/ort-cl/ort_cl/clbackend/impl"
)

// Implementations lists them in order of preference.
var Implementations = []impl.Implementation{
	impl.For("generic/map", planMap),
	impl.For("generic/reduce", planReduce),
	impl.For("generic/norm", planNorm),
	impl.For("generic/softmax", planSoftmax),
	impl.ForAnyMatMul("generic/gemm", planGEMM),
	impl.ForAnyMatMul("generic/panel", planPanel),
	impl.ForMatMul("generic/direct", planDirect),
	impl.ForAnyMatMul("generic/dot", planDot),
	impl.ForAttention("generic/tiled_attention", planTiledAttention, planAttention),
	impl.ForAttention("generic/attention", planAttention),
	impl.For("generic/cache_append", planCacheAppend),
	impl.For("generic/top_p", planTopP),
	impl.For("generic/choose", planChoose),
	impl.For("generic/group", planGroup),
}

//go:embed *.cl
var files embed.FS

var templates = impl.Templates{Files: files}

// groupSize suits every GPU that allows it: it is a multiple of each vendor's wave, and leaves registers to spare.
const groupSize = 256
