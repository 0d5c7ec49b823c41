package emit

import (
	_ "embed"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

//go:embed prelude.cl
var prelude string

// A queue's state is an array of ints: the number of a failed check, and further on the counters.
const (
	firstCounter = 64
	// StateBytes is the size of the state, which starts as zeros.
	StateBytes = 4 * (firstCounter + MaxCounters)
)

// Argument is one of a kernel's arguments. The signature and the binding both come from the list of them.
type Argument struct {
	Kind ArgumentKind
	// Operand goes with Slab and Offset.
	Operand int
}

// ArgumentKind says what an argument holds.
type ArgumentKind int

// The kinds of argument.
const (
	Slab       ArgumentKind = iota // the buffer that holds an operand
	Offset                         // ulong: the operand's place in it, in bytes
	Params                         // the parameter block, a buffer of longs
	FirstParam                     // int: where the kernel's Dims start in it
	State                          // the queue's state
	FirstCheck                     // int: the number of the kernel's first check
)

// Arguments lists the kernel's arguments in order.
func (k *Kernel) Arguments() []Argument {
	var list []Argument
	for i := range k.Operands {
		list = append(list, Argument{Slab, i}, Argument{Offset, i})
	}
	if len(k.Dims) > 0 {
		list = append(list, Argument{Kind: Params}, Argument{Kind: FirstParam})
	}
	if len(k.Checks) > 0 || k.counters {
		list = append(list, Argument{Kind: State}, Argument{Kind: FirstCheck})
	}
	return list
}

func (arg Argument) declaration() string {
	return [...]string{
		Slab: fmt.Sprintf("global char *slab%d", arg.Operand), Offset: fmt.Sprintf("ulong offset%d", arg.Operand),
		Params: "global const long *params", FirstParam: "int first_param", State: "global int *state", FirstCheck: "int check",
	}[arg.Kind]
}

// Source returns the kernel's text for Program. Kernels that differ only in their operands have the same.
func (k *Kernel) Source(storage Storage) string {
	var accessors, fields, values, parameters []string
	for _, f := range k.functions {
		accessors = append(accessors, f.source(k, storage))
	}
	for i, operand := range k.Operands {
		pointer := fmt.Sprintf("global %s *", elementName(storage(operand.Value)))
		fields = append(fields, fmt.Sprintf("%st%d;", pointer, i))
		values = append(values, fmt.Sprintf("(%s)(slab%d + offset%[2]d)", pointer, i))
	}
	for i := range k.Dims {
		fields, values = append(fields, fmt.Sprintf("long d%d;", i)), append(values, fmt.Sprintf("params[first_param + %d]", i))
	}
	for _, arg := range k.Arguments() {
		if parameters = append(parameters, arg.declaration()); arg.Kind == State {
			fields, values = append(fields, "global int *state; int check;"), append(values, "state, check")
		}
	}
	noShared, shared := "typedef int Shared;", "local Shared *shared = 0;"
	if strings.Contains(k.template, "} Shared;") {
		noShared, shared = "", "local Shared shared[1];"
	}
	return strings.Join([]string{
		fmt.Sprintf("#define LOCAL %d", k.Local), strings.Join(k.macros, "\n"),
		"typedef struct {\n  " + strings.Join(fields, "\n  ") + "\n} Args;", noShared,
		strings.Join(accessors, "\n"), k.template,
		"kernel __attribute__((reqd_work_group_size(LOCAL, 1, 1))) void ENTRY(" + strings.Join(parameters, ", ") + ") {",
		"  const Args a = {" + strings.Join(values, ", ") + "};", "  " + shared, "  run(&a, get_group_id(0), shared);", "}\n",
	}, "\n")
}

var (
	declared = regexp.MustCompile(`(?m)^(?:INLINE [^(]*?(\w+)\(|(?:typedef [^{;]*|\}) (\w+);)`)
	defined  = regexp.MustCompile(`(?m)^#\s*define (\w+)`)
)

// EntryName returns the name that Program gives its ith kernel.
func EntryName(i int) string { return fmt.Sprintf("k%d", i) }

// Program joins the sources of kernels, and keeps each one's names to itself.
func Program(sources []string) string {
	var body strings.Builder
	for i, source := range sources {
		names := map[string]string{"ENTRY": EntryName(i)}
		for _, match := range declared.FindAllStringSubmatch(source, -1) {
			names[match[1]+match[2]] = EntryName(i) + "_" + match[1] + match[2]
		}
		for _, name := range sortedKeys(names) {
			fmt.Fprintf(&body, "#define %s %s\n", name, names[name])
		}
		body.WriteString(source)
		for _, match := range defined.FindAllStringSubmatch(source, -1) {
			names[match[1]] = ""
		}
		for _, name := range sortedKeys(names) {
			fmt.Fprintf(&body, "#undef %s\n", name)
		}
	}
	if NeedsDouble(body.String()) {
		return "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" + prelude + body.String()
	}
	return prelude + body.String()
}

var double = regexp.MustCompile(`[( ]double\d*[) ]`)

// NeedsDouble reports whether source uses fp64.
func NeedsDouble(source string) bool {
	return strings.Contains(source, "double") && double.MatchString(source)
}

func sortedKeys[T any](m map[string]T) []string { return slices.Sorted(maps.Keys(m)) }
