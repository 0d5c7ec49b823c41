package main

// #include "bridge.h"
import "C"

import (
	"bytes"
	"fmt"
	"strings"

	ortcl "github.com/ort-cl/ort_cl"
	"github.com/ort-cl/ort_cl/core/onnx"
)

type sessionObject struct {
	*ortcl.Session
	values map[C.ort_cl_role][]C.ort_cl_value_info
	memory arena
}

func (o *sessionObject) destroy() {
	o.Close()
	o.memory.free()
}

func (c *call) session(handle *C.ort_cl_session) *sessionObject {
	return borrow[*sessionObject](c, handle, "session").object
}

func shareSession(session *ortcl.Session) shared[*sessionObject] {
	o := &sessionObject{Session: session}
	o.values = map[C.ort_cl_role][]C.ort_cl_value_info{
		C.ORT_CL_INPUT:                   o.describe(session.Inputs()),
		C.ORT_CL_OUTPUT:                  o.describe(session.Outputs()),
		C.ORT_CL_OVERRIDABLE_INITIALIZER: o.describe(session.Overridable()),
	}
	return share(o)
}

func (o *sessionObject) describe(values []ortcl.ValueInfo) []C.ort_cl_value_info {
	infos := make([]C.ort_cl_value_info, len(values))
	for i, value := range values {
		var sizes []C.int64_t
		var names []*C.char
		for _, dim := range value.Type.Shape {
			sizes, names = append(sizes, C.int64_t(dim.Size)), append(names, o.memory.text(dim.Name))
		}
		infos[i] = C.ort_cl_value_info{
			struct_size: C.sizeof_ort_cl_value_info,
			name:        o.memory.text(value.Name),
			onnx_type:   o.memory.text(onnxSpelling(&value.Type)),
			has_shape:   flag(value.Type.HasShape),
			rank:        C.size_t(len(sizes)),
			shape:       keep(&o.memory, sizes),
			dim_names:   keep(&o.memory, names),
		}
		if value.Type.Kind == onnx.TensorType {
			infos[i]._type = C.ort_cl_type(value.Type.Elem)
		}
	}
	return infos
}

// elementSpelling turns NumPy's names for element types into ONNX's.
var elementSpelling = strings.NewReplacer("float32", "float", "float64", "double", "_e2m1fn", "e2m1", "_e8m0fnu", "e8m0", "_", "")

func onnxSpelling(t *onnx.Type) string {
	elem := elementSpelling.Replace(t.Elem.String())
	switch t.Kind {
	case onnx.SequenceType:
		return fmt.Sprintf("seq(%s)", onnxSpelling(t.Inner))
	case onnx.OptionalType:
		return fmt.Sprintf("optional(%s)", onnxSpelling(t.Inner))
	case onnx.MapType:
		return fmt.Sprintf("map(%s,%s)", elem, onnxSpelling(t.Inner))
	default:
		return fmt.Sprintf("tensor(%s)", elem)
	}
}

func (o *sessionObject) valuesOf(role C.ort_cl_role) []C.ort_cl_value_info {
	values, known := o.values[role]
	if !known {
		reject("%d is not a role; use ORT_CL_INPUT, ORT_CL_OUTPUT or ORT_CL_OVERRIDABLE_INITIALIZER", role)
	}
	return values
}

//export goSessionCreate
func goSessionCreate(path *C.const_char, options *C.ort_cl_options, result **C.ort_cl_session) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "session")
		publish(result, shareSession(must(c.config(options).Open(text(path, "path")))))
	})
}

//export goSessionCreateFromMemory
func goSessionCreateFromMemory(data C.const_data, size C.size_t, externalDir *C.const_char, options *C.ort_cl_options,
	result **C.ort_cl_session,
) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "session")
		model := bytes.Clone(view[byte]((*byte)(data), size, "data"))
		publish(result, shareSession(must(c.config(options).OpenBytes(model, optionalText(externalDir)))))
	})
}

//export goModelFiles
func goModelFiles(path *C.const_char, result **C.char) C.ort_cl_status {
	return enter(func(*call) {
		clearResult(result, "json")
		*result = toJSON(map[string][]string{"external_data": append([]string{}, must(ortcl.ExternalFiles(text(path, "path")))...)})
	})
}

//export goSessionCount
func goSessionCount(handle *C.ort_cl_session, role C.ort_cl_role, count *C.size_t) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(count, "count")
		*count = C.size_t(len(c.session(handle).valuesOf(role)))
	})
}

//export goSessionDescribe
func goSessionDescribe(handle *C.ort_cl_session, role C.ort_cl_role, index C.size_t, info *C.ort_cl_value_info) C.ort_cl_status {
	return enter(func(c *call) {
		values := c.session(handle).valuesOf(role)
		checkStruct(info, "info")
		*info = element(values, index, "values with this role")
	})
}

//export goSessionMetadata
func goSessionMetadata(handle *C.ort_cl_session, result **C.char) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "json")
		*result = toJSON(c.session(handle).Metadata())
	})
}

//export goSessionStats
func goSessionStats(handle *C.ort_cl_session, result **C.char) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "json")
		*result = toJSON(must(c.session(handle).Stats()))
	})
}

//export goSessionRun
func goSessionRun(handle *C.ort_cl_session, inputNames *C.const_string, inputs *C.const_tensor, inputCount C.size_t,
	outputNames *C.const_string, outputs **C.ort_cl_tensor, outputCount C.size_t, cancel *C.ort_cl_cancel,
) C.ort_cl_status {
	return enter(func(c *call) {
		session := c.session(handle)
		feeds := c.feeds(inputNames, inputs, inputCount)
		var wanted []ortcl.Output
		names, slots := view[*C.char](outputNames, outputCount, "output_names"), view[uintptr](outputs, outputCount, "outputs")
		for i, slot := range slots {
			output := ortcl.Output{Name: text(names[i], "an output's name")}
			if slot != 0 {
				output.Into = borrow[*tensorObject](c, slot, "output "+output.Name).object.get()
			}
			wanted = append(wanted, output)
		}
		for i, result := range must(session.RunTo(c.context(cancel), feeds, wanted)) {
			if wanted[i].Into == nil {
				publish(&slots[i], shareTensor(result))
			}
		}
	})
}

func (c *call) feeds(inputNames *C.const_string, inputs *C.const_tensor, count C.size_t) map[string]*ortcl.Tensor {
	feeds := map[string]*ortcl.Tensor{}
	names := view[*C.char](inputNames, count, "input_names")
	for i, input := range view[uintptr](inputs, count, "inputs") {
		name := text(names[i], "an input's name")
		if feeds[name] != nil {
			reject("input %q is given twice", name)
		}
		feeds[name] = borrow[*tensorObject](c, input, "input "+name).object.get()
	}
	return feeds
}

//export goSessionRowsAreIndependent
func goSessionRowsAreIndependent(handle *C.ort_cl_session, inputNames *C.const_string, inputs *C.const_tensor, count C.size_t,
	result *C.int32_t,
) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "independent")
		*result = flag(must(c.session(handle).RowsAreIndependent(c.feeds(inputNames, inputs, count))))
	})
}

//export goSessionRelease
func goSessionRelease(handle *C.ort_cl_session) C.ort_cl_status {
	return enter(func(c *call) { withdraw[*sessionObject](c, handle, "session") })
}
