// Package state accounts for the pages of a KV cache and the slots of recurrent state: which sequences use each, and
// which tokens it holds. It knows no device, and doesn't schedule.
package state

import (
	"container/list"
	"math"
)

// PageTokens is how many tokens a page holds. Sequences share only whole pages.
const PageTokens = 16

// Spare is a page that no sequence gets. Anything may be written to it.
const Spare = 0

// PagesFor returns how many pages hold so many tokens.
func PagesFor(tokens int) int { return (tokens + PageTokens - 1) / PageTokens }

// Pages that no sequence uses are kept for later prompts. The pool grows for their sake to this many times the most that
// were ever in use, or to this many pages, so that a few conversations can take turns.
const keptFactor, fewestKept = 2, 8192 / PageTokens

// Pool numbers pages. It grows as they are needed.
type Pool struct {
	// Limit bounds Size. Lowering it takes no page away.
	Limit int
	// SlotLimit bounds Slots likewise. It is 0 for a model with no recurrent state.
	SlotLimit int

	pages []page
	// free pages hold nothing. idle ones hold tokens that no sequence uses, with the least recently used first.
	free       []int32
	idle       list.List
	byKey      map[key]int32
	used, peak int

	slots []slot
	// carriers counts the tables that have a slot.
	carriers, peakCarriers int
}

type page struct {
	users int
	// key is zero unless the page can be shared. It is written in the step whose number is written.
	key     key
	written int
	idle    *list.Element
}

// NewPool returns a pool that has only the Spare page.
func NewPool() *Pool {
	return &Pool{Limit: math.MaxInt32, pages: make([]page, 1), byKey: map[key]int32{}, slots: make([]slot, 1)}
}

// Size is above every page's number.
func (p *Pool) Size() int { return len(p.pages) }

// Used counts the pages that sequences hold.
func (p *Pool) Used() int { return p.used }

// Available counts the pages that sequences can still have.
func (p *Pool) Available() int { return max(p.Limit, p.Size()) - 1 - p.used }

// Kept is the Size up to which it grows rather than forget tokens.
func (p *Pool) Kept() int { return min(max(keptFactor*p.peak, fewestKept), p.Limit/2) }

// take returns a page, of which one must be available.
func (p *Pool) take() int32 {
	if len(p.free) == 0 && p.Size() < p.Limit && (p.idle.Len() == 0 || p.Size() < p.Kept()) {
		p.free, p.pages = append(p.free, int32(p.Size())), append(p.pages, page{})
	}
	if len(p.free) == 0 {
		p.forget(p.idle.Front().Value.(int32))
	}
	last := len(p.free) - 1
	number := p.free[last]
	p.free = p.free[:last]
	p.hold(number)
	return number
}

func (p *Pool) hold(number int32) {
	page := &p.pages[number]
	if page.idle != nil {
		p.idle.Remove(page.idle)
		page.idle = nil
	}
	page.users++
	if page.users == 1 {
		p.used++
		p.peak = max(p.peak, p.used)
	}
}

func (p *Pool) drop(number int32) {
	page := &p.pages[number]
	page.users--
	if page.users > 0 {
		return
	}
	p.used--
	if page.key == (key{}) {
		p.free = append(p.free, number)
	} else {
		page.idle = p.idle.PushBack(number)
	}
}

// forget keeps a page from being found again.
func (p *Pool) forget(number int32) {
	page := &p.pages[number]
	delete(p.byKey, page.key)
	page.key = key{}
	if page.idle != nil {
		p.idle.Remove(page.idle)
		page.idle, p.free = nil, append(p.free, number)
	}
}

// ForgetSince forgets what the steps from the given one on were to write, since they didn't.
func (p *Pool) ForgetSince(step int) {
	for number, page := range p.pages {
		if page.key != (key{}) && page.written >= step {
			p.forget(int32(number))
		}
	}
	for number, s := range p.slots {
		if s.written >= step {
			p.slots[number].key = key{}
		}
	}
}

// Empty takes the pool back to its first size. No page may be in use.
func (p *Pool) Empty() {
	limit, slotLimit := p.Limit, p.SlotLimit
	*p = *NewPool()
	p.Limit, p.SlotLimit = limit, slotLimit
}
