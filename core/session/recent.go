package session

import "slices"

// recent is a bounded list, with the most recently used entry first.
type recent[T any] []T

const mostRecent = 64

// mostInstances is higher, because one run may replay many segments.
const mostInstances = 512

func (r recent[T]) find(matches func(T) bool) (entry T, found bool) {
	i := slices.IndexFunc(r, matches)
	if i < 0 {
		return entry, false
	}
	entry = r[i]
	copy(r[1:], r[:i])
	r[0] = entry
	return entry, true
}

// add returns the entries that no longer fit.
func (r *recent[T]) add(entry T, limit int) []T {
	all := slices.Insert(*r, 0, entry)
	*r = all[:min(len(all), limit)]
	return all[len(*r):]
}
