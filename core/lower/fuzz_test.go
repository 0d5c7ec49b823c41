package lower

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/ort-cl/ort_cl/core/interp"
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/passes"
	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A dice turns a fuzzer's bytes into choices, so that nearly every input is a graph that reaches a lowering.
type dice []byte

func roll[T any](d *dice, choices ...T) T {
	if len(*d) == 0 {
		return choices[0]
	}
	choice := choices[int((*d)[0])%len(choices)]
	*d = (*d)[1:]
	return choice
}

func (d *dice) integer() int64 {
	return roll[int64](d, 1, 1, 1, 2, 2, 0, 0, -1, 3, 4, -2, 8, 16, 32, 1<<20, math.MaxInt32, 1<<32, 1<<62, math.MaxInt64, math.MinInt64)
}

func (d *dice) float() float32 {
	return float32(roll(d, 1, 2, 0.5, 0, -1, 1e30, 1e-30, math.Inf(1), math.NaN()))
}

func several[T any](d *dice, one func() T) []T {
	return each(make([]T, roll(d, 1, 2, 2, 3, 4, 4, 0, 5)), func(T) T { return one() })
}

func (d *dice) tensor() *tensor.Tensor {
	t := roll(d, tensor.Float32, tensor.Float32, tensor.Float32, tensor.Int64, tensor.Int64, tensor.Int64, tensor.Int32,
		tensor.Uint8, tensor.Int8, tensor.Bool, tensor.Float16, tensor.Float64, tensor.Int4, tensor.Float8E4M3FN, tensor.String)
	shape := several(d, func() int { return roll(d, 2, 2, 2, 1, 1, 4, 3, 0) })
	if roll(d, false, false, false, true) {
		shape = nil
	}
	constant := tensor.New(t, shape...)
	for i := range min(constant.Len(), 8) {
		if t.IsFloat() {
			constant.SetFloat(i, float64(d.float()))
		} else if t != tensor.String {
			constant.SetInt(i, d.integer())
		}
	}
	return constant
}

// A trial is a model and the tensors that it is fed.
type trial struct {
	model  *onnx.Model
	scope  *sym.Scope
	inputs map[string]ir.Value
	feeds  []*tensor.Tensor
	text   string
}

// give defines a name as a constant, or as an input whose sizes may be symbols.
func (c *trial) give(name string, t *tensor.Tensor, form string) {
	shape := sym.ShapeOf(t.Shape)
	if form == "symbolic" {
		shape = each(t.Shape, c.scope.Symbol)
	}
	c.inputs[name] = ir.Input(len(c.feeds), t.Type, shape)
	if form == "constant" {
		c.inputs[name] = ir.Constant(t)
	}
	c.feeds, c.text = append(c.feeds, t), c.text+fmt.Sprintf("%s = %s %v %v\n", name, form, t.Type, t.Shape)
}

// run lowers, optimises and evaluates. Where a kernel would read outside a tensor, the evaluation panics.
func (c *trial) run(outputs []string) (err error) {
	defer status.Catch(&err)
	if err := Check(c.model); err != nil {
		return err
	}
	results, err := Graph(c.model, c.inputs, outputs, oneSegment{})
	if err != nil {
		return err
	}
	results = slices.DeleteFunc(results, isOpaque)
	if err := ir.Verify(results); err != nil {
		return err
	}
	results = passes.Optimise(results, func(ir.Value) bool { return true })
	for _, v := range results {
		interp.Fold(v, c.feeds...)
	}
	return ir.Verify(results)
}

