package session

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A namedProgram is the model as a function from some of its inputs to some of its outputs.
type namedProgram struct {
	*Program
	inputs, outputs []string
}

// withEmptyOptionals fills in the optional inputs that were left out.
func (s *Session) withEmptyOptionals(inputs map[string]*device.Value) map[string]*device.Value {
	for _, declared := range s.model.Graph.Inputs {
		if declared.Type.Kind == onnx.OptionalType && inputs[declared.Name] == nil {
			inputs = maps.Collect(maps.All(inputs))
			inputs[declared.Name] = &device.Value{Tensor: tensor.Tensor{Type: tensor.None}}
		}
	}
	return inputs
}

func (s *Session) programFor(inputs map[string]*device.Value, outputs []Output) (*Program, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	known, found := s.programs.Find(func(p namedProgram) bool {
		return len(p.inputs) == len(inputs) && !slices.ContainsFunc(p.inputs, func(name string) bool { return inputs[name] == nil }) &&
			slices.EqualFunc(p.outputs, outputs, func(name string, output Output) bool { return name == output.Name })
	})
	if found {
		return known.Program, nil
	}

	graph := s.model.Graph
	declared := slices.Clone(graph.Inputs)
	for _, input := range graph.Overridable {
		if inputs[input.Name] != nil {
			declared = append(declared, input)
		}
	}
	named := namedProgram{inputs: namesOf(declared)}
	for _, output := range outputs {
		named.outputs = append(named.outputs, output.Name)
	}
	if err := checkNames(slices.Sorted(maps.Keys(inputs)), named, namesOf(graph.Outputs)); err != nil {
		return nil, err
	}
	named.Program = NewProgram(declared, func(t *Trace, values []ir.Value) ([]ir.Value, error) {
		byName := map[string]ir.Value{}
		for i, name := range named.inputs {
			byName[name] = values[i]
		}
		return t.Model(byName, named.outputs)
	})
	named.appender = appenderOf(named.Program, named.outputs, graph.Outputs)
	s.programs.Add(named, mostRecent)
	return named.Program, nil
}

func namesOf(values []onnx.ValueInfo) []string {
	names := make([]string, len(values))
	for i, value := range values {
		names[i] = value.Name
	}
	return names
}

func checkNames(given []string, wanted namedProgram, outputs []string) error {
	if extra := without(given, wanted.inputs); extra != nil {
		return status.Errorf(status.InvalidArgument, "the model has no input %s; its inputs are %s", quoted(extra), quoted(wanted.inputs))
	}
	if missing := without(wanted.inputs, given); missing != nil {
		return status.Errorf(status.InvalidArgument, "required inputs are missing: %s", quoted(missing))
	}
	if extra := without(wanted.outputs, outputs); extra != nil {
		return status.Errorf(status.InvalidArgument, "the model has no output %s; its outputs are %s", quoted(extra), quoted(outputs))
	}
	return nil
}

func without(names, others []string) (rest []string) {
	for _, name := range names {
		if !slices.Contains(others, name) {
			rest = append(rest, name)
		}
	}
	return rest
}

func quoted(names []string) string {
	const shown = 8
	var words []string
	for _, name := range names[:min(len(names), shown)] {
		words = append(words, fmt.Sprintf("%q", name))
	}
	if len(names) > shown {
		words = append(words, fmt.Sprintf("and %d more", len(names)-shown))
	}
	return strings.Join(words, ", ")
}

func checkType(want onnx.Type, v *tensor.Tensor) error {
	fits := func(dim onnx.Dim, size int) bool { return dim.Size < 0 || dim.Size == size }
	advice := ""
	switch {
	case want.Kind == onnx.OptionalType && v.Type == tensor.None:
		return nil
	case want.Kind == onnx.OptionalType:
		return checkType(*want.Inner, v)
	case want.Kind == onnx.SequenceType && v.Type == tensor.Sequence:
		for i, item := range v.Items {
			// Exporters declare one shape for items that differ, and ONNX Runtime lets them.
			if err := checkType(onnx.Type{Elem: want.Inner.Elem}, item); err != nil {
				return fmt.Errorf("item %d: %w", i, err)
			}
		}
		return nil
	case want.Kind == onnx.SequenceType || !v.Type.Valid():
	case want.Elem != tensor.Undefined && v.Type != want.Elem:
		advice = fmt.Sprintf("; convert it to %v", want.Elem)
	case !want.HasShape || slices.EqualFunc(want.Shape, v.Shape, fits):
		return nil
	case len(want.Shape) == 0 && v.Len() == 1: // Programs pass a scalar with shape [1], and ONNX Runtime runs it as it is.
		return nil
	}
	return fmt.Errorf("got %s, want %v%s", describe(v.Type, v.Shape), want, advice)
}

func describe(t tensor.DType, shape []int) string {
	if !t.Valid() {
		return t.String()
	}
	return fmt.Sprintf("%v %s", t, strings.ReplaceAll(fmt.Sprint(shape), " ", ","))
}
