package ir

import (
	"cmp"
	"slices"
)

// Visit calls f once for each distinct subexpression, operands first.
func (e Expr) Visit(f func(Expr)) {
	var seen memo
	e.visit(&seen, f)
}

func (e Expr) visit(seen *memo, f func(Expr)) {
	if _, before := seen.find(e); before {
		return
	}
	seen.add(e, e)
	var room [mostUsualArgs]Expr
	for _, arg := range e.appendArgs(room[:0]) {
		arg.visit(seen, f)
	}
	f(e)
}

// A memo maps expressions to others. Most walks are short, and a map would be most of their cost.
type memo struct {
	keys, values [32]Expr
	count        int
	rest         map[Expr]Expr
}

// find knows the absent expression from the start.
func (m *memo) find(e Expr) (Expr, bool) {
	if i := slices.Index(m.keys[:m.count], e); i >= 0 {
		return m.values[i], true
	}
	value, found := m.rest[e]
	return value, found || !e.Exists()
}

func (m *memo) add(e, value Expr) Expr {
	if m.count < len(m.keys) {
		m.keys[m.count], m.values[m.count] = e, value
		m.count++
		return value
	}
	if m.rest == nil {
		m.rest = make(map[Expr]Expr, 2*len(m.keys))
	}
	m.rest[e] = value
	return value
}

// Find returns the distinct subexpressions of one kind.
func (e Expr) Find(kind Kind) []Expr {
	var found []Expr
	e.Visit(func(sub Expr) {
		if sub.Kind() == kind {
			found = append(found, sub)
		}
	})
	return found
}

// Cost is a rough count of the instructions that evaluate e.
func (e Expr) Cost() int {
	cost := 0
	e.Visit(func(sub Expr) {
		switch sub.Kind() {
		case KindApply:
			cost += sub.Func().Cost
		case KindLoad, KindSelect, KindCast, KindEncode, KindDecode:
			cost++
		}
	})
	return cost
}

// Replace rebuilds e from its leaves up. f gets each subexpression and its rebuilt operands, and returns what to put
// in its place, or no expression to keep it.
func (e Expr) Replace(f func(old Expr, args []Expr) Expr) Expr {
	var done memo
	return e.replace(&done, f)
}

func (e Expr) replace(done *memo, f func(old Expr, args []Expr) Expr) Expr {
	if result, found := done.find(e); found {
		return result
	}
	var room [mostUsualArgs]Expr
	old := e.appendArgs(room[:0])
	args := make([]Expr, len(old))
	for i := range args {
		args[i] = old[i].replace(done, f)
		if _, known := args[0].Constant(); known && e.Kind() == KindSelect {
			// The other branch may load out of bounds, or fault.
			return done.add(e, old[2-truth[int64](args[0].Is(1))].replace(done, f))
		}
	}
	result := f(e, args)
	switch {
	case result.Exists():
	case slices.Equal(old, args):
		result = e
	default:
		result = e.withArgs(args)
	}
	return done.add(e, result)
}

func (e Expr) withArgs(args []Expr) Expr {
	switch e.Kind() {
	case KindLoad:
		return e.Source().At(args...)
	case KindCast:
		return args[0].Cast(e.Target())
	case KindEncode:
		return args[0].Encode(e.Target())
	case KindDecode:
		return args[0].Decode(e.Target())
	case KindSelect:
		return Select(args[0], args[1], args[2])
	}
	if len(args) == 1 {
		return args[0].Apply(e.Func())
	}
	return args[0].Apply(e.Func(), args[1])
}

// At puts coordinates in place of e's axes.
func (e Expr) At(at ...Expr) Expr { return e.substitute(KindAxis, at) }

// Given puts results in place of an epilogue's Results.
func (e Expr) Given(results ...Expr) Expr { return e.substitute(KindResult, results) }

func (e Expr) substitute(kind Kind, with []Expr) Expr {
	return e.Replace(func(old Expr, _ []Expr) Expr {
		if old.Kind() == kind {
			return with[old.Index()]
		}
		return Expr{}
	})
}

// Sorted returns the values that outputs depend on, each after its inputs.
func Sorted(outputs ...Value) []Value { return sortedAfter(nil, outputs) }

// sortedAfter leaves out the values in known, and doesn't look behind them.
func sortedAfter(known map[Value]Value, outputs []Value) (order []Value) {
	// The stack is explicit because a chain may be as long as the graph.
	type visit struct {
		value   Value
		pending []Value
	}
	seen, stack := map[Value]bool{}, []visit{{pending: outputs}}
	for len(stack) > 1 || len(stack[0].pending) > 0 {
		top := &stack[len(stack)-1]
		if len(top.pending) == 0 {
			order, stack = append(order, top.value), stack[:len(stack)-1]
			continue
		}
		next := top.pending[0]
		top.pending = top.pending[1:]
		if !seen[next] && !known[next].Exists() {
			seen[next], stack = true, append(stack, visit{next, next.Inputs()})
		}
	}
	return order
}

// Rewrite rebuilds a graph from its inputs on. f gets each value as it was and as it is with its inputs rewritten,
// and returns the value to use.
func Rewrite(outputs []Value, f func(old, v Value) Value) []Value { return rewrite(outputs, nil, f) }

// Substitute rebuilds a graph with some of its values replaced. What only they depend on takes no time.
func Substitute(outputs []Value, with map[Value]Value) []Value {
	return rewrite(outputs, with, func(_, v Value) Value { return v })
}

func rewrite(outputs []Value, known map[Value]Value, f func(old, v Value) Value) []Value {
	done, order := map[Value]Value{}, sortedAfter(known, outputs)
	rewritten := func(old Value) Value { return cmp.Or(done[old], known[old]) }
	for _, old := range order {
		done[old] = f(old, old.WithInputs(rewritten))
	}
	results := make([]Value, len(outputs))
	for i, v := range outputs {
		results[i] = rewritten(v)
	}
	carryOrigins(order, done, results)
	return results
}

// Uses knows who reads each value of a graph. A view is not a reader: those who read it read its base.
type Uses struct {
	readers map[Value][]Value
	outputs map[Value]bool
}

// UsesOf analyses a graph.
func UsesOf(outputs []Value) Uses {
	uses := Uses{map[Value][]Value{}, map[Value]bool{}}
	for _, v := range outputs {
		uses.outputs[v.Base()] = true
	}
	for _, v := range Sorted(outputs...) {
		if v.Base() != v {
			continue
		}
		for _, input := range v.Inputs() {
			if readers := uses.readers[input.Base()]; len(readers) == 0 || readers[len(readers)-1] != v {
				uses.readers[input.Base()] = append(readers, v)
			}
		}
	}
	return uses
}

// Readers returns the primitives that read v.
func (u Uses) Readers(v Value) []Value { return u.readers[v.Base()] }

// IsOutput reports whether v leaves the graph.
func (u Uses) IsOutput(v Value) bool { return u.outputs[v.Base()] }

// Private reports whether one primitive reads v and nobody else sees it, so that it need not be stored.
func (u Uses) Private(v Value) bool { return len(u.Readers(v)) == 1 && !u.IsOutput(v) }
