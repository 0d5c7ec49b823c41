// Package recent keeps the most recently used few of something.
package recent

import "slices"

// List is a bounded list, with the most recently used entry first.
type List[T any] []T

// Find returns the first entry that matches, which becomes the most recent.
func (r List[T]) Find(matches func(T) bool) (entry T, found bool) {
	i := slices.IndexFunc(r, matches)
	if i < 0 {
		return entry, false
	}
	entry = r[i]
	copy(r[1:], r[:i])
	r[0] = entry
	return entry, true
}

// Add returns the entries that no longer fit.
func (r *List[T]) Add(entry T, limit int) []T {
	all := slices.Insert(*r, 0, entry)
	*r = all[:min(len(all), limit)]
	return all[len(*r):]
}
