package system

import (
	"slices"
	"sync"
	"unsafe"
)

// mapped lists the files that Map has mapped and Unmap hasn't undone.
var mapped struct {
	sync.RWMutex
	files [][]byte
}

// IsMapped reports whether data lies in a mapped file. Such bytes change with the file, and reading them faults once it
// has been cut short.
func IsMapped(data []byte) bool {
	mapped.RLock()
	defer mapped.RUnlock()
	return len(data) > 0 && slices.ContainsFunc(mapped.files, func(file []byte) bool {
		offset := Distance(file, data)
		return offset >= 0 && offset < len(file)
	})
}

// Distance returns how many bytes after the start of from the start of to lies.
func Distance(from, to []byte) int {
	return int(uintptr(unsafe.Pointer(unsafe.SliceData(to))) - uintptr(unsafe.Pointer(unsafe.SliceData(from))))
}

func noteMapped(file []byte) {
	mapped.Lock()
	defer mapped.Unlock()
	mapped.files = append(mapped.files, file)
}

func noteUnmapped(file []byte) {
	mapped.Lock()
	defer mapped.Unlock()
	mapped.files = slices.DeleteFunc(mapped.files, func(other []byte) bool { return Distance(other, file) == 0 })
}
