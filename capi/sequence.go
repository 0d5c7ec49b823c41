package main

// #include "bridge.h"
import "C"

import ortcl "github.com/ort-cl/ort_cl"

//export goSequenceCreate
func goSequenceCreate(items *C.const_tensor, count C.size_t, result **C.ort_cl_tensor) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "sequence")
		var tensors []*ortcl.Tensor
		for _, item := range view[uintptr](items, count, "items") {
			tensors = append(tensors, borrow[*tensorObject](c, item, "an item").object.get())
		}
		publish(result, shareTensor(must(ortcl.NewSequence(tensors...))))
	})
}

//export goSequenceItem
func goSequenceItem(handle *C.ort_cl_tensor, index C.size_t, result **C.ort_cl_tensor) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "item")
		publish(result, shareTensor(must(c.tensor(handle, "sequence").get().Item(int(index)))))
	})
}
