package build

import (
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/clbackend/emit"
)

// orderChains makes a resident kernel of each long run of launches that allows it.
func (b *Builder) orderChains(kernels []*emit.Kernel, results []*Kernel, storage emit.Storage) {
	for first := 0; first < len(kernels); first++ {
		steps := leadingSteps(kernels[first:], storage)
		if len(steps.order) == 0 {
			continue
		}
		chain, members, edit, end := kernels[first].Chain, steps.members, steps.edit, first+len(steps.order)
		key := strings.Join(members, "")
		if b.orders[key] == nil {
			b.orders[key] = &order{source: key, implementation: chain.Name, done: make(chan struct{})}
			source := chain.Program(members, emit.Macros{"EDITED": edit != nil})
			b.start(batch{edit: edit, flags: b.Flags(results[first].standard), orders: []*order{b.orders[key]}, program: source})
		}
		for i := first; i < end && !b.orders[key].failed(); i++ {
			results[i].order, results[i].Chain, results[i].Member = b.orders[key], chain, steps.order[i-first]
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
	// A chain holds all of its members' code, so one of many different kernels would be slow to build and to fetch.
	mostMembers = 24
	// Guests only bridge a gap in a chain, and one that fills the device many times is faster as a launch.
	longestGap, mostGuestRounds = 8, 4
)

// chainSteps is a run of launches that one resident kernel can take.
type chainSteps struct {
	// members holds the distinct kernels' sources, and order has one's number for each launch.
	members []string
	order   []int
	edit    *emit.Edit
}

// leadingSteps returns as many of the first kernels as make a chain, or none. It begins and ends with no guest.
func leadingSteps(kernels []*emit.Kernel, storage emit.Storage) chainSteps {
	chain := kernels[0].Chain
	var all, whole chainSteps
	for i := 0; chain != nil && i < len(kernels) && chain.Takes(kernels[i], storage); i++ {
		k := kernels[i]
		if k.Chain == nil && (i-len(whole.order) == longestGap || k.Groups.Example() > mostGuestRounds*chain.Groups) {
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
		if k.Chain != nil {
			whole = all
		}
	}
	if len(whole.order) < emit.FewestSteps {
		return chainSteps{}
	}
	return whole
}
