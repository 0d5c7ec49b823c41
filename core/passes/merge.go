package passes

import (
	"slices"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// mergeProducts turns products of one input with several weights into one product.
func mergeProducts(outputs []ir.Value) []ir.Value { return stackSiblings(interleaveGates(outputs)) }

// absorbBiases makes adding a constant vector a product's epilogue, so that it goes along when products are merged.
func absorbBiases(outputs []ir.Value) []ir.Value {
	uses := ir.UsesOf(outputs)
	return ir.Rewrite(outputs, func(old, v ir.Value) ir.Value {
		if !v.IsMap() || v.Body.Func() != ir.Add || old.Body.Func() != ir.Add {
			return v
		}
		terms := v.Body.Args()
		for i, term := range terms {
			product, bias := term.Source(), terms[1-i].Source()
			if !product.Exists() || !bias.Exists() || product.Epilogue.Kind() != ir.KindResult || !uses.Private(old.Body.Args()[i].Source()) {
				continue
			}
			if f, ok := familyOf(product); ok && f.op.Slices == 0 && slices.Equal(product.Shape, v.Shape) && term == elementOf(product) &&
				bias.IsConstant() && bias.Type == v.Type && slices.Equal(bias.Shape, v.Shape[v.Rank()-1:]) && terms[1-i] == bias.At(ir.Axis(v.Rank()-1)) {
				return product.With(func(n *ir.Node) { n.Epilogue = withBias(product, bias) })
			}
		}
		return v
	})
}

func withBias(product, bias ir.Value) ir.Expr {
	return ir.Result(product.Type, 0).Add(bias.At(ir.Axis(product.Rank() - 1)))
}

// biasOf returns the vector that a product's epilogue adds, if it does nothing else.
func biasOf(product ir.Value) ir.Value {
	if product.Epilogue.Kind() == ir.KindResult {
		return ir.Full(product.Type, product.Shape[product.Rank()-1:], 0)
	}
	for _, bias := range product.Inputs() {
		if bias.IsConstant() && bias.Rank() == 1 && product.Epilogue == withBias(product, bias) {
			return bias
		}
	}
	return ir.Value{}
}

// A family is what products must share to be merged.
type family struct {
	op           ir.MatMulOp
	input, index ir.Value
	weights      [ir.Planes]tensor.DType
	widths       [ir.Planes]sym.Dim
}

func familyOf(v ir.Value) (family, bool) {
	op, ok := v.Op.(ir.MatMulOp)
	if !ok || op.Parts != 1 || !biasOf(v).Exists() || v.Operands[ir.MatMulB].Rank() != 2 {
		return family{}, false
	}
	f := family{op: op, input: v.Operands[ir.MatMulA], index: v.Operands[ir.MatMulIndex]}
	for i, weight := range v.Operands[ir.MatMulB:] {
		if weight.Exists() {
			f.weights[i], f.widths[i], ok = weight.Type, weight.Dim(1), ok && weight.IsConstant()
		}
	}
	return f, ok
}

// joinWeights returns the first product with each of its weights joined with the others'.
func joinWeights(products []ir.Value, join func(weights []ir.Value) ir.Value) ir.Value {
	return products[0].With(func(n *ir.Node) {
		for i := ir.MatMulB; i < len(n.Operands); i++ {
			if !n.Operands[i].Exists() {
				continue
			}
			weights := make([]ir.Value, len(products))
			for j, product := range products {
				weights[j] = product.Operands[i]
			}
			n.Operands[i] = hoist(join(weights))
		}
	})
}

// interleaveGates finds a Map that alone combines two products, as SwiGLU does. With their rows interleaved, one
// work-item has both results, and the Map is an epilogue.
func interleaveGates(outputs []ir.Value) []ir.Value {
	uses := ir.UsesOf(outputs)
	private := map[ir.Value]bool{}
	return ir.Rewrite(outputs, func(old, v ir.Value) ir.Value {
		private[v] = uses.Private(old)
		if !v.IsMap() {
			return v
		}
		seen := map[family]ir.Value{}
		for _, input := range v.Inputs() {
			second := input.Base()
			f, ok := familyOf(second)
			if !ok || !private[second] || !readsInOrder(v, second) {
				continue
			}
			if first := seen[f]; first.Exists() && first != second {
				f.op.Parts = 2
				merged := joinWeights([]ir.Value{first, second}, interleaveRows).WithOp(f.op)
				return finish(merged, v, map[ir.Value]ir.Expr{first: first.Epilogue, second: second.Epilogue.Given(ir.Result(first.Type, 1))})
			}
			seen[f] = second
		}
		return v
	})
}

func interleaveRows(pair []ir.Value) ir.Value {
	a, b := pair[0], pair[1]
	return ir.Map(a.Type, a.Shape.With(0, a.Dim(0).Mul(2)), func(at []ir.Expr) ir.Expr {
		return ir.Select(at[0].Rem(2).Equal(0), a.At(at[0].Div(2), at[1]), b.At(at[0].Div(2), at[1]))
	})
}

// stackSiblings computes products such as Q, K and V side by side, and hands each reader its slice.
func stackSiblings(outputs []ir.Value) []ir.Value {
	siblings := map[family][]ir.Value{}
	for _, v := range ir.Sorted(outputs...) {
		if f, ok := familyOf(v); ok && f.op.Slices == 0 {
			siblings[f] = append(siblings[f], v)
		}
	}
	stacked := map[family]ir.Value{}
	return ir.Rewrite(outputs, func(old, v ir.Value) ir.Value {
		f, ok := familyOf(old)
		group, last := siblings[f], v.Rank()-1
		if !ok || len(group) < 2 || len(group) > kernelInputs {
			return v
		}
		if !stacked[f].Exists() {
			stacked[f] = joinWeights(group, stackRows).With(func(n *ir.Node) {
				n.Operands[ir.MatMulA] = v.Operands[ir.MatMulA]
				n.Shape = v.Shape.With(last, n.Operands[ir.MatMulB].Dim(0))
				n.Epilogue = stackBiases(group)
			})
		}
		var start sym.Dim
		for _, earlier := range group[:slices.Index(group, old)] {
			start = start.Add(earlier.Dim(last))
		}
		return stacked[f].Slice(last, start, v.Dim(last))
	})
}

func stackRows(weights []ir.Value) ir.Value { return ir.Concat(0, weights...) }

// stackBiases returns the epilogue of products that are stacked.
func stackBiases(products []ir.Value) ir.Expr {
	var biases []ir.Value
	for _, product := range products {
		biases = append(biases, biasOf(product))
	}
	if !slices.ContainsFunc(biases, ir.Value.IsConstant) {
		return products[0].Epilogue
	}
	return withBias(products[0], hoist(stackRows(biases)))
}
