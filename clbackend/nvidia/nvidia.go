// Package nvidia is the overlay for NVIDIA's GPUs from Ampere on. Its kernels use tensor cores through inline PTX,
// which stays behind a few intrinsics whose portable stand-ins let a CPU runtime test them.
package nvidia

import (
	"embed"
	"errors"

	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/clbackend/impl"
	"github.com/ort-cl/ort_cl/clbackend/matrix"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Overlay lists the implementations in order of preference.
var Overlay = impl.Overlay{
	Name: "nvidia",
	Serves: func(dev impl.Device) bool {
		return dev.ComputeCapability >= ampere && dev.MaxWorkGroup >= persistentSize && dev.LocalMem >= plainLocalMem
	},
	Probe: probeHopper,
	Implementations: append([]impl.Implementation{
		impl.ForAnyMatMul("nvidia/matvec", planMatVec),
		matrix.ForIntegers("nvidia/int8", planBytes),
		impl.ForAnyMatMul("nvidia/gemm", planGEMM),
		impl.ForAttention("nvidia/decode_attention", planDecodeAttention),
		impl.ForAttention("nvidia/attention", planTiledAttention, planDecodeAttention),
		impl.For("nvidia/norm", planNorm),
		impl.For("nvidia/cell", planCell),
	}, matrix.Implementations(unit, planDecodeAttention)...),
}

// Compute capabilities.
const ampere, hopper = 80, 90

const (
	warpSize = 32
	// One work-group of this size fills a multiprocessor's registers at 128 each.
	persistentSize, persistentWarps = 512, persistentSize / warpSize
	// The local memory that the driver admits to, and what an edited program can have.
	plainLocalMem, largeLocalMem = 48 << 10, 224 << 10
	// A persistent kernel's driver keeps this much of it, in whole KiB.
	driverLocalMem = (emit.DriverBytes + 1023) &^ 1023
)

//go:embed *.cl
var files embed.FS

var templates = impl.Templates{Files: files}

func intrinsics(dev impl.Device) string {
	if dev.StandIn {
		return "standin"
	}
	return "ptx"
}

// localMem returns the most local memory that a kernel can have.
func localMem(dev impl.Device) int {
	if dev.ProbePassed {
		return largeLocalMem
	}
	return plainLocalMem
}

// newKernel starts a kernel from templates, whose tensor cores take operands of the type half.
func newKernel(dev impl.Device, half tensor.DType, local int, groups any, edited bool, names ...string) *emit.Kernel {
	k := templates.Kernel(local, groups, append([]string{intrinsics(dev), "halves"}, names...)...)
	k.Define(emit.Macros{"BFLOAT": half == tensor.BFloat16})
	setEdited(k, dev, edited)
	return k
}

// setEdited says whether a kernel has large local memory and warpgroup instructions.
func setEdited(k *emit.Kernel, dev impl.Device, edited bool) {
	k.Define(emit.Macros{"EDITED": edited})
	if edited && !dev.StandIn {
		k.Edit = &hopperEdit
	}
}

// newPersistent starts a kernel that can be a step of a persistent kernel.
func newPersistent(dev impl.Device, half tensor.DType, groups any, shared emit.Type, names ...string) *emit.Kernel {
	k := newKernel(dev, half, persistentSize, groups, shared.Bytes() > plainLocalMem-driverLocalMem, names...)
	makePersistent(k, dev, shared)
	return k
}

func makePersistent(k *emit.Kernel, dev impl.Device, shared emit.Type) {
	k.Shared = shared
	k.Persistent = &emit.Persistent{
		Name: "nvidia/persistent", Groups: dev.ComputeUnits, Local: persistentSize, PartialBarriers: warpSize,
		Await: templates.Text(intrinsics(dev)+"_sync", "await"), Driver: templates.Text(intrinsics(dev), "persistent"),
	}
	if dev.StandIn {
		// A CPU doesn't run work-groups together, and has no barrier for part of one.
		k.Persistent.Groups, k.Persistent.PartialBarriers = 1, 0
	}
}

var (
	errRounds  = errors.New("tensor cores would round the operands to 16 bits")
	errNoWGMMA = errors.New("it needs Hopper's wgmma")
)
