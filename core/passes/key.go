package passes

import (
	"crypto/sha256"
	"fmt"
	"io"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// ConstantKey identifies a Constant or a Weight across the plans of a session.
func ConstantKey(v ir.Value) string {
	if weight, ok := v.Op.(ir.WeightOp); ok {
		if weight.Key == "" {
			return fingerprint(weight.Recipe)
		}
		return weight.Key
	}
	t := v.Op.(ir.ConstantOp).Tensor
	if len(t.Data) > tensor.Float64.Bytes(hostWork) || t.InFile() {
		// Whoever keeps this key keeps the value too, so the address isn't reused.
		return fmt.Sprintf("%p", t)
	}
	return fmt.Sprintf("%x", sha256.Sum256(t.Data))
}

func fingerprint(recipe ir.Value) string {
	hash := sha256.New()
	numbers := map[ir.Value]int{}
	for i, v := range ir.Sorted(recipe) {
		numbers[v] = i + 1
		if v.IsConstant() {
			_, _ = fmt.Fprintln(hash, v.Type, v.Shape, ConstantKey(v.Base()))
			continue
		}
		_, _ = fmt.Fprintln(hash, v.Type, v.Shape, v.Over, v.Op.Name(), v.Op)
		for _, operand := range v.Operands {
			_, _ = fmt.Fprintln(hash, numbers[operand])
		}
		writeExpr(hash, v.Body, numbers)
		writeExpr(hash, v.Epilogue, numbers)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func writeExpr(w io.Writer, e ir.Expr, values map[ir.Value]int) {
	numbers := map[ir.Expr]int{}
	e.Visit(func(sub ir.Expr) {
		numbers[sub] = len(numbers)
		words := []any{sub.Kind(), sub.Type(), sub.Dim(), sub.Index(), values[sub.Source()]}
		if sub.Func() != nil {
			words = append(words, sub.Func().Name)
		}
		for _, arg := range sub.Args() {
			words = append(words, numbers[arg])
		}
		_, _ = fmt.Fprintln(w, words...)
	})
}
