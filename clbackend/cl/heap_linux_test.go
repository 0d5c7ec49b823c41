package cl

import (
	"fmt"
	"os"
	"testing"
)

func residentBytes(t *testing.T) int {
	text, err := os.ReadFile("/proc/self/statm")
	if err != nil {
		t.Fatal(err)
	}
	var all, resident int
	if _, err := fmt.Sscan(string(text), &all, &resident); err != nil {
		t.Fatal(err)
	}
	return resident * os.Getpagesize()
}

func TestFreedPagesGoBackToTheSystem(t *testing.T) {
	if mallocTrim() == 0 {
		t.Skip("it needs glibc")
	}
	const size, count, keptEvery = 32 << 10, 2048, 64
	malloc, memset, free := symbol(wholeProcess, "malloc"), symbol(wholeProcess, "memset"), symbol(wholeProcess, "free")
	blocks := make([]uintptr, count)
	for i := range blocks {
		blocks[i] = callAddress(memset, callAddress(malloc, size), 1, size)
	}
	// The blocks that stay keep the heap from shrinking by itself.
	for i, block := range blocks {
		if (i+1)%keptEvery == 0 {
			defer callAddress(free, block)
		} else {
			callAddress(free, block)
		}
	}
	before := residentBytes(t)
	TrimHeap()
	if returned := before - residentBytes(t); returned < size*count/2 {
		t.Errorf("%d of %d bytes were returned", returned, size*count)
	}
}
