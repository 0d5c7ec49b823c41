package state

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
)

// A key stands for a page's tokens and all that lead to them. It is a hash that no prompt can be made to share with
// another.
type key [sha256.Size]byte

// Table is one sequence's pages. Its zero value has none.
type Table struct {
	// Pages has an entry for every PageTokens positions. Those that a sliding window has passed are Spare.
	Pages []int32
	kind  int
	keys  []key
	// passed counts the pages that are Spare, and offered those that Publish has seen.
	passed, offered int
	carried
}

// SetKind keeps apart sequences whose tokens give different keys and values. The table must have no pages.
func (t *Table) SetKind(kind int) {
	if kind != t.kind {
		t.kind, t.keys = kind, nil
	}
}

// keyOf returns the key of a page that the tokens fill.
func (t *Table) keyOf(page int, tokens []int32) key {
	for len(t.keys) <= page {
		before := key{byte(t.kind)}
		if len(t.keys) > 0 {
			before = t.keys[len(t.keys)-1]
		}
		text := append(make([]byte, 0, sha256.Size+4*PageTokens), before[:]...)
		for _, token := range tokens[len(t.keys)*PageTokens:][:PageTokens] {
			text = binary.LittleEndian.AppendUint32(text, uint32(token))
		}
		t.keys = append(t.keys, sha256.Sum256(text))
	}
	return t.keys[page]
}

// firstSeen returns the first page that the token at a position reads. A window of 0 is none.
func firstSeen(position, window int) int {
	if window == 0 {
		return 0
	}
	return max(position-window+1, 0) / PageTokens
}

// Reuse gives an empty table the longest beginning of the tokens that the pool holds, and returns its length. If the
// given step is still to write some of that, it gives none, and ready is false.
func (p *Pool) Reuse(t *Table, tokens []int32, window, step int) (length int, ready bool) {
	longest, missing := 0, -1
	for i := range len(tokens) / PageTokens {
		number, found := p.byKey[t.keyOf(i, tokens)]
		switch {
		case !found:
			missing = i
		case p.pages[number].written == step:
			return 0, false
		case missing < firstSeen((i+1)*PageTokens, window) && (p.SlotLimit == 0 || p.findSnapshot(t.keys[i], step) != Spare):
			longest = i + 1
		}
	}
	if p.SlotLimit > 0 && longest > 0 {
		t.from = p.findSnapshot(t.keys[longest-1], step)
		p.slots[t.from].users++
	}
	t.passed, t.offered = firstSeen(longest*PageTokens, window), longest
	t.Pages = make([]int32, longest)
	for i := t.passed; i < longest; i++ {
		t.Pages[i] = p.byKey[t.keys[i]]
		p.hold(t.Pages[i])
	}
	return longest * PageTokens, true
}

// Extend gives a table pages for a length, unless there aren't enough.
func (p *Pool) Extend(t *Table, length int) bool {
	if PagesFor(length)-len(t.Pages) > p.Available() {
		return false
	}
	for len(t.Pages) < PagesFor(length) {
		t.Pages = append(t.Pages, p.take())
	}
	return true
}

// Publish lets others share the pages that the tokens fill. All are written by the end of the given step.
func (p *Pool) Publish(t *Table, tokens []int32, step int) {
	for t.offered = max(t.offered, t.passed); t.offered < len(tokens)/PageTokens; t.offered++ {
		key, number := t.keyOf(t.offered, tokens), t.Pages[t.offered]
		if _, known := p.byKey[key]; !known {
			p.byKey[key], p.pages[number].key, p.pages[number].written = number, key, step
		}
	}
	p.nameSnapshots(t, tokens)
}

// Slide gives up the pages that no token from a position on reads.
func (p *Pool) Slide(t *Table, position, window int) {
	for ; t.passed < min(firstSeen(position, window), len(t.Pages)); t.passed++ {
		p.drop(t.Pages[t.passed])
		t.Pages[t.passed] = Spare
	}
}

// Release gives up all of a table's pages and slots. The last go first, so that a beginning outlasts what follows it.
func (p *Pool) Release(t *Table) {
	for _, number := range slices.Backward(t.Pages[t.passed:]) {
		p.drop(number)
	}
	t.Pages, t.passed, t.offered = nil, 0, 0
	p.releaseSlots(t)
}
