package emit

import (
	"cmp"
	_ "embed"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/ort-cl/ort_cl/core/status"
	"github.com/ort-cl/ort_cl/core/tensor"
)

var (
	//go:embed prelude.cl
	basics string
	//go:embed exact.cl
	exact   string
	prelude = basics + exact
)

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
	// Image, for a Slab that the kernel takes as an image, is the type of its elements.
	Image tensor.DType
	// Linear says that the image has one dimension.
	Linear bool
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
func (k *Kernel) Arguments(storage Storage) []Argument {
	var list []Argument
	for i, operand := range k.Operands {
		slab := Argument{Kind: Slab, Operand: i}
		if stored, image := storage(operand.Value); image {
			slab.Image, slab.Linear = stored, operand.Value.IsConstant()
		}
		list = append(list, slab, Argument{Kind: Offset, Operand: i})
	}
	if len(k.Dims) > 0 {
		list = append(list, Argument{Kind: Params}, Argument{Kind: FirstParam})
	}
	if len(k.Checks) > 0 || k.counters {
		list = append(list, Argument{Kind: State}, Argument{Kind: FirstCheck})
	}
	return list
}

// ArgumentBytes returns what the kernel's arguments take at most, with pointers of 64 bits and padding.
func (k *Kernel) ArgumentBytes() int { return 8 * len(k.Arguments(AsDeclared)) }

func (arg Argument) declaration(k *Kernel) string {
	if arg.Image.Valid() {
		return imageDeclaration(arg.Operand, k.Operands[arg.Operand])
	}
	return [...]string{
		Slab: fmt.Sprintf("global char *restrict slab%d", arg.Operand), Offset: fmt.Sprintf("ulong offset%d", arg.Operand),
		Params: "global const long *restrict params", FirstParam: "int first_param", State: "global int *state", FirstCheck: "int check",
	}[arg.Kind]
}

// Intel's CPU compiler can drop the only work-item of a group when a condition combines its id with the group's.
const plainItem = "#define ITEM (LOCAL == 1 ? 0 : (int)get_local_id(0))\n"

// Source returns the kernel's text for Program. Kernels that differ only in their operands have the same.
func (k *Kernel) Source(storage Storage) string {
	var values, parameters []string
	fields := k.fields(storage)
	for i := range k.Operands {
		_, value := k.field(i, storage)
		values = append(values, value)
	}
	for i := range k.Dims {
		values = append(values, fmt.Sprintf("params[first_param + %d]", i))
	}
	for _, arg := range k.Arguments(storage) {
		parameters = append(parameters, arg.declaration(k))
		if arg.Kind == State {
			fields, values = fields+"  global int *state;\n  int check;\n", append(values, "state, check")
		}
	}
	return plainItem + k.argsMacros(storage) + "#define AWAIT_INPUTS(a)\ntypedef struct {\n" + fields + "} Args;\n" + k.body(storage) + entry(parameters) +
		"  if (ONLY_TRIED) return;\n  const Args a = {" + strings.Join(values, ", ") + "};\n  run(&ARGS, GROUP_ID, shared);\n}\n"
}

// argsMacros defines ARGS and WITH_ARGS.
func (k *Kernel) argsMacros(storage Storage) string {
	arguments, parameters := "a", "const Args *a"
	for i, operand := range k.Operands {
		if _, image := storage(operand.Value); image {
			arguments, parameters = fmt.Sprintf("%s, image%d", arguments, i), parameters+", "+imageDeclaration(i, operand)
		}
	}
	return "#define ARGS " + arguments + "\n#define WITH_ARGS " + parameters + "\n"
}

// field returns an operand's part of the Args, and its value.
func (k *Kernel) field(i int, storage Storage) (declaration, value string) {
	stored, image := storage(k.Operands[i].Value)
	if image {
		return imageFields(i, k.Operands[i].Value, stored)
	}
	return fmt.Sprintf("  global %s *t%d;\n", elementName(stored), i), fmt.Sprintf("(global %s *)(slab%d + OFFSET(offset%[2]d))", elementName(stored), i)
}

func (k *Kernel) fields(storage Storage) string {
	var text strings.Builder
	for i := range k.Operands {
		declaration, _ := k.field(i, storage)
		text.WriteString(declaration)
	}
	for i := range k.Dims {
		fmt.Fprintf(&text, "  long d%d;\n", i)
	}
	return text.String()
}

// WriteAhead writes kernels' accessors side by side, which for a large model takes as long as a good part of its upload.
// They serve, for this storage alone, until forget is called. Writing only repeats the arithmetic on sizes that describing
// the kernel did, so it changes no scope.
func WriteAhead(kernels []*Kernel, storage Storage) (forget func()) {
	var writers sync.WaitGroup
	for _, k := range kernels {
		writers.Go(func() {
			_ = status.Attempt(func() { k.written = k.body(storage) }) // It is thrown again where the text is needed.
		})
	}
	writers.Wait()
	return func() {
		for _, k := range kernels {
			k.written = ""
		}
	}
}

func (k *Kernel) body(storage Storage) string {
	if k.written != "" {
		return k.written
	}
	parts := append([]string{fmt.Sprintf("#define LOCAL %d", k.Local)}, k.macros...)
	parts = append(parts, cmp.Or(k.Shared.declaration(), "typedef int Shared;"))
	for _, f := range k.functions {
		parts = append(parts, f.source(k, storage))
	}
	return strings.Join(append(parts, k.template), "\n")
}

// entry opens the kernel function. A template may define ATTRIBUTES for it, and its own way to declare local memory.
func entry(parameters []string) string {
	return `
#ifndef ATTRIBUTES
#define ATTRIBUTES
#endif
#ifndef DECLARE_SHARED
#define DECLARE_SHARED local Shared shared[1]
#endif
kernel REQUIRED_SIZE ATTRIBUTES void ENTRY(` + strings.Join(parameters, ", ") + ") {\n  DECLARE_SHARED;\n"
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
		body.WriteString(enclose(source, EntryName(i)))
	}
	if NeedsDouble(body.String()) {
		return "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n" + prelude + narrowPrelude + body.String()
	}
	return prelude + narrowPrelude + body.String()
}

// enclose gives the names that source declares a prefix, which is also the name of its entry, and ends its macros.
func enclose(source, prefix string) string {
	var text strings.Builder
	names := map[string]string{"ENTRY": prefix}
	for _, match := range declared.FindAllStringSubmatch(source, -1) {
		names[match[1]+match[2]] = prefix + "_" + match[1] + match[2]
	}
	for _, name := range sortedKeys(names) {
		fmt.Fprintf(&text, "#define %s %s\n", name, names[name])
	}
	text.WriteString(source)
	for _, match := range defined.FindAllStringSubmatch(source, -1) {
		names[match[1]] = ""
	}
	for _, name := range sortedKeys(names) {
		fmt.Fprintf(&text, "#undef %s\n", name)
	}
	return text.String()
}

var double = regexp.MustCompile(`[( ]double\d*[) ]`)

// NeedsDouble reports whether source uses fp64.
func NeedsDouble(source string) bool {
	return strings.Contains(source, "double") && double.MatchString(source)
}

func sortedKeys[T any](m map[string]T) []string { return slices.Sorted(maps.Keys(m)) }
