package ortcl

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/ort-cl/ort_cl/clbackend"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
	"github.com/ort-cl/ort_cl/internal/refcount"
)

// Session is a model that is loaded on a device.
type Session struct {
	model   *onnx.Model
	backend *clbackend.Backend
	engine  *session.Session
	users   *refcount.Count
	// memory is nil until the session makes a device tensor.
	memory atomic.Pointer[deviceMemory]
}

// ValueInfo is the name and declared type of an input or output.
type ValueInfo = onnx.ValueInfo

// Stats are counted facts about a session and its last run.
type Stats = session.Stats

// Metadata is what a model says about itself.
type Metadata struct {
	Producer    string            `json:"producer_name"`
	GraphName   string            `json:"graph_name"`
	Domain      string            `json:"domain"`
	Description string            `json:"description"`
	Version     int64             `json:"version"`
	Custom      map[string]string `json:"custom_metadata_map"`
	// HasLoops says that a run may never end unless it is cancelled.
	HasLoops bool `json:"has_loops"`
}

// Open loads a model. Rewriting its files in place before a run has uploaded their weights makes that run fail.
func Open(path string, opts Options) (*Session, error) { return OpenCL{}.Open(path, opts) }

// OpenBytes loads a model from memory, which must stay unchanged while the session is open. externalDir is the folder
// of its external data, and may be empty.
func OpenBytes(data []byte, externalDir string, opts Options) (*Session, error) {
	return OpenCL{}.OpenBytes(data, externalDir, opts)
}

// ExternalFiles lists the files that hold a model's external data, relative to its folder. It needs no device.
func ExternalFiles(path string) ([]string, error) {
	model, err := onnx.Open(path)
	if err != nil {
		return nil, err
	}
	defer model.Close()
	return model.ExternalFiles(), nil
}

// Close refuses further runs. It frees the model once running ones have ended. Its device tensors stay usable.
func (s *Session) Close() { s.users.Close() }

// Inputs describes the inputs that a run needs. Don't change the result.
func (s *Session) Inputs() []ValueInfo { return s.model.Graph.Inputs }

// Overridable describes the initialisers that the model also lists as inputs. Don't change the result.
func (s *Session) Overridable() []ValueInfo { return s.model.Graph.Overridable }

// Outputs describes the outputs. Don't change the result.
func (s *Session) Outputs() []ValueInfo { return s.model.Graph.Outputs }

// Metadata returns what the model says about itself.
func (s *Session) Metadata() Metadata {
	m := s.model
	return Metadata{m.Producer, m.Graph.Name, m.Domain, m.Description, m.Version, maps.Clone(m.Metadata), m.HasLoops()}
}

// Stats returns counted facts about the session and its last run.
func (s *Session) Stats() (Stats, error) {
	if !s.users.Acquire() {
		return Stats{}, errClosed("session")
	}
	defer s.users.Release()
	return s.engine.Stats(), nil
}

// Upload copies a host tensor to the session's device.
func (s *Session) Upload(t *Tensor) (*Tensor, error) {
	if err := checkUpload(t); err != nil {
		return nil, err
	}
	return s.create(func() (*device.Value, error) { return s.engine.Upload(&t.value.Tensor) })
}

// Allocate returns a device tensor for a run to write.
func (s *Session) Allocate(dtype DType, shape []int) (*Tensor, error) {
	if _, err := Size(dtype, shape); err != nil {
		return nil, err
	}
	return s.create(func() (*device.Value, error) { return s.engine.Allocate(dtype, slices.Clone(shape)) })
}

func (s *Session) create(newValue func() (*device.Value, error)) (*Tensor, error) {
	if !s.users.Acquire() {
		return nil, errClosed("session")
	}
	defer s.users.Release()
	if err := s.openMemory(); err != nil {
		return nil, err
	}
	value, err := newValue()
	if err != nil {
		return nil, err
	}
	return s.adopt(value), nil
}

