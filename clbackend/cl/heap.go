package cl

import "sync"

var mallocTrim = sync.OnceValue(func() uintptr { return symbol(wholeProcess, "malloc_trim") })

// TrimHeap gives the system the pages that a driver has freed, where the C library is glibc. That would keep the many
// megabytes that loading a program takes, once for each thread that has ever done so.
func TrimHeap() {
	if trim := mallocTrim(); trim != 0 {
		callAddress(trim, 0)
	}
}
