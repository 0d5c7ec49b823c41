package main

// #include "bridge.h"
import "C"

import (
	"unsafe"

	ortcl "github.com/ort-cl/ort_cl"
	"github.com/ort-cl/ort_cl/core/status"
)

type streamObject struct {
	*ortcl.Stream
	generator shared[*generatorObject]
}

func (o *streamObject) destroy() {
	o.Close()
	o.generator.release()
}

func samplingOf(s *C.ort_cl_sampling) ortcl.Sampling {
	checkStruct(s, "sampling")
	return ortcl.Sampling{
		MaxNewTokens:      int(s.max_new_tokens),
		TopK:              int(s.top_k),
		Temperature:       float32(s.temperature),
		TopP:              float32(s.top_p),
		RepetitionPenalty: float32(s.repetition_penalty),
		Seed:              uint64(s.seed),
		EndTokens:         view[int32](s.end_tokens, s.end_token_count, "sampling.end_tokens"),
	}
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

//export goGeneratorStart
func goGeneratorStart(handle *C.ort_cl_generator, prompt *C.const_int32, promptCount C.size_t, given *C.const_sampling,
	cancel *C.ort_cl_cancel, result **C.ort_cl_stream,
) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "stream")
		publish(result, c.start(handle, [][]int32{view[int32](prompt, promptCount, "prompt")}, given, cancel))
	})
}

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

//export goStreamNext
func goStreamNext(handle *C.ort_cl_stream, result *C.int32_t) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "token")
		*result = C.ORT_CL_END_OF_STREAM
		token, ok, err := borrow[*streamObject](c, handle, "stream").object.Next()
		if status.Check(err); ok {
			*result = C.int32_t(token)
		}
	})
}

//export goStreamNextBatch
func goStreamNextBatch(handle *C.ort_cl_stream, tokens *C.int32_t, count C.size_t) C.ort_cl_status {
	return enter(func(c *call) {
		_, err := borrow[*streamObject](c, handle, "stream").object.NextBatch(view[int32](tokens, count, "tokens"))
		status.Check(err)
	})
}

//export goStreamRelease
func goStreamRelease(handle *C.ort_cl_stream) C.ort_cl_status {
	return enter(func(c *call) { withdraw[*streamObject](c, handle, "stream") })
}