func (s *Session) openMemory() error {
	if s.memory.Load() != nil {
		return nil
	}
	memory, err := memoryOf(s.backend)
	if err == nil && !s.memory.CompareAndSwap(nil, memory) {
		memory.release()
	}
	return err
}

// adopt wraps a new value. One on the device needs openMemory first.
func (s *Session) adopt(value *device.Value) *Tensor {
	if !value.OnDevice() {
		return &Tensor{value: value}
	}
	return s.memory.Load().adopt(value)
}

func (s *Session) destroy() {
	s.engine.Close()
	if memory := s.memory.Load(); memory != nil {
		memory.release()
	}
	s.backend.Close()
	s.model.Close()
}

// Run returns the named outputs on the host, or all of them when none is named.
func (s *Session) Run(ctx context.Context, inputs map[string]*Tensor, names ...string) ([]*Tensor, error) {
	var outputs []Output
	for _, name := range names {
		outputs = append(outputs, Output{Name: name})
	}
	if len(names) == 0 {
		for _, info := range s.Outputs() {
			outputs = append(outputs, Output{Name: info.Name})
		}
	}
	return s.RunTo(ctx, inputs, outputs)
}

// Output says where a run puts one of its results.
type Output struct {
	Name string
	// OnDevice asks for a new device tensor, which the caller closes.
	OnDevice bool
	// Into, if set, is written and returned. Giving a past input's device tensor makes a KV cache grow in place.
	Into *Tensor
}

// RunTo is Run with a choice of where each output goes.
func (s *Session) RunTo(ctx context.Context, inputs map[string]*Tensor, outputs []Output) (results []*Tensor, err error) {
	if !s.users.Acquire() {
		return nil, errClosed("session")
	}
	held := loans{s.users}
	defer held.release()
	feeds := make(map[string]*device.Value, len(inputs))
	for name, input := range inputs {
		if feeds[name], err = held.borrow(s, input); err != nil {
			return nil, fmt.Errorf("input %q: %w", name, err)
		}
	}
	wanted := make([]session.Output, len(outputs))
	for i, output := range outputs {
		wanted[i] = session.Output{Name: output.Name, OnDevice: output.OnDevice}
		if output.Into != nil {
			wanted[i].Into, err = held.borrow(s, output.Into)
		} else if output.OnDevice {
			err = s.openMemory()
		}
		if err != nil {
			return nil, fmt.Errorf("output %q: %w", output.Name, err)
		}
	}
	values, err := s.engine.Run(ctx, feeds, wanted)
	if err != nil {
		return nil, err
	}
	results = make([]*Tensor, len(outputs))
	for i, output := range outputs {
		results[i] = output.Into
		if output.Into == nil {
			results[i] = s.adopt(values[i])
		} else if wanted[i].Into != output.Into.value && err == nil {
			err = output.Into.Write(wanted[i].Into.Data)
		}
	}
	if err != nil {
		for i, output := range outputs {
			if output.Into == nil {
				results[i].Close()
			}
		}
		return nil, err
	}
	return results, nil
}

// loans keeps what a run uses from being freed under it.
type loans []*refcount.Count

var warnOfOtherDevice = sync.OnceFunc(func() {
	status.Logf(status.Warning, "a tensor is on another device or context than its session, so each run copies it through the host")
})

// borrow returns the tensor's own value, or a copy on the host if the session can't reach that.
func (l *loans) borrow(s *Session, t *Tensor) (*device.Value, error) {
	switch {
	case t == nil:
		return nil, status.Errorf(InvalidArgument, "the tensor is nil")
	case !t.OnDevice():
		return t.value, nil
	case t.memory.id != s.backend.Context().ID():
		warnOfOtherDevice()
		data, err := t.Bytes()
		return &device.Value{Tensor: tensor.Tensor{Type: t.Type(), Shape: t.Shape(), Data: data}}, err
	case !t.users.Acquire():
		return nil, errClosed("tensor")
	}
	*l = append(*l, t.users)
	return t.value, nil
}

func (l *loans) release() {
	for _, users := range *l {
		users.Release()
	}
}
