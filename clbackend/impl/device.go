package impl

import (
	"fmt"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/core/sym"
)

// Device is what implementations know of a device, after the user's limits and its driver's quirks.
type Device struct {
	// CPU says that a work-group runs on one core, so wide vectors help and more work-items don't.
	CPU          bool
	ComputeUnits int
	// VectorWidth is how many floats fill a register.
	VectorWidth  int
	MaxWorkGroup int
	MaxAlloc     int
	// ArgumentBytes bounds the arguments of a kernel.
	ArgumentBytes int
	// LocalMem is in bytes. Where it isn't real, it is no faster than global memory.
	LocalMem       int
	LocalMemIsReal bool
	FP16, FP64     bool
	// Subnormals says that floats keep those.
	Subnormals bool
	// Subgroups is the version of OpenCL C in which kernels can use them, or empty.
	Subgroups string
	// ComputeCapability is NVIDIA's major*10+minor, and 0 on other devices.
	ComputeCapability int
	// MatrixLanes is the size of the subgroups of Intel's matrix instruction, and GFX is AMD's architecture, as major*10+minor,
	// where AMD's own compiler builds for it. Either is 0 on other devices.
	MatrixLanes, GFX int
	// IntegerDots is KhronosDots, ArmDots or empty.
	IntegerDots string
	// ImageWidth, a power of two or 0 without images, and ImageHeight bound the pixels of a 2-D image, and ImageLength
	// those of a 1-D one. ImageReads and ImageWrites bound the images of a kernel.
	ImageWidth, ImageHeight, ImageLength, ImageReads, ImageWrites int
	ImagesShareSlabs, PrefersImages, Bindless                     bool
	// UseImages says that tensors are images wherever their kernels allow, so those should store four elements at once.
	UseImages bool
	// ProbePassed says that the overlay may use what the driver doesn't document.
	ProbePassed bool
	// Documented keeps overlays from probing for that.
	Documented bool
	// StandIn has overlays replace their vendor's instructions with subgroup operations, so that a CPU can test them.
	StandIn bool
	// Tested says that the project's tests run on this device and driver, so kernels need no check at first use.
	Tested bool
	// Variant asks an implementation that has variants for its next best, and so on. 0 is its own choice.
	Variant int
	Workarounds
}

// The extensions for dot products of bytes.
const (
	KhronosDots = "cl_khr_integer_dot_product"
	ArmDots     = "cl_arm_integer_dot_product_accumulate_int8"
)

// WorkGroup returns the largest power of two, up to wanted, that a work-group may have.
func (d Device) WorkGroup(wanted int) int {
	size := 1
	for size*2 <= min(wanted, d.MaxWorkGroup) {
		size *= 2
	}
	return size
}

// Holds returns nil if a work-group may have that local memory, or else a reason for declining.
func (d Device) Holds(shared emit.Type) error {
	if shared.Bytes() > d.LocalMem {
		return fmt.Errorf("it needs %d bytes of local memory", shared.Bytes())
	}
	return nil
}

// Class returns the smallest power of two from low to high that holds size, or else high. A size that varies gets one
// kernel for each class, so the classes grow by step.
func Class(size sym.Dim, low, high, step int) int {
	if _, static := size.Static(); static {
		step = 2
	}
	class := low
	for class < high && !size.AtMost(class) {
		class *= step
	}
	return min(class, high)
}
