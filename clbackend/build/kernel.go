package build

import (
	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// An Entry is a function in a built program.
type Entry struct {
	Program *cl.Program
	Name    string
}

// Kernel is the back end's device.Kernel.
type Kernel struct {
	// Entry is set by Await.
	Entry
	Implementation string
	// Local is the size of a work-group, and Piece the most work-items in one launch.
	Local, Piece int
	Arguments    []emit.Argument
	// Checks says that it can raise a fault, and Together that its work-groups wait for each other.
	Checks, Together bool

	// If Persistent is set, Entry is that kernel, in which this launch is member number Member and reads Dims parameters.
	Persistent   *emit.Persistent
	Member, Dims int

	order    *order
	standard string
}

var channels = map[tensor.DType]cl.Channel{tensor.Float32: cl.FloatChannel, tensor.Float16: cl.HalfChannel, tensor.Uint8: cl.Uint8Channel}

// Channel returns the type of the pixels of an argument that is an image.
func Channel(argument emit.Argument) cl.Channel { return channels[argument.Image] }
