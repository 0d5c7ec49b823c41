package emit

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// Persistent describes a persistent kernel. That runs consecutive launches as its steps, and a barrier across the device
// takes the place of each launch. Their templates call AWAIT_INPUTS(a) in every work-group, before they write anything
// or read what an earlier step may have written. Until then they can fetch constants.
type Persistent struct {
	// Name is the implementation's name, Groups the number of persistent work-groups, and Local the size of each.
	Name          string
	Groups, Local int
	// Await defines await_inputs(state, before), which returns once that many of the steps' work-groups have ended, and
	// opaque_zero(local pointer), which the compiler can't see through. With PartialBarriers it also defines
	// barrier_of_first(count), for the first so many work-items, a multiple of PartialBarriers.
	Await           string
	PartialBarriers int
	// Driver defines run_steps, which reads the table of steps and calls run_step(member, words, group, shared).
	Driver string
}

// FewestSteps is the shortest run of launches that gains more than a persistent kernel costs to start.
const FewestSteps = 4

// Stalled is the check that fails when a persistent kernel gives up waiting.
const Stalled = math.MaxInt32

// A persistent kernel's table has a row of words for each step, which the driver turns into that step's Args. A word is an offset,
// to which the base that its top bits name is added.
const (
	WordMember = iota // which member runs
	WordGroups
	WordBefore // the driver sets this to the number of work-groups in earlier steps
	WordState
	WordCheck
	WordOperands // then a word for each operand, and one for each Dim
	StepWords    = 32

	BaseShift = 48
)

// The bases are 0, the state's address, the addresses of MostPersistentSlabs slabs, and up to MostPersistentParams parameters.
const (
	BaseState            = 1
	BaseSlabs            = 2
	MostPersistentSlabs  = 126
	BaseParams           = BaseSlabs + MostPersistentSlabs
	MostPersistentParams = 128
)

const (
	driverBases, driverRows = BaseParams + MostPersistentParams, 2
	// DriverBytes is the local memory that the bases, and the table's rows that are in use, take beside a step's own.
	DriverBytes = 8 * (driverBases + driverRows*StepWords)
)

// The arguments of a persistent kernel. Its slabs follow them.
const (
	ArgTable      = iota
	ArgFirst      // int: the first step to run
	ArgEnd        // int: the step after the last
	ArgBlock      // the parameter block
	ArgParamList  // int: where the table lists the parameters that these steps read
	ArgParamCount // int
	ArgState
	ArgTimes // NULL, or a ulong for the start and for each step's end, in nanoseconds
	ArgSlabs
)

// Takes reports whether a kernel can be a step: one that was written for this persistent kernel, or a guest.
func (c *Persistent) Takes(k *Kernel, storage Storage) bool {
	if WordOperands+len(k.Operands)+len(k.Dims) > StepWords {
		return false
	}
	if k.Persistent != nil {
		return *k.Persistent == *c
	}
	isImage := func(operand Operand) bool {
		_, image := storage(operand.Value)
		return image
	}
	meets := k.Shared.Bytes() == 0 || c.PartialBarriers > 0 && k.Local%c.PartialBarriers == 0
	return k.Light && k.Local <= c.Local && meets && !slices.ContainsFunc(k.Operands, isImage) && !NeedsDouble(k.body(storage))
}

// Member returns the kernel's text for Persistent.Program. A guest waits before it starts, and leaves idle the work-items
// that it has no use for.
func (k *Kernel) Member(storage Storage) string {
	// ITEM seems to change from step to step. Otherwise every member's invariants are hoisted out of the loop, and spill.
	head, step := "#define ITEM ((int)((get_local_id(0) + opaque_zero(a)) % LOCAL))\n", "run(ARGS, group, shared);"
	if k.Persistent == nil {
		head = plainItem + "#define barrier(fence) barrier_of_first(LOCAL)\n"
		step = "if (group < get_num_groups(0)) AWAIT_INPUTS(a);\n  if (get_local_id(0) < LOCAL) " + step
	}
	return head + k.argsMacros(storage) + "#define AWAIT_INPUTS(a) await_inputs((a)->state, (a)->before)\n" +
		"typedef local struct {\n  long member, groups, before;\n  global int *state;\n  long check;\n" + k.fields(storage) + "} Args;\n" +
		k.body(storage) + "\nINLINE void run_group(const Args *a, int group, local Shared *shared) {\n  " + step + "\n}\n"
}

// Program returns a program whose one kernel, EntryName(0), runs the given members. macros are for the driver.
func (c *Persistent) Program(members []string, macros Macros) string {
	var text, cases strings.Builder
	var shared []Field
	for i, member := range members {
		text.WriteString(enclose(member, fmt.Sprintf("m%d", i)))
		shared = append(shared, Type{name: fmt.Sprintf("m%d_Shared", i)}.Field(fmt.Sprintf("m%d", i)))
		fmt.Fprintf(&cases, "    case %d: m%[1]d_run_group((const m%[1]d_Args *)words, group, &shared->m%[1]d); break;\n", i)
	}
	parameters := []string{
		"global const ulong *table, int first, int end, global const long *params, int param_list, int param_count, global int *state, global ulong *times",
	}
	var bases strings.Builder
	for i := range MostPersistentSlabs {
		parameters = append(parameters, fmt.Sprintf("global char *slab%d", i))
		fmt.Fprintf(&bases, "    bases[%d] = (ulong)slab%d;\n", BaseSlabs+i, i)
	}
	driver := New(c.Local, c.Groups,
		"INLINE void run_step(int member, local ulong *words, int group, local Shared *shared) {\n  switch (member) {\n"+cases.String()+"  }\n}",
		c.Driver)
	driver.Shared = Union("Shared", shared...)
	driver.Define(macros)
	driver.Define(Macros{
		"WORD_MEMBER": WordMember, "WORD_GROUPS": WordGroups, "WORD_BEFORE": WordBefore, "STEP_WORDS": StepWords,
		"BASE_SHIFT": BaseShift, "BASE_STATE": BaseState, "BASE_PARAMS": BaseParams,
	})
	entry := entry(parameters) + fmt.Sprintf("  local ulong bases[%d], words[%d][STEP_WORDS];\n", driverBases, driverRows) +
		"  if (ITEM == 0) {\n" + bases.String() + "  }\n" +
		"  run_steps(table, first, end, params, param_list, param_count, state, times, bases, words, shared);\n}\n"
	return prelude + narrowPrelude + c.Await + text.String() + enclose(plainItem+driver.body(nil)+entry, EntryName(0))
}
