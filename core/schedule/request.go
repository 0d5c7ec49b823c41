package schedule

import "github.com/ort-cl/ort_cl/core/state"

// Request is a sequence that is to be continued. Its owner sets the exported fields between calls of the Scheduler.
type Request struct {
	// Tokens is the prompt and the answer so far, to which Commit adds. It is full at a length of Limit.
	Tokens []int32
	Limit  int
	// Drafts is how many drafted tokens it would like its next step to check.
	Drafts int
	// Lockstep has each step wait until the last one's token is known, and Held keeps it out of steps for now.
	Lockstep, Held bool
	// Tentative says that its awaited parts may be withdrawn.
	Tentative bool
	// Stalled says that it has been held for so long that others may have its pages.
	Stalled bool
	// Private keeps it from sharing pages, and Alone from sharing steps.
	Private, Alone bool
	// Reused counts the tokens of its prompt that were found in the pool.
	Reused int

	table state.Table
	// computed counts the tokens whose rows are in its pages, or in steps that have been planned. Drafts don't count.
	computed int
	// awaited counts its parts that sample and have yet to be committed. checking says that one has drafts.
	awaited  int
	checking bool
	running  bool
	regime   int
	// lastStep is the number of the last step that it was in, or 0, and lastTurn of the last that it could have been in.
	lastStep, lastTurn int
}

// length includes the token that a planned step is to choose.
func (r *Request) length() int { return len(r.Tokens) + r.awaited }

// Part is a request's rows in a step: its tokens from Start on, and then Drafts drafted ones.
type Part struct {
	*Request
	Start, Count, Drafts int
	// Awaited says that its one token is the one that the step before chooses, and so isn't in Tokens yet.
	Awaited bool
	// Samples says that it reaches the request's end, so that a token is chosen after it and after each draft.
	Samples bool
	// Pages is the request's page table. It is valid until the next call of the Scheduler.
	Pages []int32
	// Carry is for a model with recurrent state.
	Carry state.Carry
}

// Rows counts its tokens and its drafts.
func (p Part) Rows() int { return p.Count + p.Drafts }

// Step is one run of the model. Its parts of one token come first.
type Step struct {
	Number int
	Parts  []Part
	Rows   int
	// Regime is that of all of its requests.
	Regime int
}
