package passes

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/ort-cl/ort_cl/core/interp"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A graph makes a case's seeded random tensors.
type graph struct {
	random *rand.Rand
	inputs []*tensor.Tensor
}

func (g *graph) fill(shape []int) *tensor.Tensor {
	t := tensor.New(tensor.Float32, shape...)
	for i := range t.Len() {
		t.SetFloat(i, g.random.NormFloat64())
	}
	return t
}

func (g *graph) weight(shape ...int) ir.Value { return ir.Constant(g.fill(shape)) }

func (g *graph) input(shape ...int) ir.Value {
	g.inputs = append(g.inputs, g.fill(shape))
	return ir.Input(len(g.inputs)-1, tensor.Float32, sym.ShapeOf(shape))
}

// computed lists the primitives that would be computed into memory, in order. A product shows its rows of weights.
func computed(outputs []ir.Value) string {
	var names []string
	for _, v := range ir.Sorted(outputs...) {
		name := v.Op.Name()
		if name == "MatMul" {
			name = fmt.Sprintf("MatMul(%v)", v.Operands[ir.MatMulB].Dim(-2).Fix())
		}
		if !v.IsGiven() && v.Base() == v && v.Op != (ir.MapOp{Inline: true}) {
			names = append(names, name)
		}
	}
	return strings.Join(names, " ")
}

func acceptsAll(ir.Value) bool { return true }

func withoutSoftmax(v ir.Value) bool { return v.Op != ir.SoftmaxOp{} }

type pass = func([]ir.Value) []ir.Value

func recognised(outputs []ir.Value) []ir.Value { return fuseMaps(recognise(outputs, acceptsAll)) }
func optimised(outputs []ir.Value) []ir.Value  { return Optimise(outputs, acceptsAll) }

func rootOfMean(squares ir.Value) ir.Value { return squares.Mean(1).Add(1e-5).Apply(ir.Sqrt) }

func convolution(g *graph, x ir.Value) ir.Value {
	axis := ir.Sliding{Stride: 1, Dilation: 1, Pad: sym.Const(1)}
	return ir.Conv(x, g.weight(4, 4, 3, 3), 1, []ir.Sliding{axis, axis}, x.Shape[2:])
}

// Each case shows what a pass makes of a small graph, which must give the same values afterwards.
var cases = []struct {
	name          string
	pass          pass
	before, after string
	build         func(g *graph) ir.Value
}{
	{"equal values are computed once", shareEqual, "Map Map Map", "Map Map", func(g *graph) ir.Value {
		x := g.input(3)
		return x.Apply(ir.Exp).Add(x.Apply(ir.Exp))
	}},
	{"a small constant is folded", hoistConstants, "Map Map", "Map", func(g *graph) ir.Value {
		return g.input(3).Add(g.weight(3).Apply(ir.Exp))
	}},
	{"a large constant becomes a recipe", hoistConstants, "Map MatMul(130)", "MatMul(130)", func(g *graph) ir.Value {
		return ir.MatMul(g.input(1, 130), g.weight(130, 130).Swap(0, 1))
	}},
	{"maps move into their readers", fuseMaps, "Map Map Reduce", "Reduce", func(g *graph) ir.Value {
		return g.input(2, 5).Apply(ir.Tanh).Mul(3).Reduce(ir.Add, 1)
	}},
	{"an elementwise map becomes an epilogue", fuseEpilogues, "MatMul(4) Map", "MatMul(4)", func(g *graph) ir.Value {
		return ir.MatMul(g.input(2, 5), g.weight(4, 5)).Add(g.input(2, 4))
	}},
	{"a product with two readers keeps its result", fuseEpilogues, "MatMul(4) Reduce Map", "MatMul(4) Reduce Map", func(g *graph) ir.Value {
		y := ir.MatMul(g.input(2, 5), g.weight(4, 5))
		return y.Sub(y.Reduce(ir.Add, 1))
	}},
	{"a bias joins its product", absorbBiases, "MatMul(4) Map", "MatMul(4)", func(g *graph) ir.Value {
		return ir.MatMul(g.input(2, 5), g.weight(4, 5)).Add(g.weight(4))
	}},
	{"a gate's products are interleaved", interleaveGates, "MatMul(4) MatMul(4) Map", "MatMul(8)", func(g *graph) ir.Value {
		x := g.input(2, 5)
		return ir.MatMul(x, g.weight(4, 5)).Mul(ir.MatMul(x, g.weight(4, 5)))
	}},
	{"products of one input are stacked", stackSiblings, "MatMul(4) MatMul(2) Map", "MatMul(6) Map Map Map", func(g *graph) ir.Value {
		x := g.input(2, 5)
		return ir.Concat(1, ir.MatMul(x, g.weight(4, 5)), ir.MatMul(x, g.weight(2, 5)))
	}},
	{"an RMS norm is recognised", recognised, "Map Reduce Map Map Map Map", "Norm", func(g *graph) ir.Value {
		x := g.input(2, 8)
		return x.Div(rootOfMean(x.Mul(x)))
	}},
	{"the root of another mean is no norm", recognised, "Map Reduce Map Map Map Map", "Reduce Map Map", func(g *graph) ir.Value {
		x := g.input(2, 8)
		return x.Div(rootOfMean(x.Apply(ir.Exp)))
	}},
	{"a softmax is recognised", recognised, "Reduce Map Map Reduce Map", "Softmax", func(g *graph) ir.Value {
		x := g.input(2, 8)
		powers := x.Sub(x.Reduce(ir.Max, 1)).Apply(ir.Exp)
		return powers.Div(powers.Reduce(ir.Add, 1))
	}},
	{"attention is recognised, with its scale and bias", optimised, "MatMul(5) Map Map Softmax Map MatMul(4)", "Attention Map", func(g *graph) ir.Value {
		scores := ir.MatMul(g.input(1, 2, 3, 4), g.input(1, 2, 5, 4)).Mul(0.5).Add(g.input(3, 5))
		return ir.MatMul(scores.Softmax(), g.input(1, 2, 5, 4).Swap(2, 3))
	}},
	{"convolutions become products with transposes only at the edges", optimised, "Conv Map Conv", "Map MatMul(4) MatMul(4) Map", func(g *graph) ir.Value {
		return convolution(g, convolution(g, g.input(1, 4, 3, 3)).Apply(ir.Max, 0))
	}},
	{"a value that is compared with its own maximum is stored", optimised, "Map Reduce Map", "Map Reduce Map", func(g *graph) ir.Value {
		p := g.input(2, 8).Mul(3)
		return p.Apply(ir.Equal, p.Reduce(ir.Max, 1))
	}},
	{
		"what a device declines is decomposed", func(v []ir.Value) []ir.Value { return Legalise(v, withoutSoftmax) },
		"Softmax", "Reduce Map Map Reduce Map Map", func(g *graph) ir.Value { return g.input(2, 8).Softmax() },
	},
	{
		"weights that are too large are split", func(v []ir.Value) []ir.Value { return Split(v, 8*5*4) },
		"MatMul(12)", "MatMul(8) MatMul(4) Map", func(g *graph) ir.Value { return ir.MatMul(g.input(2, 5), g.weight(12, 5)) },
	},
}

