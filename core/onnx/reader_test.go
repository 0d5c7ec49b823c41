package onnx

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// unsorted has its nodes in reverse, a branch that reads from outside, and an initialiser that is also an input.
var unsorted = modelOf(
	nodeOf("If", "w", "y", attributeOf("then_branch", KindGraph, nested(6, nodeOf("Neg", "b", "c"), outputOf("c")))),
	nodeOf("Transpose", "a", "b", attributeOf("perm", KindInts, integer(8, 1, 0))),
	nodeOf("Relu", "x", "a"),
	nested(5, tensorOf(tensor.Bool, nil, text(rawData, "\x01"))),
	inputOf("x", nested(1, text(2, "batch")), nested(1, integer(1, 3)), nested(1, integer(1, -7))), inputOf("w"), outputOf("y"),
)

func TestParse(t *testing.T) {
	model, err := Parse(unsorted, "")
	if err != nil {
		t.Fatal(err)
	}
	g := model.Graph
	for what, c := range map[string]struct{ got, want any }{
		"opsets":      {model.Opsets, map[string]int{"": 21}},
		"order":       {[]string{g.Nodes[0].Op, g.Nodes[1].Op, g.Nodes[2].Op}, []string{"Relu", "Transpose", "If"}},
		"attribute":   {g.Nodes[1].Attribute("perm").Ints, []int64{1, 0}},
		"captures":    {g.Nodes[2].Subgraphs()[0].Captures, []string{"b"}},
		"inputs":      {len(g.Inputs), 1},
		"type":        {g.Inputs[0].Type.String(), "float32 [batch,3,?]"},
		"overridable": {g.Overridable[0].Name, "w"},
	} {
		if !reflect.DeepEqual(c.got, c.want) {
			t.Errorf("%s: got %v, want %v", what, c.got, c.want)
		}
	}
}

func TestEveryEncodingOfElements(t *testing.T) {
	two := []int{2}
	sparse := nested(15, nested(1, tensorOf(tensor.Uint8, two, text(rawData, "\x07\x09"))),
		nested(2, tensorOf(tensor.Int64, []int{2, 2}, integer(int64Data, 0, 1, 1, 2))), integer(3, 2, 3))
	for name, c := range map[string]struct {
		initializer encoded
		want        string
	}{
		"raw":           {nested(5, tensorOf(tensor.Int16, two, text(rawData, "abcd"))), "abcd"},
		"packed floats": {nested(5, tensorOf(tensor.Float32, two, text(floatData, "abcd", "efgh"))), "abcdefgh"},
		"negative int8": {nested(5, tensorOf(tensor.Int8, two, integer(int32Data, -1, 2))), "\xff\x02"},
		"float16 bits":  {nested(5, tensorOf(tensor.Float16, two, integer(int32Data, 0x3c00, 0xc000))), "\x00\x3c\x00\xc0"},
		"bools":         {nested(5, tensorOf(tensor.Bool, two, integer(int32Data, 256, 0))), "\x01\x00"},
		"odd int4":      {nested(5, tensorOf(tensor.Int4, []int{3}, integer(int32Data, 0x21, 0x03))), "\x21\x03"},
		"uint32":        {nested(5, tensorOf(tensor.Uint32, nil, integer(uint64Data, 1<<31))), "\x00\x00\x00\x80"},
		"strings":       {nested(5, tensorOf(tensor.String, two, text(stringData, "one", "two"))), "one,two"},
		"empty":         {nested(5, tensorOf(tensor.Float32, []int{0, 5})), ""},
		"sparse":        {sparse, "\x00\x07\x00\x00\x00\x09"},
	} {
		model, err := Parse(modelOf(c.initializer), "")
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if w := model.Graph.Initializers["w"]; string(w.Data)+strings.Join(w.Strings, ",") != c.want {
			t.Errorf("%s: got %q%q, want %q", name, w.Data, w.Strings, c.want)
		}
	}
}

