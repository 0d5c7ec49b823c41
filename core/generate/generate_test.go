package generate

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/ort-cl/ort_cl/core/onnx"
	"github.com/ort-cl/ort_cl/core/tensor"
)

func TestAdjustmentsAreFoundInTwoLoads(t *testing.T) {
	random, table, want := rand.New(rand.NewPCG(1, 2)), noAdjustments.clone(), map[int32]float32{}
	for range 20_000 {
		token := random.Int32N(1 << random.IntN(18))
		table.change(token, isRepeated, 0.5)
		want[token] += 0.5
	}
	for token := range int32(1 << 17) {
		var got float32
		for choice := range hashFactors {
			if entry := table.words[table.place(token, choice):]; entry[0] == token<<flagBits|isRepeated {
				got = math.Float32frombits(uint32(entry[1]))
			}
		}
		if got != want[token] {
			t.Fatalf("token %d has %g, want %g", token, got, want[token])
		}
	}
	if slots := len(table.words) / 2; table.count != len(want) || slots > 8*len(want) {
		t.Errorf("%d tokens are counted as %d, in %d slots", len(want), table.count, slots)
	}
}

func TestDraftsGoOnFromWhereTheTextLastEndedAlike(t *testing.T) {
	for _, c := range []struct {
		text, want string
	}{
		{"the cat sat; the dog ran; the cat", " sat"},
		{"abababab", "abab"},
		{"one two, six two", ", si"},
		{"a red hat, a fed ", ""}, // Only three tokens match.
		{"abc", ""},
	} {
		var d drafter
		var got []rune
		tokens := []rune(c.text)
		d.follow(tokens[:len(tokens)/2])
		d.follow(tokens)
		for i := 0; i < 4 && d.matched >= shortestMatch; i++ {
			got = append(got, d.at(tokens, len(tokens)+i))
		}
		if string(got) != c.want {
			t.Errorf("after %q, drafted %q, want %q", c.text, string(got), c.want)
		}
	}
}

func TestSwitchesAreComparisonsOfTheLength(t *testing.T) {
	node := func(op, output string, inputs ...string) *onnx.Node {
		return &onnx.Node{Op: op, Inputs: inputs, Outputs: []string{output}}
	}
	graph := &onnx.Graph{
		Initializers: map[string]*tensor.Tensor{"one": tensor.Of(tensor.Int64, nil, 1), "limit": tensor.Of(tensor.Int64, nil, 24)},
		Nodes: []*onnx.Node{
			node("Shape", "shape", "attention_mask"), node("Gather", "total", "shape", "one"), node("ReduceMax", "last", "position_ids"),
			node("Add", "count", "last", "one"),
			node("Greater", "long", "total", "limit"), node("LessOrEqual", "short", "count", "limit"), node("Greater", "longer", "last", "limit"),
			node("Greater", "several", "total", "one"), node("Less", "each", "position_ids", "limit"),
		},
	}
	if got, want := findSwitches(graph), []lengthSwitch{{"long", 24, true}, {"short", 24, false}, {"longer", 25, true}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
