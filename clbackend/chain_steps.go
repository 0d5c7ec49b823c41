package clbackend

import (
	"slices"

	"github.com/ort-cl/ort_cl/clbackend/emit"
)

const (
	// A shorter run of launches gains less than a resident kernel costs to start.
	shortestChain = 4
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
	if len(whole.order) < shortestChain {
		return chainSteps{}
	}
	return whole
}
