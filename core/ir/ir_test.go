package ir

import (
	"slices"
	"strings"
	"testing"

	"github.com/ort-cl/ort_cl/core/sym"
	"github.com/ort-cl/ort_cl/core/tensor"
)

func TestSimplificationKeepsWhatFloatsNeed(t *testing.T) {
	i, x := Axis(0), Result(tensor.Float32, 0)
	for name, pair := range map[string][2]Expr{
		"an index split and joined": {i.Div(7).Mul(7).Add(i.Rem(7)), i},
		"integer identities":        {i.Mul(1).Add(0).Sub(i.Mul(0)), i},
		"constants that wrap":       {Literal(tensor.Int8, 100).Add(100), Literal(tensor.Int8, -56)},
		"a known condition":         {Select(Coord(1).Less(2), x, Fault(x.Type(), "unused")), x},
		"a square":                  {x.Apply(Pow, 2), x.Mul(x)},
	} {
		if pair[0] != pair[1] {
			t.Errorf("%s wasn't simplified", name)
		}
	}
	if x.Mul(0).Is(0) || x.Add(0) == x || x.IsNaN().Is(0) {
		t.Error("a simplification ignored NaN or negative zero")
	}
}

func TestReshapingDividesOnlyTheAxesThatSplit(t *testing.T) {
	batch := sym.NewScope().Symbol(5)
	from, to := sym.ShapeOf(batch, 12, 2), sym.ShapeOf(batch, 3, 4, 2)
	if got := Reindex(Axes(from), from, to); !slices.Equal(got, []Expr{Axis(0), Axis(1).Div(4), Axis(1).Rem(4), Axis(2)}) {
		t.Error("the coordinates aren't the simplest")
	}
}

func TestAWideConcatReadsFewValuesAtOnce(t *testing.T) {
	parts := make([]Value, 300)
	for i := range parts {
		parts[i] = Input(i, tensor.Float32, sym.ShapeOf(2))
	}
	joined := Concat(0, parts...)
	if !joined.Dim(0).Is(600) {
		t.Errorf("the shape is %v", joined.Shape)
	}
	for _, v := range Sorted(joined) {
		if len(v.Inputs()) > widestConcat {
			t.Errorf("%v reads %d values", v, len(v.Inputs()))
		}
	}
}

func TestVerifyFindsMalformedValues(t *testing.T) {
	x := Input(0, tensor.Float32, sym.ShapeOf(4))
	for want, body := range map[string]Expr{
		"axis 1 of 1":        x.At(Axis(1)),
		"of type int32":      Axis(0),
		"coordinate of type": x.At(Axis(0).Cast(tensor.Int64)),
		"result 0":           Result(x.Type, 0),
	} {
		err := Verify([]Value{Map(x.Type, x.Shape, func([]Expr) Expr { return body })})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %q", err, want)
		}
	}
}
