package impl

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// Gain returns what an RMS norm's Finish multiplies the normalised input by, if it does nothing else but round to the
// type of the product's operands. The norm's scale can then be applied at any time.
func (n Norm) Gain(operands tensor.DType) (ir.Expr, bool) {
	unrounded := n.Finish.Replace(func(old ir.Expr, args []ir.Expr) ir.Expr {
		if old.Kind() == ir.KindCast && old.Target() == operands && len(old.Find(ir.KindResult)) > 0 {
			return args[0].Cast(Float)
		}
		return ir.Expr{}
	})
	if n.Center || !AppliesOnly(ir.Mul, unrounded) {
		return ir.Expr{}, false
	}
	return unrounded.Given(ir.Literal(Float, 1)), true
}

// AppliesOnly reports whether e is Result 0, once, with f applied to it and other things any number of times.
func AppliesOnly(f *ir.Func, e ir.Expr) bool {
	if e.Func() != f {
		return e == ir.Result(Float, 0)
	}
	args := slices.DeleteFunc(e.Args(), func(arg ir.Expr) bool { return len(arg.Find(ir.KindResult)) == 0 })
	return len(args) == 1 && AppliesOnly(f, args[0])
}