// valuesOf evaluates a graph, with its recipes written out.
func (g *graph) valuesOf(t *testing.T, v ir.Value) []float64 {
	result, err := interp.Evaluate(withRecipes([]ir.Value{v})[0], g.inputs...)
	if err != nil {
		t.Fatal(err)
	}
	values := make([]float64, result.Len())
	for i := range values {
		values[i] = result.Float(i)
	}
	return values
}

func near(x, y float64) bool { return math.Abs(x-y) <= 1e-5*max(math.Abs(y), 10) }

func TestPasses(t *testing.T) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			g := &graph{random: rand.New(rand.NewPCG(1, 2))}
			before := c.build(g)
			after := c.pass([]ir.Value{before})[0]
			if got := [2]string{computed([]ir.Value{before}), computed([]ir.Value{after})}; got != [2]string{c.before, c.after} {
				t.Errorf("%q became %q, want %q to become %q", got[0], got[1], c.before, c.after)
			}
			if got, want := g.valuesOf(t, after), g.valuesOf(t, before); !slices.EqualFunc(got, want, near) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}

func TestOnlyTheRowsThatChooseGetLogits(t *testing.T) {
	g := &graph{random: rand.New(rand.NewPCG(1, 2))}
	logits, rows := ir.MatMul(g.input(1, 6, 5), g.weight(7, 5)).Apply(ir.Tanh), ir.Constant(tensor.Of(tensor.Int32, []int{2}, 5, 1))
	taken := TakeRows(logits, rows)
	for _, v := range ir.Sorted(taken) {
		if _, product := v.Op.(ir.MatMulOp); product && !v.Dim(1).Is(2) {
			t.Errorf("it computes %v", v)
		}
	}
	if got, want := g.valuesOf(t, taken), g.valuesOf(t, logits.TakeSlices(1, rows)); !slices.EqualFunc(got, want, near) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestHalvingKeepsTheTypesOfInputsAndOutputs(t *testing.T) {
	g := &graph{random: rand.New(rand.NewPCG(1, 2))}
	y := ToHalfPrecision([]ir.Value{ir.MatMul(g.input(2, 5).Apply(ir.Tanh), g.weight(4, 5))}, tensor.BFloat16)[0]
	got := []tensor.DType{y.Type, y.Operands[ir.MatMulA].Type, y.Operands[ir.MatMulB].Type, y.Operands[ir.MatMulA].Inputs()[0].Type}
	if want := []tensor.DType{tensor.Float32, tensor.BFloat16, tensor.BFloat16, tensor.Float32}; !slices.Equal(got, want) {
		t.Errorf("the result, the operands and the input are %v, want %v", got, want)
	}
}
