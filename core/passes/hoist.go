package passes

import (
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
	for _, part := range ir.Sorted(withRecipes([]ir.Value{v})...) {
		if !concatenates(part) { // Hundreds of experts may be joined.
			cost += part.Body.Cost()
		}
	}
	return cost > longestRecipe
}

func dependsOnConstants(v ir.Value) bool {
	return v.IsFixed() && len(v.Inputs()) > 0 && !slices.ContainsFunc(v.Inputs(), func(input ir.Value) bool { return !input.IsConstant() })
}

// inflates reports a large value that would take more memory than its inputs: a broadcast, or dequantised weights.
func inflates(v ir.Value) bool {
	bytesOf := func(v ir.Value) int { return v.Type.Bytes(v.Shape.Count().Example()) }
	count, inputs, inputBytes := v.Shape.Count().Example(), 0, 0
	for _, input := range v.Inputs() {
		inputs, inputBytes = inputs+input.Shape.Count().Example(), inputBytes+bytesOf(input)
		if v.Type.IsFloat() && !input.Type.IsFloat() && count > hostWork && bytesOf(v) > bytesOf(input) {
			return true
		}
	}
	// Unpacking zero points turns a byte into as many as 4.
	return count > hostWork && count > 4*inputs && bytesOf(v) > 4*inputBytes
}

// hoist returns a Constant or a Weight equal to v, whose inputs are all constant.
func hoist(v ir.Value) ir.Value {
	whole := fuseMaps(withRecipes([]ir.Value{v}))[0]
	base := whole.Base()
	if base.IsConstant() {
		return whole
	}
	if work(base) <= hostWork && !repacks(base) {
		// An error, such as an index out of range, is the run's to report, since a guard may never let it happen.
		// A part of a mapped file is left to the run too.
		folded, err := interp.Evaluate(base)
		if err != nil {
			return v
		}
		return ir.Constant(folded).Reshape(v.Shape)
	}
	weight := ir.WeightOp{Key: fingerprint(base), Recipe: base}
	return ir.New(ir.Node{Type: base.Type, Shape: base.Shape, Op: weight}).Reshape(v.Shape)
}

// repacks reports a Map that can't fail, of a mapped file or of packed weights. The host must not read the first, and
// would be slow to go through the second for each variant.
func repacks(v ir.Value) bool {
	packed := func(input ir.Value) bool {
		return input.InFile() || input.Type == tensor.Uint8 && input.Shape.Count().Example() > hostWork
	}
	return v.IsMap() && slices.ContainsFunc(v.Inputs(), packed) && len(v.Body.Find(ir.KindFault)) == 0
}

// withRecipes returns values with every Weight that they read replaced by its recipe.
func withRecipes(values []ir.Value) []ir.Value {
	return ir.Rewrite(values, func(_, part ir.Value) ir.Value {
		if weight, ok := part.Op.(ir.WeightOp); ok {
			return withRecipes([]ir.Value{weight.Recipe})[0]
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
