package sym

import "slices"

// Scope owns the symbols of one compilation, and the guards on them. After compiling it is only read.
type Scope struct {
	atoms       []atom
	example     Env
	polynomials map[string]*polynomial
	quotients   map[atom]Dim
	guards      []guard
	guarded     map[guard]bool
}

// An atom is a symbol when its divisor is 0, and otherwise a quotient that didn't simplify.
type atom struct{ dividend, divisor Dim }

type guard struct {
	a, b     Dim
	equality bool // a == b, not a <= b
	answer   bool
	// broadcast says that the question was only whether to broadcast.
	broadcast bool
}

// Env holds the sizes of a Scope's atoms in one run.
type Env []int

// NewScope returns a scope with no symbols.
func NewScope() *Scope {
	return &Scope{polynomials: map[string]*polynomial{}, quotients: map[atom]Dim{}, guarded: map[guard]bool{}}
}

// Symbol returns a new symbol.
func (s *Scope) Symbol(example int) Dim { return s.add(atom{}, example) }

func (s *Scope) add(a atom, example int) Dim {
	s.atoms = append(s.atoms, a)
	s.example = append(s.example, example)
	return s.normalise([]term{{1, []int{len(s.atoms) - 1}}})
}

func (s *Scope) quotient(a, b Dim) Dim {
	if a.Is(0) || b.Is(0) || scopeOf(a, b) == nil {
		return Const(floorDiv(a.constant, b.constant))
	}
	key := atom{a, b}
	if _, ok := s.quotients[key]; !ok {
		s.quotients[key] = s.add(key, floorDiv(a.Example(), b.Example()))
	}
	return s.quotients[key]
}

// Mark is a point in a scope's history, so that a run can bind symbols as it learns their sizes.
type Mark struct{ atoms, guards int }

// Mark returns the present point.
func (s *Scope) Mark() Mark { return Mark{len(s.atoms), len(s.guards)} }

// Examples returns the sizes in the run being compiled.
func (s *Scope) Examples() Env { return s.example }

// Bind gives the symbols made between two marks sizes, in order of creation, and reports whether the guards made
// between them hold. It extends env, which is from the first mark.
func (s *Scope) Bind(env Env, sizes []int, from, to Mark) (Env, bool) {
	env = env[:from.atoms]
	for _, a := range s.atoms[from.atoms:to.atoms] {
		if a.divisor.Is(0) {
			env, sizes = append(env, sizes[0]), sizes[1:]
		} else {
			env = append(env, floorDiv(a.dividend.Eval(env), a.divisor.Eval(env)))
		}
	}
	for _, g := range s.guards[from.guards:to.guards] {
		if g.ask(env) != g.answer {
			return env, false
		}
	}
	return env, true
}

// CouldBe reports whether every question so far would have had the same answer, had the symbol d had another size.
func (d Dim) CouldBe(size int) bool {
	s := d.poly.scope
	var sizes []int
	for i, a := range s.atoms {
		if i == d.atom() {
			sizes = append(sizes, size)
		} else if a.divisor.Is(0) {
			sizes = append(sizes, s.example[i])
		}
	}
	_, holds := s.Bind(nil, sizes, Mark{}, s.Mark())
	return holds
}

// Eval returns d's size in a run.
func (d Dim) Eval(env Env) int {
	sum := d.constant
	if d.poly != nil {
		for _, t := range d.poly.terms {
			product := t.factor
			for _, atom := range t.atoms {
				product *= env[atom]
			}
			sum += product
		}
	}
	return sum
}

// Example returns d's size in the run being compiled, without a guard. Use it for messages, and for choices that
// are right at any size.
func (d Dim) Example() int {
	if d.poly == nil {
		return d.constant
	}
	return d.Eval(d.poly.scope.example)
}

// Equal reports whether d == x, and guards the answer.
func (d Dim) Equal(x any) bool { return decide(guard{a: d, b: Of(x), equality: true}) }

// Broadcasts is Equal(1) for a caller whose work on a larger size would be right for 1 as well.
func (d Dim) Broadcasts() bool {
	return decide(guard{a: d, b: Const(1), equality: true, broadcast: true})
}

// ForgetBroadcasts drops the guards that Broadcasts made, and so leaves those that may change what a graph means.
func (s *Scope) ForgetBroadcasts() {
	s.guards = slices.DeleteFunc(s.guards, func(g guard) bool { return g.broadcast && !g.answer })
}

// AtMost reports whether d <= x, and guards the answer.
func (d Dim) AtMost(x any) bool { return decide(guard{a: d, b: Of(x)}) }

// AtLeast reports whether d >= x, and guards the answer.
func (d Dim) AtLeast(x any) bool { return Of(x).AtMost(d) }

// Max returns the larger of d and x, and guards the choice.
func (d Dim) Max(x any) Dim {
	if d.AtLeast(x) {
		return d
	}
	return Of(x)
}

// Min returns the smaller of d and x, and guards the choice.
func (d Dim) Min(x any) Dim {
	if d.AtMost(x) {
		return d
	}
	return Of(x)
}

// Fix returns d's size and guards it, so that another size compiles again. It is for a model's constants, such as a
// head size, and never for lengths.
func (d Dim) Fix() int {
	d.Equal(d.Example())
	return d.Example()
}

func decide(g guard) bool {
	if g.a.poly == g.b.poly {
		return guard{a: Const(g.a.constant), b: Const(g.b.constant), equality: g.equality}.ask(nil)
	}
	s := scopeOf(g.a, g.b)
	g.answer = g.ask(s.example)
	if !s.guarded[g] {
		s.guarded[g] = true
		s.guards = append(s.guards, g)
	}
	return g.answer
}

func (g guard) ask(env Env) bool {
	if g.equality {
		return g.a.Eval(env) == g.b.Eval(env)
	}
	return g.a.Eval(env) <= g.b.Eval(env)
}
