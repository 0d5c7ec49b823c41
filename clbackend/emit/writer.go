package emit

import (
	"fmt"
	"maps"
	"strings"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/tensor"
)

// A writer turns the expressions of one accessor into statements, with a variable for each subexpression and lane.
type writer struct {
	analysis
	kernel  *Kernel
	storage Storage
	text    strings.Builder
	depth   int
	count   int
	// names holds what has been computed in the enclosing blocks.
	names   map[laneOf]string
	certain map[ir.Expr]map[ir.Expr]bool
}

type laneOf struct {
	expr ir.Expr
	lane int
}

func newWriter(k *Kernel, storage Storage, f function) *writer {
	return &writer{
		analysis: analysis{f.rank - 1, f.width, map[ir.Expr]facts{}},
		kernel:   k, storage: storage, depth: 1, names: map[laneOf]string{}, certain: map[ir.Expr]map[ir.Expr]bool{},
	}
}

func (w *writer) allLanes() []int { return ir.Range(0, w.width) }

func (w *writer) line(format string, args ...any) {
	fmt.Fprintf(&w.text, strings.Repeat("  ", w.depth)+format+"\n", args...)
}

func (w *writer) variable(cType, value string) string {
	w.count++
	w.line("%s v%d = %s;", cType, w.count, value)
	return fmt.Sprintf("v%d", w.count)
}

// evaluate computes e in some lanes. Whatever e is certain to need comes first, so that no branch repeats it.
func (w *writer) evaluate(e ir.Expr, lanes []int) []string {
	certain := w.certainOf(e)
	e.Visit(func(sub ir.Expr) {
		// Arithmetic on coordinates waits until it is needed, since most of it cancels out in an address.
		if certain[sub] && (sub.Type() != ir.Coordinate || sub.Kind() != ir.KindApply) {
			w.values(sub, lanes)
		}
	})
	return w.values(e, lanes)
}

// certainOf returns the subexpressions that evaluating e always evaluates.
func (w *writer) certainOf(e ir.Expr) map[ir.Expr]bool {
	if w.certain[e] != nil {
		return w.certain[e]
	}
	set := map[ir.Expr]bool{}
	var add func(ir.Expr)
	add = func(sub ir.Expr) {
		if set[sub] {
			return
		}
		set[sub] = true
		args := sub.Args()
		if sub.Kind() == ir.KindSelect {
			for shared := range w.certainOf(args[1]) {
				if w.certainOf(args[2])[shared] {
					add(shared)
				}
			}
			args = args[:1]
		}
		for _, arg := range args {
			add(arg)
		}
	}
	add(e)
	w.certain[e] = set
	return set
}

func (w *writer) values(e ir.Expr, lanes []int) []string {
	spread, names := w.of(e).spread, make([]string, len(lanes))
	for i, lane := range lanes {
		key, needed := laneOf{e, 0}, []int{0}
		if spread == varying {
			key, needed = laneOf{e, lane}, lanes
		}
		if w.names[key] == "" {
			for j, name := range w.compute(e, needed) {
				w.names[laneOf{e, needed[j]}] = name
			}
		}
		names[i] = w.names[key]
		if spread == consecutive && lane > 0 {
			names[i] = fmt.Sprintf("(%s + %d)", names[i], lane)
		}
	}
	return names
}

func (w *writer) compute(e ir.Expr, lanes []int) []string {
	args := e.Args()
	switch e.Kind() {
	case ir.KindLoad:
		return w.load(e, lanes)
	case ir.KindSelect:
		if stored, joins := w.joined(e, lanes); joins {
			return w.loadJoined(e, stored, lanes)
		}
		if w.needsGuard(args[1], lanes[0]) || w.needsGuard(args[2], lanes[0]) {
			return w.branch(e, lanes)
		}
	case ir.KindApply:
		if len(lanes) > 1 && e.Type() == tensor.Float32 {
			return w.applyToAll(e, lanes)
		}
	}
	operands := make([][]string, len(lanes))
	for _, arg := range args {
		for i, name := range w.values(arg, lanes) {
			operands[i] = append(operands[i], name)
		}
	}
	names := make([]string, len(lanes))
	for i, lane := range lanes {
		names[i] = w.expression(e, lane, operands[i])
		if len(args) > 0 || e.Kind() == ir.KindFault {
			names[i] = w.variable(TypeName(e.Type(), 1), names[i])
		}
	}
	return names
}

// applyToAll computes a function of floats as one vector, since a CPU's compiler doesn't put the lanes back together.
func (w *writer) applyToAll(e ir.Expr, lanes []int) []string {
	var operands, names []string
	for _, arg := range e.Args() {
		operands = append(operands, w.variable(TypeName(e.Type(), w.width), vector(e.Type(), w.values(arg, lanes))))
	}
	all := w.variable(TypeName(e.Type(), w.width), apply(e, w.width, operands))
	for _, lane := range lanes {
		names = append(names, component(all, w.width, lane))
	}
	return names
}

