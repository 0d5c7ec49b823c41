package lower

import (
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// node takes its inputs and outputs as words.
func node(op, inputs, outputs string, attributes ...*onnx.Attribute) *onnx.Node {
	dot := strings.LastIndex(op, ".")
	return &onnx.Node{
		Domain: op[:max(dot, 0)], Op: op[dot+1:], Attributes: attributes,
		Inputs: strings.Fields(inputs), Outputs: strings.Fields(outputs),
	}
}

func integer(name string, value int64) *onnx.Attribute {
	return &onnx.Attribute{Name: name, Kind: onnx.KindInt, Int: value}
}

func integers(name string, values ...int64) *onnx.Attribute {
	return &onnx.Attribute{Name: name, Kind: onnx.KindInts, Ints: values}
}

func modelOf(nodes ...*onnx.Node) *onnx.Model {
	return &onnx.Model{Graph: &onnx.Graph{Nodes: nodes}, Opsets: map[string]int{"": 21}}
}

// oneSegment refuses every question.
type oneSegment struct{}

func (oneSegment) Sizes(ir.Value, []ir.Value) sym.Shape {
	unsupported("reading sizes")
	return nil
}

func (oneSegment) Call(Call, []ir.Value) []ir.Value {
	unsupported("a call")
	return nil
}

func (oneSegment) Function(body Body) Function { return body }

func (oneSegment) Profiling() bool { return false }

func (oneSegment) Target() ir.Target { return ir.Target{} }

func (oneSegment) Proceed() {}

func TestExportedShapeArithmeticNeedsNeitherTheDeviceNorFixedSizes(t *testing.T) {
	model := modelOf(
		node("Shape", "x", "shape"),
		node("Constant", "", "first", integers("value_ints", 0)),
		node("Constant", "", "rest", integers("value_ints", -1)),
		node("Gather", "shape first", "batch"),
		node("Concat", "batch rest", "flat", integer("axis", 0)),
		node("MaxPool", "x", "pooled", integers("kernel_shape", 2), integers("strides", 2)),
		node("Reshape", "pooled flat", "y"),
		node("NonZero", "x", "unused"),
	)
	scope := sym.NewScope()
	x := ir.Input(0, tensor.Float32, sym.ShapeOf(scope.Symbol(2), 3, scope.Symbol(10)))
	y, err := Graph(model, map[string]ir.Value{"x": x}, []string{"y"}, oneSegment{})
	if err != nil {
		t.Fatal(err)
	}
	env, holds := scope.Bind(nil, []int{5, 33}, sym.Mark{}, scope.Mark())
	if got := y[0].Shape.Eval(nil, env); !holds || !slices.Equal(got, []int{5, 3 * 16}) {
		t.Errorf("for [5,3,33] the guards gave %v, and the shape is %v", holds, got)
	}
}

func TestSupportsLooksInsideSubgraphsAndAtOptionalInputs(t *testing.T) {
	branch := &onnx.Attribute{Name: "then_branch", Kind: onnx.KindGraph, Graph: modelOf(node("Mystery", "", "y")).Graph}
	for want, refused := range map[string]*onnx.Node{
		`"Mystery"`:          node("If", "c", "y", branch),
		"input 4: g_idx":     node("com.microsoft.MatMulNBits", "a b scales zeros groups", "y"),
		"input 3 is not":     node("Conv", "x w b z", "y"),
		"output 1 is not":    node("Relu", "x", "y more"),
		`"bits" is "3"`:      node("com.microsoft.MatMulNBits", "a b scales", "y", integer("bits", 3)),
		`"to" is complex128`: node("Cast", "x", "y", integer("to", int64(tensor.Complex128))),
	} {
		if err := Supports(modelOf(), refused); status.CodeOf(err) != status.NotImplemented || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want a refusal of %s", err, want)
		}
	}
	if err := Supports(modelOf(), node("com.microsoft.MatMulNBits", "a b scales zeros", "y", integer("bits", 8))); err != nil {
		t.Error(err)
	}
}

