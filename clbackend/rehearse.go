package clbackend

import (
	"context"

	"github.com/ort-cl/ort_cl/clbackend/dispatch"
	"github.com/ort-cl/ort_cl/clbackend/emit"
	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// WithoutCompiler returns the device for finding out what it would refuse. Its Build gives no kernels.
func (b *Backend) WithoutCompiler() device.Device { return withoutCompiler{b} }

type withoutCompiler struct{ *Backend }

func (b withoutCompiler) Build(_ context.Context, launches []device.Launch, storage func(ir.Value) (tensor.DType, bool)) ([]device.Kernel, error) {
	for _, l := range launches {
		if source := l.(*dispatch.Launch).Kernel.Source(storage); !b.capabilities.FP64 && emit.NeedsDouble(source) {
			return nil, status.Errorf(status.NotImplemented, "it computes in float64, which %s lacks (cl_khr_fp64)", b.Name())
		}
	}
	return nil, nil
}
