package lower

import (
	"math"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/sym"
)

func checkRank(rank int) {
	if rank > onnx.MaxRank {
		invalid("a rank of %d is above the limit of %d", rank, onnx.MaxRank)
	}
}

// checkShape bounds each partial product as well, so that no later run can overflow one.
func checkShape(shape sym.Shape) sym.Shape {
	checkRank(len(shape))
	for i, size := range shape {
		if !size.AtLeast(0) || !size.AtMost(math.MaxInt32) || !shape[:i+1].Count().AtMost(math.MaxInt32) {
			invalid("%v has a negative size, or more than 2^31-1 elements", shape)
		}
	}
	return shape
}

// checkResult keeps sizes from growing, node by node, until they overflow. A result that is never stored, such as a
// mask, may have more elements than checkShape allows.
func checkResult(shape sym.Shape) {
	checkRank(len(shape))
	count := 1
	for _, dim := range shape {
		size := dim.Example()
		if size < 0 || size > math.MaxInt32 || size > onnx.MaxElements/count {
			invalid("its result would be %v, which has a negative size or is too large for a tensor", shape)
		}
		count *= max(size, 1)
	}
}

// mostCopies bounds how often a subgraph is written out. Nested loops would otherwise multiply without end.
const mostCopies = 256

// copied returns the node for lowering its subgraph several times, and whether that is within the limit.
func (n *Node) copied(times int) (*Node, bool) {
	changed := *n
	changed.repeats = (n.repeats+1)*max(times, 1) - 1
	return &changed, changed.repeats < mostCopies
}
