package clbackend

import (
	"strings"

	"github.com/ort-cl/ort_cl/clbackend/emit"
)

// buildChains makes a resident kernel of each long run of launches that allows it.
func (b *Backend) buildChains(kernels []*emit.Kernel, results []*compiled, storage emit.Storage) error {
	for first := 0; first < len(kernels); first++ {
		steps := leadingSteps(kernels[first:], storage)
		if len(steps.order) == 0 {
			continue
		}
		chain, members, edit, end := kernels[first].Chain, steps.members, steps.edit, first+len(steps.order)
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
			results[i].entry, results[i].chain, results[i].member = b.entries[key], chain, steps.order[i-first]
		}
		first = end - 1
	}
	return nil
}
