package state

import (
	"math/bits"
	"slices"
)

// A model with recurrent layers also keeps a state of one size for each sequence, in a slot. That can't be rolled back,
// so a beginning is reused only as far as a snapshot: a copy that a step leaves in another slot at the end of a page.

// Zeros stands for the slot before a sequence's first token. As with pages, there is also a Spare one.
const Zeros = -1

// Carry says where a step finds a sequence's state and where it leaves it. If Kept isn't 0, it leaves a snapshot in
// KeptIn after that many of its tokens.
type Carry struct{ From, To, Kept, KeptIn int32 }

type slot struct {
	users int
	// key is zero unless it is a snapshot that can be found. step is the last that read or wrote it.
	key           key
	written, step int
}

// A Table's slots are its own, the one to read next, and snapshots. Spare stands for none.
type carried struct {
	own, from int32
	// unnamed waits for the last of its tokens to be known. passing is given up once there is a later one.
	unnamed       []snapshot
	passing       snapshot
	lastingLength int
}

type snapshot struct {
	slot   int32
	length int
}

// Slots is above every slot's number. It leaves room for two snapshots of each sequence, of its prompt and its answer.
func (p *Pool) Slots() int {
	return max(min(2+3<<bits.Len(uint(max(p.peakCarriers, 1)-1)), p.SlotLimit), len(p.slots))
}

// takeSlot returns Spare if every slot is in use, or is read by the step.
func (p *Pool) takeSlot(step int) int32 {
	best := Spare
	worth := func(number int) int {
		if p.slots[number].key == (key{}) {
			return 0
		}
		return 1 + p.slots[number].step
	}
	for number, s := range p.slots {
		if number != Spare && s.users == 0 && s.step != step && (best == Spare || worth(number) < worth(best)) {
			best = number
		}
	}
	if (best == Spare || worth(best) > 0) && len(p.slots) < p.Slots() {
		best, p.slots = len(p.slots), append(p.slots, slot{})
	}
	if best != Spare {
		p.slots[best] = slot{users: 1, step: step}
	}
	return int32(best)
}

func (p *Pool) dropSlot(number int32) {
	if number > Spare {
		p.slots[number].users--
	}
}

// findSnapshot returns Spare if there is none that an earlier step has written.
func (p *Pool) findSnapshot(of key, step int) int32 {
	return int32(max(slices.IndexFunc(p.slots, func(s slot) bool { return s.key == of && s.written != step }), Spare))
}

// Begin gives a table a slot, after any Reuse, unless there is none. Of its snapshots, that of the first lasting tokens
// and the latest are kept.
func (p *Pool) Begin(t *Table, lasting, step int) bool {
	p.peakCarriers = max(p.peakCarriers, p.carriers+1)
	t.own = p.takeSlot(step)
	if t.own == Spare && t.from > Spare && p.slots[t.from].users == 1 && p.slots[t.from].step != step {
		t.own, p.slots[t.from].key = t.from, key{} // With no other slot, it takes the snapshot over.
	}
	if t.own == Spare {
		return false
	}
	if t.from == Spare {
		t.from = Zeros
	}
	t.lastingLength = lasting / PageTokens * PageTokens
	p.carriers++
	return true
}

// Advance has a step compute a table's tokens from start up to end.
func (p *Pool) Advance(t *Table, start, end, step int, snapshots bool) Carry {
	c, length := Carry{From: t.from, To: t.own}, end/PageTokens*PageTokens
	if t.from > Spare && t.from != t.own {
		p.slots[t.from].step = step
		p.dropSlot(t.from)
	}
	t.from, p.slots[t.own].step = t.own, step
	if start < t.lastingLength {
		length = min(length, t.lastingLength)
	}
	if !snapshots || length <= start {
		return c
	}
	c.KeptIn = p.takeSlot(step)
	if c.KeptIn != Spare {
		c.Kept, p.slots[c.KeptIn].written = int32(length-start), step
		t.unnamed = append(t.unnamed, snapshot{c.KeptIn, length})
	}
	return c
}

// nameSnapshots lets others find those whose tokens are now known.
func (p *Pool) nameSnapshots(t *Table, tokens []int32) {
	for len(t.unnamed) > 0 && t.unnamed[0].length <= len(tokens) {
		s, old := t.unnamed[0], t.passing
		t.unnamed, t.passing = slices.Delete(t.unnamed, 0, 1), snapshot{}
		if old.slot != Spare && p.slots[old.slot].key == t.keyOf(old.length/PageTokens-1, tokens) {
			p.slots[old.slot].key = key{}
		}
		if name := t.keyOf(s.length/PageTokens-1, tokens); p.findSnapshot(name, 0) == Spare {
			p.slots[s.slot].key = name
			if s.length != t.lastingLength {
				t.passing = s
			}
		}
		p.dropSlot(s.slot)
	}
}

func (p *Pool) releaseSlots(t *Table) {
	if t.own != Spare {
		p.carriers--
	}
	p.dropSlot(t.own)
	if t.from != t.own {
		p.dropSlot(t.from)
	}
	for _, s := range t.unnamed {
		p.dropSlot(s.slot)
	}
	t.carried = carried{}
}
