package main

// #include "bridge.h"
import "C"

import (
	"slices"
	"unsafe"

	ortcl "github.com/ort-cl/ort_cl"
	"github.com/ort-cl/ort_cl/core/status"
)

// The structs' sizes in API version 1.
const (
	firstConfigSize   = unsafe.Offsetof(C.ort_cl_generator_config{}.draft)
	firstSamplingSize = unsafe.Offsetof(C.ort_cl_sampling{}.bias_tokens)
)

type generatorObject struct {
	*ortcl.Generator
	config   C.ort_cl_generator_config
	defaults C.ort_cl_sampling
	memory   arena
}

func (o *generatorObject) destroy() {
	o.Close()
	o.memory.free()
}

func (c *call) generator(handle *C.ort_cl_generator) *generatorObject {
	return borrow[*generatorObject](c, handle, "generator").object
}

func shareGenerator(generator *ortcl.Generator) shared[*generatorObject] {
	o := &generatorObject{Generator: generator}
	config, defaults := generator.Config(), generator.Defaults()
	o.config = C.ort_cl_generator_config{
		struct_size:    C.sizeof_ort_cl_generator_config,
		config_dir:     o.memory.text(config.Dir),
		head_size:      C.int32_t(config.HeadSize),
		context_length: C.int32_t(config.ContextLength),
		draft:          o.memory.text(config.Draft),
		speculate:      C.int32_t(config.Speculate),
	}
	o.defaults = C.ort_cl_sampling{
		struct_size:        C.sizeof_ort_cl_sampling,
		max_new_tokens:     C.int32_t(defaults.MaxNewTokens),
		max_length:         C.int32_t(defaults.MaxLength),
		min_p:              C.float(defaults.MinP),
		top_k:              C.int32_t(defaults.TopK),
		temperature:        C.float(defaults.Temperature),
		top_p:              C.float(defaults.TopP),
		repetition_penalty: C.float(defaults.RepetitionPenalty),
		seed:               C.uint64_t(defaults.Seed),
		end_tokens:         (*C.int32_t)(unsafe.Pointer(keep(&o.memory, defaults.EndTokens))),
		end_token_count:    C.size_t(len(defaults.EndTokens)),
	}
	return share(o)
}

//export goGeneratorDescribe
func goGeneratorDescribe(handle *C.ort_cl_generator, config *C.ort_cl_generator_config) C.ort_cl_status {
	return enter(func(c *call) {
		writeGrown(config, c.generator(handle).config, firstConfigSize, "config")
	})
}

//export goGeneratorDefaults
func goGeneratorDefaults(handle *C.ort_cl_generator, sampling *C.ort_cl_sampling) C.ort_cl_status {
	return enter(func(c *call) {
		writeGrown(sampling, c.generator(handle).defaults, firstSamplingSize, "sampling")
	})
}

//export goGeneratorWarmUp
func goGeneratorWarmUp(handle *C.ort_cl_generator, cancel *C.ort_cl_cancel) C.ort_cl_status {
	return enter(func(c *call) { status.Check(c.generator(handle).WarmUp(c.context(cancel))) })
}

//export goGeneratorLogits
func goGeneratorLogits(handle *C.ort_cl_generator, prompt *C.const_int32, promptCount C.size_t, steps *C.const_int32,
	stepCount C.size_t, cancel *C.ort_cl_cancel, result **C.ort_cl_tensor,
) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "logits")
		rows := must(c.generator(handle).Logits(c.context(cancel), view[int32](prompt, promptCount, "prompt"),
			view[int32](steps, stepCount, "steps")))
		publish(result, shareTensor(must(ortcl.NewTensor([]int{len(rows), len(rows[0])}, slices.Concat(rows...)))))
	})
}

//export goGeneratorStats
func goGeneratorStats(handle *C.ort_cl_generator, result **C.char) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "json")
		*result = toJSON(must(c.generator(handle).Stats()))
	})
}

//export goGeneratorRelease
func goGeneratorRelease(handle *C.ort_cl_generator) C.ort_cl_status {
	return enter(func(c *call) { withdraw[*generatorObject](c, handle, "generator") })
}
