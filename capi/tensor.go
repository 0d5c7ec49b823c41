package main

// #include "bridge.h"
import "C"

import (
	"slices"
	"sync"
	"unsafe"

	ortcl "github.com/ort-cl/ort_cl"
	"github.com/ort-cl/ort_cl/core/status"
)

type tensorObject struct {
	lock   sync.Mutex
	tensor *ortcl.Tensor
	// data is set once the elements are in C's memory, where the caller may point to them.
	data unsafe.Pointer
	// shape is the copy in C's memory that was last given out.
	shape  []C.int64_t
	memory arena
}

func (o *tensorObject) destroy() {
	o.tensor.Close()
	o.memory.free()
}

func (o *tensorObject) get() *ortcl.Tensor {
	o.lock.Lock()
	defer o.lock.Unlock()
	return o.tensor
}

// moveToC gives the tensor C memory that begins with a copy of initial.
func (o *tensorObject) moveToC(dtype ortcl.DType, shape []int, initial []byte) {
	size := must(ortcl.Size(dtype, shape))
	o.data = o.memory.alloc(size)
	data := unsafe.Slice((*byte)(o.data), size)
	copy(data, initial)
	o.tensor = must(ortcl.NewRawTensor(dtype, shape, data))
}

func (c *call) tensor(handle *C.ort_cl_tensor, name string) *tensorObject {
	return borrow[*tensorObject](c, handle, name).object
}

func shareTensor(t *ortcl.Tensor) shared[*tensorObject] { return share(&tensorObject{tensor: t}) }

func shapeOf(first *C.const_int64, rank C.size_t) []int {
	if rank > ortcl.MaxRank {
		reject("a rank of %d is above the limit of %d", rank, ortcl.MaxRank)
	}
	shape := make([]int, rank)
	for i, size := range view[int64](first, rank, "shape") {
		shape[i] = int(size)
	}
	return shape
}

//export goTensorCreate
func goTensorCreate(dtype C.ort_cl_type, dims *C.const_int64, rank C.size_t, data C.const_data, bytes C.size_t,
	result **C.ort_cl_tensor,
) C.ort_cl_status {
	return enter(func(*call) {
		clearResult(result, "tensor")
		shape, initial := shapeOf(dims, rank), view[byte]((*byte)(data), bytes, "data")
		if data != nil {
			must(ortcl.NewRawTensor(ortcl.DType(dtype), shape, initial))
		}
		o := &tensorObject{}
		o.moveToC(ortcl.DType(dtype), shape, initial)
		publish(result, share(o))
	})
}

//export goTensorWrap
func goTensorWrap(dtype C.ort_cl_type, dims *C.const_int64, rank C.size_t, data unsafe.Pointer, bytes C.size_t,
	result **C.ort_cl_tensor,
) C.ort_cl_status {
	return enter(func(*call) {
		clearResult(result, "tensor")
		t := must(ortcl.NewRawTensor(ortcl.DType(dtype), shapeOf(dims, rank), view[byte]((*byte)(data), bytes, "data")))
		publish(result, share(&tensorObject{tensor: t, data: data}))
	})
}

//export goTensorCreateStrings
func goTensorCreateStrings(dims *C.const_int64, rank C.size_t, strings *C.const_string, lengths *C.const_size,
	count C.size_t, result **C.ort_cl_tensor,
) C.ort_cl_status {
	return enter(func(*call) {
		clearResult(result, "tensor")
		shape := shapeOf(dims, rank)
		if want := must(ortcl.Elements(ortcl.String, shape)); count != C.size_t(want) {
			reject("got %d strings, but the shape %v needs %d", count, shape, want)
		}
		var texts []string
		for i, first := range view[*C.char](strings, count, "strings") {
			if lengths == nil {
				texts = append(texts, text(first, "a string"))
			} else {
				texts = append(texts, string(view[byte](first, view[C.size_t](lengths, count, "lengths")[i], "a string")))
			}
		}
		publish(result, shareTensor(must(ortcl.NewTensor(shape, texts))))
	})
}

//export goTensorAllocate
func goTensorAllocate(session *C.ort_cl_session, dtype C.ort_cl_type, dims *C.const_int64, rank C.size_t,
	result **C.ort_cl_tensor,
) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "tensor")
		publish(result, shareTensor(must(c.session(session).Allocate(ortcl.DType(dtype), shapeOf(dims, rank)))))
	})
}

