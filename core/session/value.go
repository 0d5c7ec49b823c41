package session

import (
	"context"
	"slices"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/plan"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Value is a tensor on the host, or one on the device, which has a Region and no Data.
type Value struct {
	tensor.Tensor
	Region device.Region
	// store, if not nil, is what Region really holds. Only Run and Download take such a value.
	store *store
}

// OnDevice reports whether the elements are in the device's memory.
func (v *Value) OnDevice() bool { return v.Region.Buffer != nil }

// Bytes returns the size of the elements.
func (v *Value) Bytes() int { return v.Type.Bytes(v.Len()) }

// Release frees a value that Allocate, Upload or a run made on the device.
func (v *Value) Release() {
	if v.store != nil {
		v.store.release()
	} else if v.OnDevice() {
		v.Region.Buffer.Release()
	}
}

// Part returns where the ith of count equal parts of a device value starts.
func (v *Value) Part(i, count int) device.Region {
	return device.Region{Buffer: v.Region.Buffer, Offset: v.Region.Offset + v.Bytes()/count*i}
}

// Allocate returns a device value whose elements are undefined.
func (s *Session) Allocate(t tensor.DType, shape []int) (*Value, error) {
	v := &Value{Tensor: tensor.Tensor{Type: t, Shape: shape}}
	buffer, err := s.device.Alloc(plan.Align(v.Bytes(), device.Alignment))
	if err != nil {
		return nil, err
	}
	v.Region.Buffer = buffer
	return v, nil
}

// Upload copies a tensor to the device.
func (s *Session) Upload(t *tensor.Tensor) (*Value, error) {
	v, err := s.Allocate(t.Type, t.Shape)
	if err != nil {
		return nil, err
	}
	if err := s.withLane(context.Background(), func(l *Lane) error { return l.Queue.Write(v.Region, t.Data) }); err != nil {
		v.Release()
		return nil, err
	}
	return v, nil
}

// Write replaces the elements of a device value.
func (s *Session) Write(v *Value, data []byte) error {
	if v.store == nil {
		return s.withLane(context.Background(), func(l *Lane) error { return l.Queue.Write(v.Region, data) })
	}
	// Other values share the store.
	own, err := s.Upload(&tensor.Tensor{Type: v.Type, Shape: v.Shape, Data: data})
	if err == nil {
		v.Release()
		*v = *own
	}
	return err
}

// Download copies a device value to the host.
func (s *Session) Download(v *Value) (host *tensor.Tensor, err error) {
	err = s.withLane(context.Background(), func(l *Lane) error {
		if v.store != nil {
			if v, err = l.denseCopy(v); err != nil {
				return err
			}
			defer v.Release()
		}
		host, err = l.contents(v)
		return err
	})
	return host, err
}

// contents waits for a device value, and returns a host one as it is.
func (l *Lane) contents(v *Value) (*tensor.Tensor, error) {
	if !v.OnDevice() {
		return &v.Tensor, nil
	}
	host := tensor.New(v.Type, v.Shape...)
	if err := l.Queue.Read(v.Region, host.Data); err != nil {
		return nil, err
	}
	return host, l.Finish()
}

// hostCopy returns a copy of any value that shares no memory with it.
func (l *Lane) hostCopy(v *Value) (*tensor.Tensor, error) {
	if v.OnDevice() {
		return l.contents(v)
	}
	host := &tensor.Tensor{Type: v.Type, Shape: slices.Clone(v.Shape), Data: slices.Clone(v.Data), Strings: slices.Clone(v.Strings)}
	for _, item := range v.Items {
		copied, err := l.hostCopy(valueOf(item))
		if err != nil {
			return nil, err
		}
		host.Items = append(host.Items, copied)
	}
	return host, nil
}
