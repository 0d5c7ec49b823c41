// Package sym does arithmetic on dimensions whose sizes are only known at run time.
//
// Every symbol has an example: its size in the run that is being compiled. Questions about a dimension, such as
// AtMost, are answered from the examples, and the answer is kept as a guard. What was compiled then serves every later
// run whose sizes give the same answers.
package sym

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/ort-cl/ort_cl/core/status"
)

// Dim is an integer polynomial in normal form, so equal polynomials compare equal with ==. The zero Dim is 0.
type Dim struct {
	constant int
	poly     *polynomial
}

type polynomial struct {
	scope *Scope
	terms []term
	text  string
}

// A term is a multiple of a product of atoms, which are in order of creation.
type term struct {
	factor int
	atoms  []int
}

// Const returns a constant dimension.
func Const(n int) Dim { return Dim{constant: n} }

// Of converts an int or a Dim.
func Of(x any) Dim {
	if n, ok := x.(int); ok {
		return Const(n)
	}
	return x.(Dim)
}

// Static returns d's value if it is a constant.
func (d Dim) Static() (int, bool) { return d.constant, d.poly == nil }

// Is reports whether d is the constant n. It adds no guard.
func (d Dim) Is(n int) bool { return d == Const(n) }

// Add returns d + x, where x is an int or a Dim, as in the other methods.
func (d Dim) Add(x any) Dim {
	e := Of(x)
	switch {
	case e.poly == nil:
		return Dim{d.constant + e.constant, d.poly}
	case d.poly == nil:
		return e.Add(d)
	}
	return d.poly.scope.normalise(append(d.terms(), e.terms()...))
}

// Sub returns d - x.
func (d Dim) Sub(x any) Dim { return d.Add(Of(x).Mul(-1)) }

// maxFactors stops repeated squaring, which doubles a polynomial's length or more each time.
const maxFactors = 1 << 16

// Mul returns d * x.
func (d Dim) Mul(x any) Dim {
	e := Of(x)
	switch {
	case d.poly == nil && e.poly == nil:
		return Const(d.constant * e.constant)
	case d.Is(1):
		return e
	case e.Is(1):
		return d
	}
	var terms []term
	factors := 0
	for _, a := range d.terms() {
		for _, b := range e.terms() {
			atoms := slices.Concat(a.atoms, b.atoms)
			factors += len(atoms)
			if factors > maxFactors {
				status.Throw(status.NotImplemented, "written out, a product of sizes has more than the limit of %d factors", maxFactors)
			}
			slices.Sort(atoms)
			terms = append(terms, term{a.factor * b.factor, atoms})
		}
	}
	return scopeOf(d, e).normalise(terms)
}

// Div returns d / x, rounded down. Dividing by 0 gives 0.
func (d Dim) Div(x any) Dim {
	e := Of(x)
	scope := scopeOf(d, e)
	switch {
	case scope == nil:
		return Const(floorDiv(d.constant, e.constant))
	case d == e:
		return Const(1)
	}
	divisor := e.terms()
	if len(divisor) != 1 {
		return scope.quotient(d, e)
	}
	var whole, rest []term
	for _, t := range d.terms() {
		if q, ok := t.divide(divisor[0]); ok {
			whole = append(whole, q)
		} else {
			rest = append(rest, t)
		}
	}
	return scope.normalise(whole).Add(scope.quotient(scope.normalise(rest), e))
}

// CeilDiv returns d / x, rounded up, for a positive x.
func (d Dim) CeilDiv(x any) Dim { return d.Add(x).Sub(1).Div(x) }

// Mod returns the remainder that goes with Div.
func (d Dim) Mod(x any) Dim { return d.Sub(d.Div(x).Mul(x)) }

// Clamp limits d, which isn't negative, to a positive range. Unlike Min and Max it adds no guard.
func (d Dim) Clamp(low, high int) Dim {
	below := func(limit int) Dim { return Const(1).Div(d.Div(limit).Add(1)) } // 1 if d < limit, and otherwise 0
	return below(low).Mul(Const(low).Sub(d)).Add(below(high).Mul(d.Sub(high))).Add(high)
}

