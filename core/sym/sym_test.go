package sym

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestEqualPolynomialsCompareEqual(t *testing.T) {
	s := NewScope()
	a, b := s.Symbol(3), s.Symbol(5)
	for name, pair := range map[string][2]Dim{
		"a difference of squares": {a.Add(b).Mul(a.Sub(b)), a.Mul(a).Sub(b.Mul(b))},
		"a cancelled symbol":      {a.Add(2).Sub(a), Const(2)},
		"an exact quotient":       {a.Mul(b).Mul(6).Div(b.Mul(2)), a.Mul(3)},
		"a repeated quotient":     {a.Mul(4).Add(b).Div(2), b.Div(2).Add(a.Mul(2))},
	} {
		if pair[0] != pair[1] {
			t.Errorf("%s: %v isn't %v", name, pair[0], pair[1])
		}
	}
}

func TestArithmeticAgreesWithIntegersAtOtherSizes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		s, sizes := NewScope(), []int{2 + random.IntN(9), 2 + random.IntN(9)}
		dims, want := []Dim{s.Symbol(7), s.Symbol(4), Const(3), Const(-2)}, []int{sizes[0], sizes[1], 3, -2}
		for range 5 {
			i, j := random.IntN(len(dims)), random.IntN(len(dims))
			a, b, x, y := dims[i], dims[j], want[i], want[j]
			switch op := random.IntN(4); {
			case op == 0:
				dims, want = append(dims, a.Mul(b)), append(want, x*y)
			case op == 1 && y != 0:
				dims, want = append(dims, a.Div(b)), append(want, int(math.Floor(float64(x)/float64(y))))
			default:
				dims, want = append(dims, a.Sub(b)), append(want, x-y)
			}
		}
		env, _ := s.Bind(nil, sizes, Mark{}, s.Mark())
		for i, d := range dims {
			if got := d.Eval(env); got != want[i] {
				t.Fatalf("%v is %d at %v, want %d", d, got, sizes, want[i])
			}
		}
	}
}

func TestGuardsAreCheckedAsSymbolsAreBound(t *testing.T) {
	s := NewScope()
	length := s.Symbol(10)
	if !length.AtLeast(4) {
		t.Error("10 isn't at least 4")
	}
	first := s.Mark()
	count := s.Symbol(5)
	if !count.Equal(length.Div(2)) {
		t.Error("5 isn't half of 10")
	}
	for _, c := range []struct {
		length, count int
		early, late   bool
	}{{4, 2, true, true}, {9, 4, true, true}, {9, 5, true, false}, {3, 1, false, true}} {
		env, early := s.Bind(nil, []int{c.length}, Mark{}, first)
		if _, late := s.Bind(env, []int{c.count}, first, s.Mark()); early != c.early || late != c.late {
			t.Errorf("%+v: the guards gave %v and %v", c, early, late)
		}
	}
}
