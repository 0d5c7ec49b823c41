package session

import (
	"context"
	"slices"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Allocate returns a device value whose elements are undefined.
func (s *Session) Allocate(t tensor.DType, shape []int) (*device.Value, error) {
	v := &device.Value{Tensor: tensor.Tensor{Type: t, Shape: shape}}
	buffer, err := s.device.Alloc(plan.Align(v.Bytes(), device.Alignment))
	if err != nil {
		return nil, err
	}
	v.Region.Buffer = buffer
	return v, nil
}

// Upload copies a tensor to the device.
func (s *Session) Upload(t *tensor.Tensor) (*device.Value, error) {
	v, err := s.Allocate(t.Type, t.Shape)
	if err != nil {
		return nil, err
	}
	if err := s.withWorker(context.Background(), func(w *Worker) error { return w.Queue.Write(v.Region, t.Data) }); err != nil {
		v.Release()
		return nil, err
	}
	return v, nil
}

// Write replaces the elements of a device value.
func (s *Session) Write(v *device.Value, data []byte) error {
	if v.Owner == nil {
		return s.withWorker(context.Background(), func(w *Worker) error { return w.Queue.Write(v.Region, data) })
	}
	// Other values share its KV cache.
	own, err := s.Upload(&tensor.Tensor{Type: v.Type, Shape: v.Shape, Data: data})
	if err == nil {
		v.Release()
		*v = *own
	}
	return err
}

// Download copies a device value to the host.
func (s *Session) Download(v *device.Value) (host *tensor.Tensor, err error) {
	err = s.withWorker(context.Background(), func(w *Worker) error {
		if v.Owner != nil {
			if v, err = w.denseCopy(v); err != nil {
				return err
			}
			defer v.Release()
		}
		host, err = w.Contents(v)
		return err
	})
	return host, err
}

// hostCopy returns a copy of any value that shares no memory with it.
func (w *Worker) hostCopy(v *device.Value) (*tensor.Tensor, error) {
	if v.OnDevice() {
		return w.Contents(v)
	}
	host := &tensor.Tensor{Type: v.Type, Shape: slices.Clone(v.Shape), Data: slices.Clone(v.Data), Strings: slices.Clone(v.Strings)}
	for _, item := range v.Items {
		copied, err := w.hostCopy(valueOf(item))
		if err != nil {
			return nil, err
		}
		host.Items = append(host.Items, copied)
	}
	return host, nil
}