func deeplyNested() encoded {
	var graph encoded
	for range MaxNesting {
		graph = nodeOf("If", "", "", attributeOf("then_branch", KindGraph, nested(6, graph)))
	}
	return modelOf(graph)
}

var badModels = []struct {
	data encoded
	code status.Code
	says string
}{
	{nil, status.InvalidProtobuf, "empty"},
	{[]byte("version https://git-lfs.github.com/spec/v1\n"), status.InvalidProtobuf, "git lfs pull"},
	{[]byte("\xef\xbb\xbf\n<!DOCTYPE html>"), status.InvalidProtobuf, "web page"},
	{[]byte("GGUF\x03\x00\x00\x00"), status.InvalidProtobuf, "GGUF"},
	{integer(7, 1), status.InvalidProtobuf, "wire type"},
	{modelOf(nodeOf("Relu", "b", "a"), nodeOf("Relu", "a", "b")), status.InvalidGraph, "cycle"},
	{modelOf(nodeOf("Relu", "ghost", "y")), status.InvalidGraph, `reads "ghost"`},
	{modelOf(outputOf("ghost")), status.InvalidGraph, `returns "ghost"`},
	{modelOf(inputOf("x"), nodeOf("Relu", "x", "x")), status.InvalidGraph, "already defined"},
	{modelOf(nodeOf("Elu", "", "y", attributeOf("alpha", KindFloat, integer(3, 1)))), status.InvalidGraph, "declared as float, but holds int"},
	{modelOf(nested(5, tensorOf(tensor.Float32, []int{2}, text(rawData, "abcd")))), status.InvalidGraph, `tensor "w": it has 4 bytes`},
	{modelOf(nested(5, tensorOf(tensor.Float32, []int{1 << 32, 1 << 32}))), status.InvalidGraph, "limit"},
	{modelOf(nested(5, tensorOf(tensor.Float32, []int{-1}))), status.InvalidGraph, "negative"},
	{modelOf(nested(5, tensorOf(tensor.Float32, make([]int, MaxRank+1)))), status.InvalidGraph, "rank"},
	{modelOf(nested(5, tensorOf(99, nil))), status.NotImplemented, "number 99"},
	{modelOf(nested(15, nested(1, tensorOf(tensor.Int8, []int{0})), integer(3, 1<<40))), status.InvalidGraph, "made dense"},
	{externalModel("weights", ""), status.InvalidArgument, "came from memory"},
	{deeplyNested(), status.InvalidGraph, "nested deeper"},
}

func wantError(t *testing.T, err error, code status.Code, says string) {
	t.Helper()
	if status.CodeOf(err) != code || !strings.Contains(err.Error(), says) {
		t.Errorf("got code %d (%v), want code %d and %q", status.CodeOf(err), err, code, says)
	}
}

func TestBadModelsGetSpecificErrors(t *testing.T) {
	for _, c := range badModels {
		_, err := Parse(c.data, "")
		wantError(t, err, c.code, c.says)
	}
}

func TestEveryTruncationIsRefused(t *testing.T) {
	for length := 1; length < len(unsorted); length++ {
		_, err := Parse(unsorted[:length], "")
		wantError(t, err, status.InvalidProtobuf, "truncated")
	}
}

func FuzzParse(f *testing.F) {
	f.Add(unsorted)
	for _, c := range badModels {
		f.Add(c.data)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		before := slices.Clone(data)
		model, err := Parse(data, "")
		switch {
		case !slices.Equal(data, before):
			t.Fatal("the reader wrote to its input")
		case status.CodeOf(err) == status.Fail:
			t.Fatalf("the reader panicked: %v", err)
		case err != nil:
			return
		}
		for name, w := range model.Graph.Initializers {
			if len(w.Data) != w.Type.Bytes(w.Len()) {
				t.Fatalf("%q is %v %v, with %d bytes", name, w.Type, w.Shape, len(w.Data))
			}
		}
	})
}
