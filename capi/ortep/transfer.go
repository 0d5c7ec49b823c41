package ortep

// #include "bridge.h"
import "C"

import (
	"slices"
	"sync"
	"unsafe"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// view is one of ORT's tensors. On the host it has Data, and on a device a memory and a region. An empty one has none.
type view struct {
	tensor.Tensor
	bytes  int
	memory *memory
	region device.Region
}

func viewOf(raw C.tensor_view) view {
	checkStatus(raw.status)
	shape := slices.Clone(unsafe.Slice((*int)(unsafe.Pointer(raw.shape)), raw.rank))
	v := view{Tensor: tensor.Tensor{Type: elementType(int32(raw._type)), Shape: shape}}
	v.bytes = v.Type.Bytes(v.Len())
	switch {
	case v.bytes == 0:
	case bool(raw.on_host):
		v.Data = at[byte](raw.data, v.bytes)
	default:
		v.memory, v.region = locate(uintptr(raw.data), v.bytes)
	}
	return v
}

func inputOf(context ref, index int) view { return viewOf(C.view_input(context, C.size_t(index))) }

// outputOf returns the tensor that the caller has bound to an output, or has ORT allocate one.
func outputOf(context ref, index int, shape []int) view {
	sizes := (*C.int64_t)(unsafe.Pointer(unsafe.SliceData(shape)))
	return viewOf(C.view_output(context, C.size_t(index), sizes, C.size_t(len(shape))))
}

func (v view) copyTo(to view) {
	switch {
	case v.bytes != to.bytes:
		status.Throw(status.InvalidArgument, "%v %v can't be copied to %v %v", v.Type, v.Shape, to.Type, to.Shape)
	case v.memory == nil && to.memory == nil:
		copy(to.Data, v.Data)
	case v.memory == nil:
		to.memory.transfer(func(q device.Queue) error { return q.Write(to.region, v.Data) })
	case to.memory == nil:
		v.memory.transfer(func(q device.Queue) error { return q.Read(v.region, to.Data) })
	case v.memory != to.memory:
		v.onHost().copyTo(to)
	case v.region != to.region:
		v.memory.transfer(func(q device.Queue) error { return q.Copy(to.region, v.region, v.bytes) })
	}
}

func (v view) onHost() view {
	host := view{Tensor: *tensor.New(v.Type, v.Shape...), bytes: v.bytes}
	v.copyTo(host)
	return host
}

//export epCopyTensors
func epCopyTensors(from, to *ref, count C.size_t) ref {
	return enter(func() {
		for i, source := range unsafe.Slice(from, count) {
			viewOf(C.view_value(source)).copyTo(viewOf(C.view_value(unsafe.Slice(to, count)[i])))
		}
	})
}

//export epCopyNode
func epCopyNode(context ref) ref {
	return enter(func() {
		source := inputOf(context, 0)
		source.copyTo(outputOf(context, 0, source.Shape))
	})
}

// copyKernels are the nodes that ORT puts between providers. Its own stand-ins pass a host pointer off as the device's.
var copyKernels = sync.OnceValue(func() ref {
	registry := get[ref](C.OrtEpApi_CreateKernelRegistry)
	addCopyKernel(registry, "MemcpyFromHost", C.OrtEpApi_KernelDefBuilder_SetInputMemType, C.k_OrtMemTypeCPUInput)
	addCopyKernel(registry, "MemcpyToHost", C.OrtEpApi_KernelDefBuilder_SetOutputMemType, C.k_OrtMemTypeCPUOutput)
	return registry
})

func addCopyKernel(registry ref, op string, setHostSide slot, onHost int) {
	builder := get[ref](C.OrtEpApi_CreateKernelDefBuilder)
	defer invoke(C.OrtEpApi_ReleaseKernelDefBuilder, builder)
	call(C.OrtEpApi_KernelDefBuilder_SetOperatorType, builder, op)
	call(C.OrtEpApi_KernelDefBuilder_SetDomain, builder, "")
	call(C.OrtEpApi_KernelDefBuilder_SetSinceVersion, builder, 1, 1)
	call(C.OrtEpApi_KernelDefBuilder_SetExecutionProvider, builder, C.PROVIDER_NAME)
	call(setHostSide, builder, 0, onHost)
	definition := get[ref](C.OrtEpApi_KernelDefBuilder_Build, builder)
	defer invoke(C.OrtEpApi_ReleaseKernelDef, definition)
	call(C.OrtEpApi_KernelRegistry_AddKernel, registry, definition, C.create_copy_kernel, 0)
}

//export epKernelRegistry
func epKernelRegistry(result *ref) ref { return enter(func() { *result = copyKernels() }) }
