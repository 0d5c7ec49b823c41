package ortcl

import (
	"sync"

	"github.com/ort-cl/ort_cl/clbackend"
	"github.com/ort-cl/ort_cl/clbackend/cl"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/options"
	"github.com/ort-cl/ort_cl/core/session"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/internal/refcount"
)

// deviceMemory is what a device tensor belongs to. There is one for each OpenCL context in use, so every session in
// that context can read the tensor, and none has to stay loaded for it.
type deviceMemory struct {
	id      cl.ContextID
	backend *clbackend.Backend
	// engine has no model, and only copies.
	engine *session.Session
	// users is guarded by the lock of memories.
	users int
}

var memories = struct {
	sync.Mutex
	of map[cl.ContextID]*deviceMemory
}{of: map[cl.ContextID]*deviceMemory{}}

// memoryOf returns the memory of a back end's context, which the caller releases.
func memoryOf(b *clbackend.Backend) (*deviceMemory, error) {
	memories.Lock()
	defer memories.Unlock()
	id := b.Context().ID()
	if memories.of[id] == nil {
		opts := options.Options{Storage: "buffer", Overlays: "none"}
		backend, err := clbackend.OpenIn(b.Context(), opts)
		if err != nil {
			return nil, err
		}
		engine, err := session.New(&onnx.Model{Graph: &onnx.Graph{}}, backend, opts)
		if err != nil {
			backend.Close()
			return nil, err
		}
		memories.of[id] = &deviceMemory{id: id, backend: backend, engine: engine}
	}
	memories.of[id].users++
	return memories.of[id], nil
}

func (m *deviceMemory) release() {
	memories.Lock()
	m.users--
	unused := m.users == 0
	if unused {
		delete(memories.of, m.id)
	}
	memories.Unlock()
	if unused {
		m.engine.Close()
		m.backend.Close()
	}
}

// adopt wraps a new value. The caller is one of the memory's users.
func (m *deviceMemory) adopt(value *device.Value) *Tensor {
	memories.Lock()
	defer memories.Unlock()
	m.users++
	return &Tensor{value, m, refcount.New(func() {
		value.Release()
		m.release()
	})}
}

// Upload copies a host tensor to the device that this configuration would give a session.
func (c Config) Upload(t *Tensor) (*Tensor, error) {
	if err := checkUpload(t); err != nil {
		return nil, err
	}
	parsed, err := options.Parse(c.Options)
	if err != nil {
		return nil, err
	}
	backend, err := c.OpenCL.backend(parsed)
	if err != nil {
		return nil, err
	}
	defer backend.Close()
	memory, err := memoryOf(backend)
	if err != nil {
		return nil, err
	}
	defer memory.release()
	value, err := memory.engine.Upload(&t.value.Tensor)
	if err != nil {
		return nil, err
	}
	return memory.adopt(value), nil
}

func checkUpload(t *Tensor) error {
	if t.OnDevice() {
		return status.Errorf(InvalidArgument, "the tensor is already on a device")
	}
	_, err := Size(t.Type(), t.value.Shape)
	return err
}
