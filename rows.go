package ortcl

import (
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// RowsAreIndependent reports whether the graph shows that each row of the outputs depends on that row of the inputs
// alone, so that requests may be joined along their first dimension into inputs of these shapes. It runs nothing.
func (s *Session) RowsAreIndependent(inputs map[string]*Tensor) (bool, error) {
	if !s.users.Acquire() {
		return false, errClosed("session")
	}
	defer s.users.Release()
	described := map[string]*tensor.Tensor{}
	for name, input := range inputs {
		if input == nil {
			return false, status.Errorf(InvalidArgument, "input %q: the tensor is nil", name)
		}
		described[name] = &input.value.Tensor
	}
	return s.engine.RowsAreIndependent(described), nil
}
