package build

import (
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/clbackend/emit"
)

// orderPersistent makes a persistent kernel of each long run of launches that allows it.
func (b *Builder) orderPersistent(kernels []*emit.Kernel, results []*Kernel, storage emit.Storage) {
	for first := 0; first < len(kernels); first++ {
		steps := leadingSteps(kernels[first:], storage)
		if len(steps.order) == 0 {
			continue
		}
		persistent, members, edit, end := kernels[first].Persistent, steps.members, steps.edit, first+len(steps.order)
		key := strings.Join(members, "")
		if b.orders[key] == nil {
			b.orders[key] = &order{source: key, implementation: persistent.Name, done: make(chan struct{})}
			source := persistent.Program(members, emit.Macros{"EDITED": edit != nil})
			b.start(batch{edit: edit, flags: b.Flags(results[first].standard), orders: []*order{b.orders[key]}, program: source})
		}
		for i := first; i < end && !b.orders[key].failed(); i++ {
			results[i].order, results[i].Persistent, results[i].Member = b.orders[key], persistent, steps.order[i-first]
		}
		first = end - 1
	}
}

func (o *order) failed() bool {
	select {
	case <-o.done:
		return o.err != nil
	default:
		return false
	}
}

const (
	// A persistent kernel holds all of its members' code, so one of many different kernels would be slow to build and to fetch.
	mostMembers = 24
	// Guests only bridge a gap in a persistent kernel, and one that fills the device many times is faster as a launch.
	longestGap, mostGuestRounds = 8, 4
)

// persistentSteps is a run of launches that one persistent kernel can take.
type persistentSteps struct {
	// members holds the distinct kernels' sources, and order has one's number for each launch.
	members []string
	order   []int
	edit    *emit.Edit
}

// leadingSteps returns as many of the first kernels as make a persistent kernel, or none. It begins and ends with no guest.
func leadingSteps(kernels []*emit.Kernel, storage emit.Storage) persistentSteps {
	persistent := kernels[0].Persistent
	var all, whole persistentSteps
	for i := 0; persistent != nil && i < len(kernels) && persistent.Takes(kernels[i], storage); i++ {
		k := kernels[i]
		if k.Persistent == nil && (i-len(whole.order) == longestGap || k.Groups.Example() > mostGuestRounds*persistent.Groups) {
			break
		}
		member := k.Member(storage)
		if !slices.Contains(all.members, member) {
			all.members = append(all.members, member)
		}
		if len(all.members) > mostMembers {
			break
		}
		all.order = append(all.order, slices.Index(all.members, member))
		if k.Edit != nil {
			all.edit = k.Edit
		}
		if k.Persistent != nil {
			whole = all
		}
	}
	if len(whole.order) < emit.FewestSteps {
		return persistentSteps{}
	}
	return whole
}
