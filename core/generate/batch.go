package generate

import (
	"github.com/ort-cl/ort_cl/core/ir"
	"github.com/ort-cl/ort_cl/core/state"
)

// A span is neighbouring tokens of one sequence in a step.
type span struct {
	// A negative token is ^i, where the last step's ith choice is meant.
	tokens []int32
	start  int
	pages  []int32
	carry  state.Carry
	// choices is how many of its last rows choose a token, and firstChoice is the number of the first.
	choices, firstChoice int
	// request says how they choose. It is nil in a step that only warms up.
	request *request
}

// A batch is a step as the device is told of it: a few sizes, and words that go to the device in one transfer. They hold
// the rows, then any tiles and a list of the rows that choose, then the choices, and then what those point to.
type batch struct {
	sizes [batchSizes]int32
	words []int32
	// token, unless it is negative, has to be put where the last step's first choice is.
	token     int32
	choicesAt int
	sampler   samplerKind
	// ranks says that a request wants log probabilities.
	ranks bool

	choosing []int32
}

// A batch's sizes.
const (
	sizeRows    = iota
	sizePast    // with one row or one sequence, its start; otherwise a stand-in
	sizeRegime  // as the scheduler has it
	sizeLongest // the longest sequence's length
	sizeChoices
	sizeSingles // the rows before the tiles
	sizeTiles   // 0 if each row is treated alone, and chooses
	sizeFirstPage
	sizeToken // with one row, the last step's choice that is its token
	sizeRuns  // the spans, of a model with recurrent state, and the word at which their table begins
	sizeRunsAt
	batchSizes
)

// A row's words.
const (
	rowToken = iota
	rowPosition
	rowFirstPage
	rowEarlier
	rowRun
	rowWords
)

const (
	// With a shorter past, a graph may broadcast it or take another branch.
	shortestPast = 2
	// Several rows are traced as the end of a sequence this long, or of the context. Longer ones overflow some graphs.
	longestTraced = 1 << 15
)

// filler is a row that belongs to no sequence.
var filler = span{tokens: []int32{0}, pages: []int32{state.Spare}, carry: state.Carry{From: state.Zeros}, choices: 1}

// fill describes a step. Spans of one token come first. alone says that the model takes one sequence as it is.
func (b *batch) fill(spans []span, regime, context int, alone, recurs bool) {
	*b = batch{words: b.words[:0], choosing: b.choosing[:0], token: -1}
	rows, decodes := 0, true
	for _, s := range spans {
		rows, decodes = rows+len(s.tokens), decodes && s.choices == len(s.tokens)
		b.sizes[sizeLongest] = max(b.sizes[sizeLongest], int32(s.start+len(s.tokens)))
	}
	first, tiled := spans[0], rows > 1 && alone || rows > ir.LongestRun && !decodes
	if rows == 1 && first.start < shortestPast && !alone {
		// The row is computed by the kernels for several.
		spans, rows = []span{first, filler}, 2
	}
	b.sizes[sizeRows], b.sizes[sizeRegime], b.sizes[sizePast] = int32(rows), int32(regime), int32(first.start)
	if rows > 1 && !alone {
		b.sizes[sizePast] = int32(max(min(context, longestTraced)-rows, shortestPast))
	}

	for run, s := range spans {
		for i, token := range s.tokens {
			b.words = append(b.words, token, int32(s.start+i), 0, int32(i), int32(run))
		}
	}
	b.listChoices(spans, tiled)
	if tiled {
		b.addTiles(spans)
		b.words = append(b.words, b.choosing...)
	}
	b.addChoices(spans)
	b.addPages(spans)
	if recurs {
		b.addRuns(spans)
	}
	if rows == 1 {
		b.sizes[sizeFirstPage], b.token = b.words[rowFirstPage], first.tokens[0]
		b.sizes[sizeToken] = max(^b.token, 0)
	}
}

// listChoices lists the rows that choose. Unless the step is tiled, all do.
func (b *batch) listChoices(spans []span, tiled bool) {
	end := 0
	for i := range spans {
		s := &spans[i]
		end += len(s.tokens)
		s.firstChoice = end - s.choices
		if tiled {
			s.firstChoice = len(b.choosing)
		}
		for row := end - s.choices; row < end; row++ {
			b.choosing = append(b.choosing, int32(row))
		}
	}
	b.sizes[sizeChoices] = int32(end)
	if !tiled {
		return
	}
	// One choice is the mark of prompts with no single rows among them, which get kernels of their own.
	for len(b.choosing) == 0 || len(b.choosing) == 1 && len(spans[0].tokens) == 1 {
		b.choosing = append(b.choosing, 0)
	}
	b.sizes[sizeChoices] = int32(len(b.choosing))
}

func (b *batch) addTiles(spans []span) {
	row := 0
	for _, s := range spans {
		if len(s.tokens) == 1 {
			b.sizes[sizeSingles]++
		}
		for done := 0; len(s.tokens) > 1 && done < len(s.tokens); done += ir.TileRows {
			b.words = append(b.words, int32(row+done), int32(min(len(s.tokens)-done, ir.TileRows)))
			b.sizes[sizeTiles]++
		}
		row += len(s.tokens)
	}
}

// addRuns says where each span's recurrent state is.
func (b *batch) addRuns(spans []span) {
	b.sizes[sizeRuns], b.sizes[sizeRunsAt] = int32(len(spans)), int32(len(b.words))
	row := int32(0)
	for _, s := range spans {
		c, count := s.carry, int32(len(s.tokens))
		run := [ir.RunFields]int32{ir.RunFirst: row, ir.RunCount: count, ir.RunFrom: c.From, ir.RunTo: c.To, ir.RunKept: c.Kept, ir.RunKeptIn: c.KeptIn}
		b.words, row = append(b.words, run[:]...), row+count
	}
}

func (b *batch) addPages(spans []span) {
	row := 0
	for _, s := range spans {
		for range s.tokens {
			b.words[row*rowWords+rowFirstPage] = int32(len(b.words))
			row++
		}
		b.words = append(b.words, s.pages...)
	}
}
