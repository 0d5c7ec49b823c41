package passes

import (
	"crypto/sha256"
	"fmt"
	"io"
	"slices"

	"github.com/ort-cl/ort_cl/core/interp"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// hostWork is how many terms the host evaluates sooner than a device compiles a kernel.
const hostWork = 1 << 14

// hoistConstants takes what depends on constants alone out of the run. Small results are folded on the host. Large
// ones, such as a transposed matrix, become Weights, so equal ones are stored once whoever reads them.
func hoistConstants(outputs []ir.Value) []ir.Value {
	return ir.Rewrite(outputs, func(_, v ir.Value) ir.Value {
		if v.IsGiven() || !dependsOnConstants(v) || inflates(v) || hasLongRecipe(v) {
			return v
		}
		return hoist(v)
	})
}

// hasLongRecipe ends the hoisting in a long chain of large constants, each step of which would copy all before it.
func hasLongRecipe(v ir.Value) bool {
	const longestRecipe = 4 * kernelCost
	cost := 0
	for _, part := range ir.Sorted(spelled([]ir.Value{v})...) {
		cost += part.Body.Cost()
	}
	return cost > longestRecipe
}

func dependsOnConstants(v ir.Value) bool {
	symbolic := func(e ir.Expr) bool {
		_, constant := e.Constant()
		return !constant
	}
	return len(v.Inputs()) > 0 && v.Shape.Static() && v.Over.Static() &&
		!slices.ContainsFunc(v.Inputs(), func(input ir.Value) bool { return !input.IsConstant() || !input.Shape.Static() }) &&
		!slices.ContainsFunc(v.Body.Find(ir.KindInt), symbolic)
}

// inflates reports a large value that would take more memory than its inputs: a broadcast, or dequantised weights.
func inflates(v ir.Value) bool {
	count, inputs := v.Shape.Count().Example(), 0
	for _, input := range v.Inputs() {
		inputs += input.Shape.Count().Example()
		if v.Type.IsFloat() && !input.Type.IsFloat() && count > hostWork {
			return true
		}
	}
	// Unpacking zero points turns a byte into as many as 4.
	return count > hostWork && count > 4*inputs
}

// hoist returns a Constant or a Weight equal to v, whose inputs are all constant.
func hoist(v ir.Value) ir.Value {
	whole := fuseMaps(spelled([]ir.Value{v}))[0]
	base := whole.Base()
	if base.IsConstant() {
		return whole
	}
	if work(base) <= hostWork {
		// An error, such as an index out of range, is the run's to report, since a guard may never let it happen.
		folded, err := interp.Evaluate(base)
		if err != nil {
			return v
		}
		return ir.Constant(folded).Reshape(v.Shape)
	}
	weight := ir.WeightOp{Key: fingerprint(base), Recipe: base}
	return ir.New(ir.Node{Type: base.Type, Shape: base.Shape, Op: weight}).Reshape(v.Shape)
}

// spelled returns values with every Weight that they read replaced by its recipe.
func spelled(values []ir.Value) []ir.Value {
	return ir.Rewrite(values, func(_, part ir.Value) ir.Value {
		if weight, ok := part.Op.(ir.WeightOp); ok {
			return weight.Recipe
		}
		return part
	})
}

func work(recipe ir.Value) int {
	total := 0
	for _, v := range ir.Sorted(recipe) {
		if _, composite := v.Op.(ir.Composite); composite {
			total += v.Shape.Count().Example() * v.Operands[0].Shape.Count().Example()
		} else if !v.IsConstant() {
			total += v.Shape.Count().Example() * v.Over.Count().Example()
		}
	}
	return total
}

// ConstantKey identifies a Constant or a Weight across the plans of a session.
func ConstantKey(v ir.Value) string {
	if weight, ok := v.Op.(ir.WeightOp); ok {
		if weight.Key == "" {
			return fingerprint(weight.Recipe)
		}
		return weight.Key
	}
	t := v.Op.(ir.ConstantOp).Tensor
	if len(t.Data) > tensor.Float64.Bytes(hostWork) {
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
		spell(hash, v.Body, numbers)
		spell(hash, v.Epilogue, numbers)
	}
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func spell(w io.Writer, e ir.Expr, values map[ir.Value]int) {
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
