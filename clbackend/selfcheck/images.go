package selfcheck

import (
	"github.com/ort-cl/ort_cl/clbackend/mem"
	"github.com/ort-cl/ort_cl/clbackend/trial"
	"github.com/ort-cl/ort_cl/core/interp"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Images passes known pixels through several rows of images. One launch reads three images and writes a fourth.
// It also reads buffers that lie in the same slabs, as real kernels do.
func Images(lab *trial.Lab) (err error) {
	defer status.Catch(&err)
	data := func(t tensor.DType) ir.Value {
		return ir.Constant(trial.MadeUp(t, 5, 4*mem.UsualWidth-4)).Cast(tensor.Float32)
	}
	x, y := data(tensor.Float32).Mul(2), data(tensor.Float16)
	// Integers are never images.
	given := ir.Constant(trial.MadeUp(tensor.Int8, x.Shape.Fix()...))
	computed := given.Flip(1).Cast(tensor.Int32).WithOp(ir.MapOp{Stored: true})
	sum := ir.Zip(tensor.Float32, func(e ...ir.Expr) ir.Expr {
		return e[0].Mul(e[1]).Add(e[2].Cast(tensor.Float32)).Add(e[3].Cast(tensor.Float32)).Add(e[4].Cast(tensor.Float32))
	}, x, y.Flip(0), ir.Constant(trial.MadeUp(tensor.Uint8, x.Shape.Fix()...)), given, computed).Flip(1)
	t, err := lab.Start(trial.Setup{}, sum)
	defer t.Release()
	if err != nil {
		return err
	}
	got, err := t.Results()
	if err != nil {
		return err
	}
	want, err := interp.Evaluate(sum)
	if err != nil {
		return err
	}
	return trial.Differences(got[0], want, false)
}
