// Package emit writes OpenCL C. A kernel is a template, which is written by hand and says who computes what, and
// accessors, which are generated from expressions and say how operands are loaded and stored.
//
// A template defines run(WITH_ARGS, int group, local Shared *shared). Its functions begin with INLINE, and ITEM is the
// local id. A function that reaches operands is declared WITH_ARGS and is given ARGS, as every accessor is: they stand
// for the struct a and for any images, which OpenCL C keeps out of structs. A template's names are private to it, so many
// kernels can share a program. Its struct Shared is generated from Kernel.Shared.
package emit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/sym"
)

// Kernel describes one launch. It holds structure and types, but no addresses and no sizes that vary.
type Kernel struct {
	// Local is the size of a work-group, which the template knows as LOCAL.
	Local  int
	Groups sym.Dim
	// Shared, if set, is a work-group's local memory. It must be named Shared.
	Shared Type
	// Edit, if set, changes the binary of the kernel's program.
	Edit *Edit
	// Persistent, if set, may run the kernel as one step of a longer one.
	Persistent *Persistent
	// Light says that it needs few registers and little local memory, so it can be a guest in a persistent kernel.
	Light bool
	// Together says that its work-groups wait for each other, so like a persistent kernel it takes turns with other queues.
	// It has at most one for each compute unit, and reports a wait that it gives up as Stalled.
	Together bool

	Operands []Operand
	// Dims are the sizes that the kernel reads from the parameter block.
	Dims []sym.Dim
	// Checks are the messages of the faults that it can raise.
	Checks []string

	template  string
	macros    []string
	functions []function
	counters  bool
	// written, unless it is empty, is what body returns.
	written string
}

// Edit changes a program's binary between compiling and loading. Key stands for Apply in the cache.
type Edit struct {
	Key   string
	Apply func(binary []byte) ([]byte, error)
}

// Operand is a tensor that a kernel reads or writes. One that is Raw is addressed by the template itself.
type Operand struct {
	Value      ir.Value
	Write, Raw bool
}

// New starts a kernel of groups work-groups, an int or a Dim, from the parts of a template.
func New(local int, groups any, template ...string) *Kernel {
	return &Kernel{Local: local, Groups: sym.Of(groups), template: strings.Join(template, "\n")}
}

// Macros maps names to ints, bools, float32s, Dims, element types or source text.
type Macros map[string]any

// Define adds macros. A Dim that varies is read from the parameter block, so it can't be used in #if.
func (k *Kernel) Define(macros Macros) {
	for _, name := range sortedKeys(macros) {
		k.macros = append(k.macros, fmt.Sprintf("#define %s %s", name, k.macroValue(macros[name])))
	}
}

func (k *Kernel) macroValue(x any) string {
	switch x := x.(type) {
	case bool:
		return literal(ir.Literal(ir.Truth, x))
	case float32:
		return floatLiteral(float64(x), "f")
	case sym.Dim:
		return k.integer(ir.Coord(x))
	case ir.Expr:
		return literal(x)
	}
	return fmt.Sprint(x)
}

// Raw defines a macro for the address of v's elements, as a pointer to a C type.
func (k *Kernel) Raw(name, cType string, v ir.Value) {
	k.raw(name, "const "+cType, Operand{v, false, true})
}

// RawOutput is Raw for a value that the kernel writes.
func (k *Kernel) RawOutput(name, cType string, v ir.Value) {
	k.raw(name, cType, Operand{v, true, true})
}

func (k *Kernel) raw(name, cType string, operand Operand) {
	k.Define(Macros{name: fmt.Sprintf("((global %s *)a->t%d)", cType, k.operand(operand))})
}

// MaxCounters is the length of COUNTERS.
const MaxCounters = 1 << 14

// UseCounters defines COUNTERS, an array of ints in global memory. They are 0, and the kernel must leave them so.
func (k *Kernel) UseCounters() {
	k.counters = true
	k.Define(Macros{"COUNTERS": fmt.Sprintf("(a->state + %d)", firstCounter)})
}

func (k *Kernel) operand(use Operand) int {
	use.Value = use.Value.Base()
	i := slices.IndexFunc(k.Operands, func(o Operand) bool { return o.Value == use.Value })
	if i < 0 {
		k.Operands = append(k.Operands, use)
		return len(k.Operands) - 1
	}
	known := &k.Operands[i]
	known.Write, known.Raw = known.Write || use.Write, known.Raw || use.Raw
	return i
}

// integer spells an expression of KindInt.
func (k *Kernel) integer(e ir.Expr) string {
	if _, constant := e.Constant(); constant {
		return literal(e)
	}
	return fmt.Sprintf("((%s)a->d%d)", TypeName(e.Type(), 1), indexOf(&k.Dims, e.Dim()))
}

// indexOf finds x in a list, and appends it if it is missing.
func indexOf[T comparable](list *[]T, x T) int {
	if !slices.Contains(*list, x) {
		*list = append(*list, x)
	}
	return slices.Index(*list, x)
}
