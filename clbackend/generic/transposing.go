package generic

import (
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

// A Map that transposes writes runs of between so many elements, which fill the memory's smallest transfers.
const shortestWrite, longestWrite = 8, 32

// readsAlong returns the axis along which an element's largest source lies in memory, if the elements that follow each
// other in the result are far apart there. Otherwise it returns -1.
func readsAlong(shape sym.Shape, element ir.Expr) int {
	loads := element.Find(ir.KindLoad)
	if len(loads) == 0 || len(shape) < 2 || !shape[1:].Static() {
		return -1
	}
	size := func(load ir.Expr) int { return load.Source().Shape.Count().Example() }
	load := slices.MaxFunc(loads, func(a, b ir.Expr) int { return size(a) - size(b) })
	if source := load.Source().Shape; len(source) == 0 || !source[1:].Static() {
		return -1
	}
	address, last := ir.Flatten(load.Args(), load.Source().Shape), true
	for axis := range slices.Backward(shape) {
		if shape[axis].Is(1) {
			continue
		}
		stride, known := strideOf(address, len(shape), axis)
		if !known || last && stride < shortestWrite {
			break
		}
		if stride == 1 && shape[axis+1:].Count().MultipleOf(shortestWrite) {
			return axis
		}
		last = false
	}
	return -1
}

// strideOf returns how far an address moves with the first step along an axis.
func strideOf(address ir.Expr, rank, axis int) (stride int, known bool) {
	at := slices.Repeat([]ir.Expr{ir.Coord(0)}, rank)
	origin := address.At(at...)
	at[axis] = ir.Coord(1)
	distance, known := address.At(at...).Sub(origin).Constant()
	return int(max(distance.Int, -distance.Int)), known
}

// inBlocks returns the coordinates of a shape's ith element, in an order that goes down the rows after each short run of
// a row. Neighbouring work-items then both read and write neighbouring memory.
func inBlocks(shape sym.Shape) []ir.Expr {
	rows, length := len(shape)-2, shape[len(shape)-1]
	run := emit.Width(length, longestWrite)
	at := ir.Unflatten(ir.Axis(0), sym.ShapeOf(shape[:rows], length.Div(run), shape[rows], run))
	return append(at[:rows:rows], at[rows+1], at[rows].Mul(run).Add(at[rows+2]))
}
