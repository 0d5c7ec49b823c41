package main

// #include "bridge.h"
import "C"

import (
	"context"
	"slices"
	"sync"

	ortcl "github.com/ort-cl/ort_cl"
)

type bindingObject struct {
	lock    sync.Mutex
	session shared[*sessionObject]
	inputs  tensorSet
	// outputs lists every bound output. targets has those that are written into a tensor of the caller's.
	outputs          []ortcl.Output
	targets, results tensorSet
}

func (o *bindingObject) destroy() {
	o.inputs.clear()
	o.targets.clear()
	o.results.clear()
	o.session.release()
}

// tensorSet keeps named tensors alive.
type tensorSet map[string]shared[*tensorObject]

// put takes over the caller's use of t.
func (s tensorSet) put(name string, t shared[*tensorObject]) {
	s.remove(name)
	s[name] = t
}

func (s tensorSet) remove(name string) {
	if t, present := s[name]; present {
		delete(s, name)
		t.release()
	}
}

func (s tensorSet) clear() {
	for name := range s {
		s.remove(name)
	}
}

// known returns name if the model has such a value, so that a misspelling is reported where it was made.
func known(name *C.const_char, role string, values ...ortcl.ValueInfo) string {
	wanted := text(name, "name")
	if slices.ContainsFunc(values, func(value ortcl.ValueInfo) bool { return value.Name == wanted }) {
		return wanted
	}
	names := make([]string, len(values))
	for i, value := range values {
		names[i] = value.Name
	}
	reject("the model has no %s %q; it has %q", role, wanted, names)
	return ""
}

func (o *bindingObject) bindOutput(name *C.const_char, onDevice bool) string {
	output := ortcl.Output{Name: known(name, "output", o.session.object.Outputs()...), OnDevice: onDevice}
	o.outputs = append(slices.DeleteFunc(o.outputs, func(old ortcl.Output) bool { return old.Name == output.Name }), output)
	o.targets.remove(output.Name)
	return output.Name
}

func (o *bindingObject) run(ctx context.Context) {
	o.results.clear()
	if len(o.outputs) == 0 {
		reject("no output is bound; call ort_cl_binding_set_output or ort_cl_binding_request_output")
	}
	feeds := make(map[string]*ortcl.Tensor, len(o.inputs))
	for name, input := range o.inputs {
		feeds[name] = input.object.get()
	}
	wanted := slices.Clone(o.outputs)
	for i, output := range wanted {
		if target, bound := o.targets[output.Name]; bound {
			wanted[i].Into = target.object.get()
		}
	}
	for i, result := range must(o.session.object.RunTo(ctx, feeds, wanted)) {
		name := wanted[i].Name
		if wanted[i].Into != nil {
			o.results.put(name, o.targets[name].retain())
		} else {
			o.results.put(name, shareTensor(result))
		}
	}
}

func enterBinding(handle *C.ort_cl_binding, body func(*call, *bindingObject)) C.ort_cl_status {
	return enter(func(c *call) { c.withBinding(handle, body) })
}

func (c *call) withBinding(handle *C.ort_cl_binding, body func(*call, *bindingObject)) {
	o := borrow[*bindingObject](c, handle, "binding").object
	o.lock.Lock()
	defer o.lock.Unlock()
	body(c, o)
}

//export goBindingCreate
func goBindingCreate(session *C.ort_cl_session, result **C.ort_cl_binding) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "binding")
		owner := borrow[*sessionObject](c, session, "session").retain()
		publish(result, share(&bindingObject{session: owner, inputs: tensorSet{}, targets: tensorSet{}, results: tensorSet{}}))
	})
}

//export goBindingSetInput
func goBindingSetInput(handle *C.ort_cl_binding, name *C.const_char, tensor *C.ort_cl_tensor) C.ort_cl_status {
	return enterBinding(handle, func(c *call, o *bindingObject) {
		input := known(name, "input", slices.Concat(o.session.object.Inputs(), o.session.object.Overridable())...)
		o.inputs.put(input, borrow[*tensorObject](c, tensor, "tensor").retain())
	})
}

//export goBindingSetOutput
func goBindingSetOutput(handle *C.ort_cl_binding, name *C.const_char, tensor *C.ort_cl_tensor) C.ort_cl_status {
	return enterBinding(handle, func(c *call, o *bindingObject) {
		target := borrow[*tensorObject](c, tensor, "tensor")
		output := o.bindOutput(name, target.object.get().OnDevice())
		o.targets.put(output, target.retain())
	})
}

//export goBindingRequestOutput
func goBindingRequestOutput(handle *C.ort_cl_binding, name *C.const_char, location C.ort_cl_location) C.ort_cl_status {
	return enterBinding(handle, func(_ *call, o *bindingObject) {
		if location != C.ORT_CL_HOST && location != C.ORT_CL_DEVICE {
			reject("%d is not a location; use ORT_CL_HOST or ORT_CL_DEVICE", location)
		}
		o.bindOutput(name, location == C.ORT_CL_DEVICE)
	})
}

//export goBindingClear
func goBindingClear(handle *C.ort_cl_binding, role C.ort_cl_role) C.ort_cl_status {
	return enterBinding(handle, func(_ *call, o *bindingObject) {
		switch role {
		case C.ORT_CL_INPUT:
			o.inputs.clear()
		case C.ORT_CL_OUTPUT:
			o.outputs = nil
			o.targets.clear()
			o.results.clear()
		default:
			reject("a binding has no role %d; use ORT_CL_INPUT or ORT_CL_OUTPUT", role)
		}
	})
}

//export goBindingRun
func goBindingRun(handle *C.ort_cl_binding, cancel *C.ort_cl_cancel) C.ort_cl_status {
	return enterBinding(handle, func(c *call, o *bindingObject) { o.run(c.context(cancel)) })
}

//export goBindingOutput
func goBindingOutput(handle *C.ort_cl_binding, name *C.const_char, result **C.ort_cl_tensor) C.ort_cl_status {
	return enter(func(c *call) {
		clearResult(result, "tensor")
		c.withBinding(handle, func(_ *call, o *bindingObject) {
			wanted := text(name, "name")
			output, present := o.results[wanted]
			if !present {
				reject("the last run gave no output %q; bind it, and call ort_cl_binding_run", wanted)
			}
			publish(result, output.retain())
		})
	})
}

//export goBindingRelease
func goBindingRelease(handle *C.ort_cl_binding) C.ort_cl_status {
	return enter(func(c *call) { withdraw[*bindingObject](c, handle, "binding") })
}
