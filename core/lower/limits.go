package lower

import (
	"math"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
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

// mostText bounds a tensor of strings that an operator makes. Each string also counts as its header.
const mostText, stringHeader = 1 << 28, 16

// makeStrings returns a tensor of strings, each joined from parts, unless they would be too long in all.
func makeStrings(shape []int, parts func(i int) (first, second string)) *tensor.Tensor {
	count := tensor.Count(shape)
	for i, bytes := 0, 0; i < count; i++ {
		first, second := parts(i)
		bytes += stringHeader + len(first) + len(second)
		if bytes > mostText {
			status.Throw(status.OutOfMemory, "its strings would take more than the limit of %d bytes", mostText)
		}
	}
	result := tensor.New(tensor.String, shape...)
	for i := range count {
		first, second := parts(i)
		result.Strings[i] = first + second
	}
	return result
}

// mostCopies bounds how often a subgraph is written out. Nested loops would otherwise multiply without end.
const mostCopies = 256

// copied returns the node for lowering its subgraph several times, and whether that is within the limit.
func (n *Node) copied(times int) (*Node, bool) {
	changed := *n
	changed.repeats = (n.repeats+1)*max(times, 1) - 1
	return &changed, changed.repeats < mostCopies
}
