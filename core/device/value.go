package device

import "github.com/ort-cl/ort_cl/core/tensor"

// Value is a tensor on the host, or one on the device, which has a Region and no Data.
type Value struct {
	tensor.Tensor
	Region Region
	// Owner, if not nil, is what Region really holds, in a layout that only the value's maker can read.
	Owner interface{ Release() }
}

// OnDevice reports whether the elements are in the device's memory.
func (v *Value) OnDevice() bool { return v.Region.Buffer != nil }

// Bytes returns the size of the elements.
func (v *Value) Bytes() int { return v.Type.Bytes(v.Len()) }

// Release frees a value that was allocated on the device.
func (v *Value) Release() {
	if v.Owner != nil {
		v.Owner.Release()
	} else if v.OnDevice() {
		v.Region.Buffer.Release()
	}
}

// Part returns where the ith of count equal parts of a device value starts.
func (v *Value) Part(i, count int) Region {
	return Region{Buffer: v.Region.Buffer, Offset: v.Region.Offset + v.Bytes()/count*i}
}
