package clbackend

import (
	"strings"

	"github.com/ort-cl/ort_cl/clbackend/emit"
)

// orderChains makes a resident kernel of each long run of launches that allows it.
func (b *Backend) orderChains(kernels []*emit.Kernel, results []*compiled, storage emit.Storage) {
	for first := 0; first < len(kernels); first++ {
		steps := leadingSteps(kernels[first:], storage)
		if len(steps.order) == 0 {
			continue
		}
		chain, members, edit, end := kernels[first].Chain, steps.members, steps.edit, first+len(steps.order)
		key := strings.Join(members, "")
		if b.entries[key] == nil {
			b.entries[key] = &order{source: key, implementation: chain.Name, done: make(chan struct{})}
			source := chain.Program(members, emit.Macros{"EDITED": edit != nil})
			b.start(batch{edit: edit, flags: b.flags(results[first].standard), orders: []*order{b.entries[key]}, program: source})
		}
		for i := first; i < end && !b.entries[key].failed(); i++ {
			results[i].order, results[i].chain, results[i].member = b.entries[key], chain, steps.order[i-first]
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
