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
	// owner is its generator, or the batch that it is a part of.
	owner interface{ release() }
}

func (o *streamObject) destroy() {
	o.Close()
	o.owner.release()
}

func (c *call) stream(handle *C.ort_cl_stream) *streamObject {
	return borrow[*streamObject](c, handle, "stream").object
}

func samplingOf(given *C.const_sampling) ortcl.Sampling {
	s := readGrown((*C.ort_cl_sampling)(unsafe.Pointer(given)), firstSamplingSize, "sampling")
	biases, values := map[int32]float32{}, view[float32](s.bias_values, s.bias_count, "sampling.bias_values")
	for i, token := range view[int32](s.bias_tokens, s.bias_count, "sampling.bias_tokens") {
		biases[token] += values[i]
	}
	return ortcl.Sampling{
		MaxNewTokens:      int(s.max_new_tokens),
		MaxLength:         int(s.max_length),
		TopK:              int(s.top_k),
		Temperature:       float32(s.temperature),
		TopP:              float32(s.top_p),
		MinP:              float32(s.min_p),
		RepetitionPenalty: float32(s.repetition_penalty),
		PresencePenalty:   float32(s.presence_penalty),
		FrequencyPenalty:  float32(s.frequency_penalty),
		LogitBias:         biases,
		Seed:              uint64(s.seed),
		RandomSeed:        s.random_seed != 0,
		EndTokens:         view[int32](s.end_tokens, s.end_token_count, "sampling.end_tokens"),
		Logprobs:          s.logprobs != 0,
		Alternatives:      int(s.alternatives),
		Constrained:       s.constrained != 0,
	}
}

func (c *call) start(handle *C.ort_cl_generator, prompts [][]int32, given *C.const_sampling, cancel *C.ort_cl_cancel) shared[*streamObject] {
	generator := borrow[*generatorObject](c, handle, "generator")
	sampling := generator.object.Defaults()
	if given != nil {
		sampling = samplingOf(given)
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

//export goStreamOfPrompt
func goStreamOfPrompt(handle *C.ort_cl_stream, index C.size_t, result **C.ort_cl_stream) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "stream")
		batch := borrow[*streamObject](c, handle, "batch")
		own := must(batch.object.Prompt(int(index)))
		publish(result, share(&streamObject{own, batch.retain()}))
	})
}

//export goStreamNext
func goStreamNext(handle *C.ort_cl_stream, result *C.int32_t) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "token")
		*result = C.ORT_CL_END_OF_STREAM
		token, _, err := c.stream(handle).Next()
		status.Check(err)
		*result = C.int32_t(token)
	})
}

//export goStreamNextBatch
func goStreamNextBatch(handle *C.ort_cl_stream, tokens *C.int32_t, count C.size_t) C.ort_cl_status {
	return enter(func(c *call) { must(c.stream(handle).NextBatch(view[int32](tokens, count, "tokens"))) })
}

//export goStreamRead
func goStreamRead(handle *C.ort_cl_stream, tokens *C.int32_t, capacity C.size_t, count *C.size_t) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(count, "count")
		*count = C.size_t(must(c.stream(handle).Read(view[int32](tokens, capacity, "tokens"))))
	})
}

//export goStreamFinishReason
func goStreamFinishReason(handle *C.ort_cl_stream, reason *C.ort_cl_finish_reason) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(reason, "reason")
		*reason = C.ort_cl_finish_reason(must(c.stream(handle).FinishReason()))
	})
}

//export goStreamReused
func goStreamReused(handle *C.ort_cl_stream, count *C.size_t) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(count, "count")
		*count = C.size_t(must(c.stream(handle).Reused()))
	})
}

//export goStreamLogprobs
func goStreamLogprobs(handle *C.ort_cl_stream, index C.size_t, result *C.ort_cl_logprob, capacity C.size_t, count *C.size_t) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(count, "count")
		*count = C.size_t(copy(view[ortcl.Logprob](result, capacity, "logprobs"), must(c.stream(handle).Logprobs(int(index)))))
	})
}

//export goStreamAllow
func goStreamAllow(handle *C.ort_cl_stream, mask *C.const_uint32, words C.size_t) C.ort_cl_status {
	return enter(func(c *call) { status.Check(c.stream(handle).Allow(view[uint32](mask, words, "mask"))) })
}

//export goStreamRelease
func goStreamRelease(handle *C.ort_cl_stream) C.ort_cl_status {
	return enter(func(c *call) {
		if handle != nil {
			c.stream(handle).Close() // which wakes a thread that is waiting for a token
		}
		withdraw[*streamObject](c, handle, "stream")
	})
}