func (w *writer) expression(e ir.Expr, lane int, x []string) string {
	switch e.Kind() {
	case ir.KindInt:
		return w.kernel.integer(e)
	case ir.KindFloat:
		return literal(e)
	case ir.KindAxis:
		return fmt.Sprintf("i%d", e.Index())
	case ir.KindResult:
		return component(fmt.Sprintf("r%d", e.Index()), w.width, lane)
	case ir.KindFault:
		return fmt.Sprintf("fail(a->state, a->check + %d)", indexOf(&w.kernel.Checks, e.Text()))
	case ir.KindCast:
		converted := cast(e.Args()[0].Type(), e.Target(), x[0])
		if isRoundTrip(e) { // Intel's CPU compiler would make the two casts one trunc, which keeps the sign of a zero.
			return fmt.Sprintf("copysign(%s, (%s)(%s < 0 ? -1 : 1))", converted, TypeName(e.Type(), 1), x[0])
		}
		return converted
	case ir.KindEncode:
		return encode(e.Target(), x[0])
	case ir.KindDecode:
		return decode(e.Target(), x[0])
	case ir.KindSelect:
		return fmt.Sprintf("%s ? %s : %s", x[0], x[1], x[2])
	}
	args := e.Args()
	if f := e.Func(); (f == ir.Div || f == ir.Rem) && e.Type() == ir.Coordinate && w.of(args[0]).natural && w.of(args[1]).natural {
		if divisor, constant := args[1].Constant(); constant && divisor.Int > 0 {
			return fmt.Sprintf("(uint)%s %s %su", x[0], map[*ir.Func]string{ir.Div: "/", ir.Rem: "%"}[f], x[1])
		}
	}
	return apply(e, 1, x)
}

// needsGuard reports whether computing e here would load or fault.
func (w *writer) needsGuard(e ir.Expr, lane int) bool {
	seen := map[ir.Expr]bool{}
	var unsafe func(ir.Expr) bool
	unsafe = func(sub ir.Expr) bool {
		key := laneOf{sub, 0}
		if w.of(sub).spread == varying {
			key.lane = lane
		}
		if seen[sub] || w.names[key] != "" {
			return false
		}
		seen[sub] = true
		found := sub.Kind() == ir.KindLoad || sub.Kind() == ir.KindFault
		for _, arg := range sub.Args() {
			found = found || unsafe(arg)
		}
		return found
	}
	return unsafe(e)
}

// branch writes a Select as an if statement: one for all lanes where they agree, and otherwise one for each.
func (w *writer) branch(e ir.Expr, lanes []int) []string {
	args := e.Args()
	var names []string
	if len(lanes) > 1 && w.of(args[0]).spread != uniform {
		for _, lane := range lanes {
			names = append(names, w.branch(e, []int{lane})...)
		}
		return names
	}
	condition := w.values(args[0], lanes)[0]
	for range lanes {
		names = append(names, w.variable(TypeName(e.Type(), 1), "0"))
	}
	outer := w.names
	for i, opening := range []string{"if (" + condition + ") {", "} else {"} {
		w.line("%s", opening)
		w.depth++
		w.names = maps.Clone(outer)
		for j, value := range w.evaluate(args[1+i], lanes) {
			w.line("%s = %s;", names[j], value)
		}
		w.depth--
	}
	w.names = outer
	w.line("}")
	return names
}

// place returns where the source of a load is, and whether the lanes read one aligned vector of it.
func (w *writer) place(load ir.Expr, lanes []int) (pointer string, stored tensor.DType, whole bool) {
	base := load.Source().Base()
	stored, _ = w.storage(base)
	whole = len(lanes) > 1 && w.of(address(load)).spread == consecutive && hasVectors(stored)
	return fmt.Sprintf("a->t%d", w.kernel.operand(Operand{Value: base})), stored, whole
}

func (w *writer) load(e ir.Expr, lanes []int) []string {
	if _, image := w.storage(e.Source().Base()); image {
		return w.loadPixels(e, lanes)
	}
	pointer, stored, whole := w.place(e, lanes)
	names := w.values(address(e), lanes)
	if whole {
		all := w.variable(TypeName(e.Type(), w.width), loadVector(stored, w.width, pointer, names[0]))
		for lane := range names {
			names[lane] = component(all, w.width, lane)
		}
		return names
	}
	for i, index := range names {
		names[i] = w.variable(TypeName(e.Type(), 1), loadScalar(stored, pointer, index))
	}
	return names
}

func (w *writer) store(target ir.Expr, values []string) {
	if _, image := w.storage(target.Source().Base()); image {
		w.storePixels(target, values)
		return
	}
	pointer, stored, whole := w.place(target, w.allLanes())
	indices := w.values(address(target), w.allLanes())
	if whole && stored != tensor.BFloat16 {
		w.line("%s;", storeVector(stored, w.width, pointer, indices[0], vector(target.Type(), values)))
		return
	}
	for lane, index := range indices {
		w.line("%s;", storeScalar(stored, pointer, index, values[lane]))
	}
}