// MultipleOf reports whether n divides d whatever its symbols are. It adds no guard.
func (d Dim) MultipleOf(n int) bool {
	return !slices.ContainsFunc(d.terms(), func(t term) bool { return t.factor%n != 0 })
}

// Mentions reports whether d depends on a symbol. It adds no guard.
func (d Dim) Mentions(symbol Dim) bool {
	if d.poly == nil || symbol.poly == nil {
		return false
	}
	isOrUses := func(i int) bool {
		a := d.poly.scope.atoms[i]
		return i == symbol.atom() || a.dividend.Mentions(symbol) || a.divisor.Mentions(symbol)
	}
	return slices.ContainsFunc(d.poly.terms, func(t term) bool { return slices.ContainsFunc(t.atoms, isOrUses) })
}

// atom returns the number of a symbol.
func (d Dim) atom() int { return d.poly.terms[0].atoms[0] }

// Factor returns the largest number that divides d whatever its symbols are, or 1 for 0.
func (d Dim) Factor() int {
	factor := 0
	for _, t := range d.terms() {
		for other := max(t.factor, -t.factor); other != 0; {
			factor, other = other, factor%other
		}
	}
	return max(factor, 1)
}

func (d Dim) String() string {
	switch {
	case d.poly == nil:
		return strconv.Itoa(d.constant)
	case d.constant == 0:
		return d.poly.text
	}
	return d.poly.text + "+" + strconv.Itoa(d.constant)
}

// terms returns a fresh list, with the constant as a term of no atoms.
func (d Dim) terms() []term {
	var terms []term
	if d.constant != 0 {
		terms = append(terms, term{factor: d.constant})
	}
	if d.poly != nil {
		terms = append(terms, d.poly.terms...)
	}
	return terms
}

func (t term) divide(by term) (term, bool) {
	atoms := slices.Clone(t.atoms)
	for _, atom := range by.atoms {
		at := slices.Index(atoms, atom)
		if at < 0 {
			return term{}, false
		}
		atoms = slices.Delete(atoms, at, at+1)
	}
	return term{t.factor / by.factor, atoms}, t.factor%by.factor == 0
}

func (s *Scope) normalise(terms []term) Dim {
	slices.SortFunc(terms, func(a, b term) int { return slices.Compare(a.atoms, b.atoms) })
	var constant int
	var merged []term
	for _, t := range terms {
		switch last := len(merged) - 1; {
		case len(t.atoms) == 0:
			constant += t.factor
		case last >= 0 && slices.Equal(merged[last].atoms, t.atoms):
			merged[last].factor += t.factor
		default:
			merged = append(merged, t)
		}
	}
	merged = slices.DeleteFunc(merged, func(t term) bool { return t.factor == 0 })
	if len(merged) == 0 {
		return Const(constant)
	}
	text := formatTerms(merged)
	if s.polynomials[text] == nil {
		s.polynomials[text] = &polynomial{s, merged, text}
	}
	return Dim{constant, s.polynomials[text]}
}

func formatTerms(terms []term) string {
	words := make([]string, len(terms))
	for i, t := range terms {
		var factors []string
		if t.factor != 1 {
			factors = append(factors, strconv.Itoa(t.factor))
		}
		for _, atom := range t.atoms {
			factors = append(factors, "s"+strconv.Itoa(atom))
		}
		words[i] = strings.Join(factors, "*")
	}
	return strings.Join(words, "+")
}

func scopeOf(a, b Dim) *Scope {
	if poly := cmp.Or(a.poly, b.poly); poly != nil {
		return poly.scope
	}
	return nil
}

func floorDiv(a, b int) int {
	if b == 0 {
		return 0
	}
	q := a / b
	if a%b != 0 && (a < 0) != (b < 0) {
		q--
	}
	return q
}