// A lowering either explains what is wrong with its inputs, or gives a well-formed graph.
func TestMalformedNodesGetClearErrors(t *testing.T) {
	shapes := [][]int{{}, {0}, {2}, {2, 3}, {1, 0, 2}, {1, 2, 3, 2}}
	for _, name := range slices.Sorted(maps.Keys(registry)) {
		for count := range 6 {
			for first := range len(shapes) * len(shapes) {
				names, inputs := strings.Fields("a b c d e")[:count], map[string]ir.Value{}
				for i, input := range names {
					shape, dtype := shapes[first%len(shapes)], tensor.Float32
					if i > 0 {
						shape, dtype = shapes[first/len(shapes)], []tensor.DType{tensor.Float32, tensor.Int64}[(first+count)%2]
					}
					inputs[input] = ir.Constant(tensor.Of(dtype, shape, slices.Repeat([]int{1}, tensor.Count(shape))...))
				}
				model := modelOf(node(name, strings.Join(names, " "), "y", guessAttributes(registry[name])...))
				results, err := Graph(model, inputs, []string{"y"}, oneSegment{})
				if err == nil {
					err = ir.Verify(results)
				}
				if status.CodeOf(err) == status.Fail {
					t.Errorf("%s of %v: %v", name, inputs, err)
					break
				}
			}
		}
	}
}

// Fuzzing found these.
func TestOddAttributes(t *testing.T) {
	nan := &onnx.Attribute{Name: "epsilon", Kind: onnx.KindFloat, Float: float32(math.NaN())}
	for n, want := range map[*onnx.Node]status.Code{
		node("LayerNormalization", "x x", "y", nan):           status.OK,
		node("LRN", "x", "y", integer("size", math.MaxInt64)): status.InvalidArgument,
		node("Bernoulli", "x", "y", integers("seed")):         status.InvalidArgument,
	} {
		c := &trial{model: modelOf(n), inputs: map[string]ir.Value{}}
		c.give("x", tensor.New(tensor.Float32, 1, 5), "input")
		if err := c.run(n.Outputs); status.CodeOf(err) != want {
			t.Errorf("%v: got %v, want the code %d", n, err, want)
		}
	}
}

// guessAttributes gives values to the counts that operators require.
func guessAttributes(op operator) (attributes []*onnx.Attribute) {
	for _, name := range strings.Fields("blocksize num_groups groups num_heads q_num_heads kv_num_heads size to K N bits") {
		if allowed, known := op.attributes[name]; known && len(allowed) == 0 {
			attributes = append(attributes, integer(name, 1))
		}
	}
	if _, known := op.attributes["kernel_shape"]; known {
		attributes = append(attributes, integers("kernel_shape", 1, 2))
	}
	return attributes
}

func TestOnlyLevel2LetsAFloat32ModelBeMultipliedInFloat16(t *testing.T) {
	for _, dtype := range []tensor.DType{tensor.Float32, tensor.Float16} {
		for level := range int64(5) {
			model := modelOf(node("com.microsoft.MatMulNBits", "a b scales", "y",
				integer("K", 32), integer("N", 1), integer("block_size", 32), integer("accuracy_level", level)))
			inputs := map[string]ir.Value{
				"a": ir.Input(0, dtype, sym.ShapeOf(1, 32)), "b": ir.Input(1, tensor.Uint8, sym.ShapeOf(16)), "scales": ir.Input(2, dtype, sym.ShapeOf(1)),
			}
			y, err := Graph(model, inputs, []string{"y"}, oneSegment{})
			if err != nil {
				t.Fatal(err)
			}
			if half := y[0].Op.(ir.MatMulOp).AllowFP16; half != (dtype == tensor.Float16 || level == 2) {
				t.Errorf("at level %d, rounding %v to float16 is allowed: %v", level, dtype, half)
			}
			if bytes := y[0].Op.(ir.MatMulOp).AllowInt8; bytes != (level == 4) {
				t.Errorf("at level %d, int8 activations are allowed: %v", level, bytes)
			}
		}
	}
}
