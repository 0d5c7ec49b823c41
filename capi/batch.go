package main

// #include "bridge.h"
import "C"

import "unsafe"

//export goGeneratorStartBatch
func goGeneratorStartBatch(handle *C.ort_cl_generator, firsts *C.const_int32_list, lengths *C.const_size, count C.size_t,
	given *C.const_sampling, cancel *C.ort_cl_cancel, result **C.ort_cl_stream,
) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "stream")
		var prompts [][]int32
		for i, first := range view[*C.int32_t](firsts, count, "prompts") {
			prompts = append(prompts, view[int32](first, view[C.size_t](lengths, count, "lengths")[i], "a prompt"))
		}
		publish(result, c.start(handle, prompts, given, cancel))
	})
}

func (c *call) start(handle *C.ort_cl_generator, prompts [][]int32, given *C.const_sampling, cancel *C.ort_cl_cancel) shared[*streamObject] {
	generator := borrow[*generatorObject](c, handle, "generator")
	sampling := generator.object.Defaults()
	if given != nil {
		sampling = samplingOf((*C.ort_cl_sampling)(unsafe.Pointer(given)))
	}
	stream := must(generator.object.StartBatch(c.context(cancel), prompts, sampling))
	return share(&streamObject{stream, generator.retain()})
}

//export goStreamNextBatch
func goStreamNextBatch(handle *C.ort_cl_stream, tokens *C.int32_t, count C.size_t) C.ort_cl_status {
	return enter(func(c *call) {
		_, err := borrow[*streamObject](c, handle, "stream").object.NextBatch(view[int32](tokens, count, "tokens"))
		check(err)
	})
}
