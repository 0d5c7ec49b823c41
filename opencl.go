package ortcl

import (
	"fmt"
	"slices"

	"github.com/ort-cl/ort_cl/clbackend"
	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
	"github.com/ort-cl/ort_cl/internal/refcount"
)

// OpenCL is a program's own cl_context, and an in-order cl_command_queue in it. A model that is loaded through it
// runs on that queue, whatever device the options name, and holds its own references to both. The zero value gives
// each model the context that the process keeps for its device.
type OpenCL struct {
	Context, Queue uintptr
}

// Open is the function Open, in this context.
func (c OpenCL) Open(path string, opts Options) (*Session, error) {
	return Config{OpenCL: c, Options: opts}.Open(path)
}

// OpenBytes is the function OpenBytes, in this context.
func (c OpenCL) OpenBytes(data []byte, externalDir string, opts Options) (*Session, error) {
	return Config{OpenCL: c, Options: opts}.OpenBytes(data, externalDir)
}

// Config is all that a model can be loaded with. The zero value gives the defaults.
type Config struct {
	OpenCL  OpenCL
	Options Options
	// Initializers are copied at load, in place of the model's weights of the same names, types and shapes.
	Initializers map[string]*Tensor
}

// Open is the function Open, with this configuration.
func (c Config) Open(path string) (*Session, error) {
	return compiledAhead(c.open(func() (*onnx.Model, error) { return onnx.Open(path) }))
}

// OpenBytes is the function OpenBytes, with this configuration.
func (c Config) OpenBytes(data []byte, externalDir string) (*Session, error) {
	return compiledAhead(c.open(func() (*onnx.Model, error) { return onnx.Parse(data, externalDir) }))
}

// compiledAhead applies the option compile_for to a session that has just been opened.
func compiledAhead(s *Session, err error) (*Session, error) {
	if err != nil {
		return nil, err
	}
	if err := s.engine.CompileAhead(); err != nil {
		s.Close()
		return nil, fmt.Errorf("compile_for: %w", err)
	}
	return s, nil
}

func (c Config) open(read func() (*onnx.Model, error)) (*Session, error) {
	parsed, err := options.Parse(c.Options)
	if err != nil {
		return nil, err
	}
	model, err := read()
	if err != nil {
		return nil, err
	}
	model.Graph.FixDimensions(parsed.Dimensions.Sizes())
	if err := replaceInitializers(model, c.Initializers); err != nil {
		model.Close()
		return nil, err
	}
	backend, err := c.OpenCL.backend(parsed)
	if err != nil {
		model.Close()
		return nil, err
	}
	engine, err := session.New(model, backend, parsed)
	if err != nil {
		backend.Close()
		model.Close()
		return nil, withPluginAdvice(err)
	}
	s := &Session{model: model, backend: backend, engine: engine}
	s.users = refcount.New(s.destroy)
	return s, nil
}

// withPluginAdvice says what to do about a model that needs more than ort_cl has.
func withPluginAdvice(err error) error {
	if CodeOf(err) != NotImplemented {
		return err
	}
	return fmt.Errorf("%w\nThe plugin for ONNX Runtime leaves such nodes to its CPU provider, and runs the rest on OpenCL: "+
		"use onnxruntime after ort_cl.register(default=True), or under `ort-cl launch`", err)
}

func (c OpenCL) backend(opts options.Options) (*clbackend.Backend, error) {
	if c == (OpenCL{}) {
		return clbackend.Open(opts)
	}
	context, err := cl.Adopt(c.Context, c.Queue)
	if err != nil {
		return nil, err
	}
	defer context.Release()
	return clbackend.OpenIn(context, opts)
}

// Alignment is what the offset of a tensor within a cl_mem must be a multiple of.
const Alignment = device.Alignment

// Wrap returns a device tensor over a cl_mem in the session's context, and holds a reference to it until Close.
func (s *Session) Wrap(dtype DType, shape []int, memory uintptr, offset int) (*Tensor, error) {
	size, err := Size(dtype, shape)
	if err != nil {
		return nil, err
	}
	if offset < 0 || offset%Alignment != 0 {
		return nil, status.Errorf(InvalidArgument, "the offset %d must be a multiple of %d, from 0", offset, Alignment)
	}
	return s.create(func() (*device.Value, error) {
		buffer, err := s.memory.Load().backend.Adopt(memory)
		if err != nil {
			return nil, err
		}
		if size > buffer.Size()-offset {
			defer buffer.Release()
			return nil, status.Errorf(InvalidArgument, "%v %v needs %d bytes from offset %d, but the cl_mem has %d", dtype, shape, size, offset, buffer.Size())
		}
		return &device.Value{Tensor: tensor.Tensor{Type: dtype, Shape: slices.Clone(shape)}, Region: device.Region{Buffer: buffer, Offset: offset}}, nil
	})
}
