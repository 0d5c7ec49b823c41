package ortcl

import (
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// The types of the values that aren't tensors. An optional that holds a value is that value, and an optional input
// that is empty is left out.
const (
	Sequence = tensor.Sequence
	None     = tensor.None
)

// NewSequence returns a sequence of copies of tensors, which must have one element type.
func NewSequence(items ...*Tensor) (*Tensor, error) {
	sequence := tensor.SequenceOf()
	for i, item := range items {
		if !item.Type().Valid() || item.Type() != items[0].Type() {
			return nil, status.Errorf(InvalidArgument, "item %d is %v, but a sequence holds tensors of one type", i, item.Type())
		}
		copied, err := item.hostCopy()
		if err != nil {
			return nil, err
		}
		sequence.Items = append(sequence.Items, copied)
	}
	return hostTensor(sequence), nil
}

// Len returns the number of a tensor's elements or of a sequence's items, and 0 for an empty optional.
func (t *Tensor) Len() int {
	if t.Type().Valid() {
		return t.value.Len()
	}
	return len(t.value.Items)
}

// Item returns a host tensor that shares the memory of one item of a sequence.
func (t *Tensor) Item(i int) (*Tensor, error) {
	if t.Type() != Sequence {
		return nil, status.Errorf(InvalidArgument, "the value is of type %v, not a sequence", t.Type())
	}
	if i < 0 || i >= t.Len() {
		return nil, status.Errorf(InvalidArgument, "index %d is out of range for a sequence of %d", i, t.Len())
	}
	return hostTensor(t.value.Items[i]), nil
}
