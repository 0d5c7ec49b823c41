package clbackend

import (
	"slices"
	"strings"

	"github.com/ort-cl/ort_cl/clbackend/emit"
)

const (
	// A shorter run of launches gains less than a resident kernel costs to start.
	shortestChain = 4
	// A chain holds all of its members' code, so one of many different kernels would be slow to build and to fetch.
	mostMembers = 16
)

// buildChains makes a resident kernel of each long run of launches that allows it.
func (b *Backend) buildChains(kernels []*emit.Kernel, results []*compiled, storage emit.Storage) error {
	for first := 0; first < len(kernels); first++ {
		chain, end := kernels[first].Chain, first
		var members []string
		var edit *emit.Edit
		for ; end < len(kernels) && kernels[end].Chainable() && *kernels[end].Chain == *chain && len(members) < mostMembers; end++ {
			member := kernels[end].Member(storage)
			if !slices.Contains(members, member) {
				members = append(members, member)
			}
			if results[end].member = slices.Index(members, member); kernels[end].Edit != nil {
				edit = kernels[end].Edit
			}
		}
		if end-first < shortestChain {
			continue
		}
		key := strings.Join(members, "")
		if _, built := b.entries[key]; !built {
			resident, err := b.buildProgram(chain.Program(members, emit.Macros{"EDITED": edit != nil}), results[first].standard, edit)
			if rejected(err) {
				b.warnOnce(chain.Name, "%s is replaced by separate launches: %v", chain.Name, err)
			} else if err != nil {
				return err
			}
			b.entries[key] = entry{program: resident, name: emit.EntryName(0)}
		}
		for i := first; i < end && b.entries[key].program != nil; i++ {
			results[i].entry, results[i].chain = b.entries[key], chain
		}
		first = end - 1
	}
	return nil
}