//export goTensorUpload
func goTensorUpload(session *C.ort_cl_session, host *C.ort_cl_tensor, result **C.ort_cl_tensor) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "tensor")
		publish(result, shareTensor(must(c.session(session).Upload(c.tensor(host, "host").get()))))
	})
}

//export goTensorUploadTo
func goTensorUploadTo(options *C.ort_cl_options, host *C.ort_cl_tensor, result **C.ort_cl_tensor) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "tensor")
		publish(result, shareTensor(must(c.config(options).Upload(c.tensor(host, "host").get()))))
	})
}

//export goTensorWrapOpenCL
func goTensorWrapOpenCL(session *C.ort_cl_session, dtype C.ort_cl_type, dims *C.const_int64, rank C.size_t,
	memory unsafe.Pointer, offset C.size_t, result **C.ort_cl_tensor,
) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "tensor")
		publish(result, shareTensor(must(c.session(session).Wrap(ortcl.DType(dtype), shapeOf(dims, rank), uintptr(memory), int(offset)))))
	})
}

//export goTensorDescribe
func goTensorDescribe(handle *C.ort_cl_tensor, info *C.ort_cl_tensor_info) C.ort_cl_status {
	return enter(func(c *call) {
		o := c.tensor(handle, "tensor")
		checkStruct(info, "info")
		o.lock.Lock()
		defer o.lock.Unlock()
		dtype, shape := o.tensor.Type(), o.tensor.Shape()
		dims := make([]C.int64_t, len(shape))
		for i, size := range shape {
			dims[i] = C.int64_t(size)
		}
		if o.shape == nil || !slices.Equal(o.shape, dims) {
			o.shape = unsafe.Slice(keep(&o.memory, dims), len(dims))
		}
		count := o.tensor.Len()
		*info = C.ort_cl_tensor_info{
			struct_size: info.struct_size,
			_type:       C.ort_cl_type(dtype),
			location:    flag(o.tensor.OnDevice()),
			rank:        C.size_t(len(shape)),
			shape:       unsafe.SliceData(o.shape),
			elements:    C.size_t(count),
			bytes:       C.size_t(dtype.Bytes(count)),
		}
	})
}

//export goTensorRead
func goTensorRead(handle *C.ort_cl_tensor, data unsafe.Pointer, bytes C.size_t) C.ort_cl_status {
	return enter(func(c *call) {
		t := c.tensor(handle, "tensor").get()
		elements := must(t.Bytes())
		if bytes != C.size_t(len(elements)) {
			reject("got room for %d bytes, but %v %v has %d", bytes, t.Type(), t.Shape(), len(elements))
		}
		copy(view[byte]((*byte)(data), bytes, "data"), elements)
	})
}

//export goTensorWrite
func goTensorWrite(handle *C.ort_cl_tensor, data C.const_data, bytes C.size_t) C.ort_cl_status {
	return enter(func(c *call) {
		status.Check(c.tensor(handle, "tensor").get().Write(view[byte]((*byte)(data), bytes, "data")))
	})
}

//export goTensorData
func goTensorData(handle *C.ort_cl_tensor, result *unsafe.Pointer) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "data")
		o := c.tensor(handle, "tensor")
		o.lock.Lock()
		defer o.lock.Unlock()
		if o.tensor.OnDevice() {
			reject("the tensor is on the device, where the host can't point; copy it with ort_cl_tensor_read")
		}
		if o.data == nil {
			o.moveToC(o.tensor.Type(), o.tensor.Shape(), must(o.tensor.Bytes()))
		}
		*result = o.data
	})
}

//export goTensorString
func goTensorString(handle *C.ort_cl_tensor, index C.size_t, result **C.char, length *C.size_t) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "text")
		value := element(must(c.tensor(handle, "tensor").get().Strings()), index, "strings")
		*result = C.CString(value)
		if length != nil {
			*length = C.size_t(len(value))
		}
	})
}

//export goTensorRelease
func goTensorRelease(handle *C.ort_cl_tensor) C.ort_cl_status {
	return enter(func(c *call) { withdraw[*tensorObject](c, handle, "tensor") })
}
