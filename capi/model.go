package main

// #include "bridge.h"
import "C"

import (
	ortcl "github.com/ort-cl/ort_cl"
)

func choiceOf(given *C.const_model_choice) ortcl.ModelChoice {
	if given == nil {
		return ortcl.ModelChoice{}
	}
	checkStruct(given, "choice")
	return ortcl.ModelChoice{Variant: optionalText(given.variant), Precision: optionalText(given.precision), Adapter: optionalText(given.adapter)}
}

//export goModelSelect
func goModelSelect(files *C.const_string, count C.size_t, choice *C.const_model_choice, result **C.char) C.ort_cl_status {
	return enter(func(*call) {
		clearResult(result, "json")
		var names []string
		for _, name := range view[*C.char](files, count, "names") {
			names = append(names, text(name, "a file's name"))
		}
		*result = toJSON(must(ortcl.SelectModel(names, choiceOf(choice))))
	})
}

//export goModelDescribe
func goModelDescribe(path *C.const_char, choice *C.const_model_choice, result **C.char) C.ort_cl_status {
	return enter(func(*call) {
		clearResult(result, "json")
		*result = toJSON(must(ortcl.DescribeModel(text(path, "path"), choiceOf(choice))))
	})
}

//export goModelConvert
func goModelConvert(source, out *C.const_char, choice *C.const_model_choice, how *C.const_conversion, options *C.ort_cl_options,
	cancel *C.ort_cl_cancel,
) C.ort_cl_status {
	return enter(func(c *call) {
		conversion := ortcl.Conversion{ModelChoice: choiceOf(choice)}
		_, conversion.Options = c.options(options)
		if how != nil {
			checkStruct(how, "conversion")
			conversion.RandomWeights, conversion.Seed = how.random_weights != 0, uint64(how.seed)
			conversion.Calibration = view[int32](how.calibration, how.calibration_count, "calibration")
		}
		must(ortcl.Convert(c.context(cancel), text(source, "source"), text(out, "out"), conversion))
	})
}

//export goGeneratorCreate
func goGeneratorCreate(path *C.const_char, options *C.ort_cl_options, given *C.const_generator_config, result **C.ort_cl_generator) C.ort_cl_status {
	return goGeneratorCreateChosen(path, nil, options, given, nil, result)
}

//export goGeneratorCreateChosen
func goGeneratorCreateChosen(path *C.const_char, choice *C.const_model_choice, options *C.ort_cl_options, given *C.const_generator_config,
	cancel *C.ort_cl_cancel, result **C.ort_cl_generator,
) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "generator")
		var config ortcl.GeneratorConfig
		if given != nil {
			own := readGrown(given, firstConfigSize, "config")
			config.Dir, config.HeadSize, config.ContextLength = optionalText(own.config_dir), int(own.head_size), int(own.context_length)
			config.Draft, config.DraftChoice, config.Speculate = optionalText(own.draft), choiceOf(own.draft_choice), int(own.speculate)
		}
		opencl, values := c.options(options)
		publish(result, shareGenerator(must(opencl.OpenChosenGenerator(c.context(cancel), text(path, "path"), choiceOf(choice), values, config))))
	})
}