// attribute guesses the kind from the name, and is sometimes wrong on purpose.
func (d *dice) attribute(name string, allowed []string) *onnx.Attribute {
	a := &onnx.Attribute{Name: name, Kind: onnx.KindInt}
	switch {
	case len(allowed) > 0:
		var err error
		a.String = roll(d, allowed...)
		if a.Int, err = strconv.ParseInt(a.String, 10, 64); err != nil {
			a.Kind = onnx.KindString
		}
		return a
	case name == "equation":
		a.Kind, a.String = onnx.KindString, strings.Join(several(d, func() string { return roll(d, "ij", ",", "->", "...", "i", "jk", "?") }), "")
		return a
	case strings.HasSuffix(name, "shape") || strings.HasSuffix(name, "s") && !strings.HasSuffix(name, "heads") && name != "axis":
		a.Kind = onnx.KindInts
	}
	a.Kind = roll(d, a.Kind, a.Kind, a.Kind, a.Kind, a.Kind, a.Kind, onnx.KindInt, onnx.KindInts, onnx.KindFloat, onnx.KindFloats)
	switch a.Kind {
	case onnx.KindInt:
		a.Int = d.integer()
	case onnx.KindInts:
		a.Ints = several(d, d.integer)
	case onnx.KindFloat:
		a.Float = d.float()
	default:
		a.Floats = several(d, d.float)
	}
	return a
}

// trial returns a chain of nodes, each of which reads the one before it and new values.
func (d *dice) trial() *trial {
	c := &trial{model: modelOf(), scope: sym.NewScope(), inputs: map[string]ir.Value{}}
	for i := range roll(d, 1, 1, 1, 2, 3) {
		name := roll(d, roll(d, operatorGroups...)...)
		n := node(name, "", fmt.Sprint("y", i))
		for j := range min(roll(d, 1, 2, 2, 3, 3, 4, 5, 6, 7, 9, 0), registry[name].inputs) {
			input := fmt.Sprint("x", i*10+j)
			switch {
			case j == 0 && i > 0:
				input = fmt.Sprint("y", i-1)
			case j > 0 && roll(d, 0, 0, 0, 0, 1) == 1:
				input = roll(d, "", n.Inputs[j-1])
			default:
				c.give(input, d.tensor(), roll(d, "input", "symbolic", "constant", "constant"))
			}
			n.Inputs = append(n.Inputs, input)
		}
		for _, attribute := range slices.Sorted(maps.Keys(registry[name].attributes)) {
			if roll(d, false, true) {
				a := d.attribute(attribute, registry[name].attributes[attribute])
				n.Attributes, c.text = append(n.Attributes, a), c.text+fmt.Sprintf("%s=%v%s%v ", a.Name, a.Int, a.String, a.Ints)
			}
		}
		n.Outputs = append(n.Outputs, strings.Fields(roll(d, "", "", "", "second", "second third"))...)
		n.Outputs = n.Outputs[:min(len(n.Outputs), registry[name].outputs)]
		c.model.Graph.Nodes, c.text = append(c.model.Graph.Nodes, n), c.text+fmt.Sprintf("%s%q\n", name, n.Inputs)
	}
	c.model.Opsets[""] = roll(d, 21, newestOpset, 13, 11, 9, 7)
	return c
}

// A byte can't choose among all of the operators.
var operatorGroups [][]string

// lowerRolled requires an error that explains itself, or else a well-formed graph.
func lowerRolled(t *testing.T, d dice) {
	t.Helper()
	if operatorGroups == nil {
		operatorGroups = slices.Collect(slices.Chunk(slices.Sorted(maps.Keys(registry)), 16))
	}
	c := d.trial()
	nodes := c.model.Graph.Nodes
	if err := c.run(nodes[len(nodes)-1].Outputs); status.CodeOf(err) == status.Fail {
		t.Errorf("%v, from\n%s", err, c.text)
	}
}

func TestRandomGraphsLowerOrGetClearErrors(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	for range 40_000 {
		d := make(dice, 200)
		_, _ = random.Read(d)
		lowerRolled(t, d)
	}
}

func FuzzLower(f *testing.F) {
	f.Add([]byte{})
	f.Fuzz(func(t *testing.T, data []byte) { lowerRolled(t, data) })
}
