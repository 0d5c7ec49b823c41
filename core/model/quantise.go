package model

import (
	"encoding/binary"
	"math"
)

// blockLength is how many weights share a scale: 4.5 bits a weight in int4, and 4.625 with zero points.
const blockLength = 32

type block = [blockLength]float32

// A quantiser turns rows into MatMulNBits' codes, float16 scales and packed zero points.
type quantiser struct {
	bits int
	// Without zeros, zero is the middle code. plain takes the first grid that comes to mind, without a search.
	zeros, plain bool
	feedback     *feedback
}

// A grid holds the weights (code - zero) * scale, for codes from 0 to top.
type grid struct{ scale, zero, top float32 }

// rounder rounds a small float32 to a whole number when it is added and taken away.
const rounder = 3 << 22

// level returns the nearest code less the zero point, for a weight that has been divided by the scale.
func (g grid) level(steps float32) float32 {
	level := float32(steps+rounder) - rounder
	if level < -g.zero {
		return -g.zero
	}
	if level > g.top-g.zero {
		return g.top - g.zero
	}
	return level
}

// refit returns the grid with the scale that best fits the codes that g picks, and how much of the weighted sum of
// squares it accounts for.
func (g grid) refit(x, importance *block) (grid, float32) {
	var cross, squares float32
	inverse := 1 / g.scale
	for i, value := range x {
		level := g.level(value * inverse)
		weighted := importance[i] * level
		cross, squares = cross+weighted*value, squares+weighted*level
	}
	if !(squares > 0) {
		return g, 0
	}
	g.scale = cross / squares
	return g, cross * g.scale
}

// stretches are how many steps beyond the grid's own a block's range may span. Clipping the extremes refines the rest.
var stretches = []float32{0, -0.9, -0.6, -0.3, 0.3, 0.6, 0.9, 1.2, 1.6, 2, 2.6}

// search returns the grid with the least weighted error that it finds.
func (q quantiser) search(x, importance *block) grid {
	var low, high float32
	for _, value := range x {
		low, high = min(low, value), max(high, value)
	}
	top := float32(int(1)<<q.bits - 1)
	middle, extreme := (top+1)/2, low
	if high > -low {
		extreme = high
	}
	// A signed scale maps the largest weight to the lowest code, which uses every level without a zero point.
	best, fit := grid{extreme / -middle, middle, top}, float32(0)
	try := func(g grid) {
		if g, explained := g.refit(x, importance); explained > fit {
			best, fit = g, explained
		}
	}
	for i := 0; i < len(stretches) && !q.plain && extreme != 0; i++ {
		if !q.zeros {
			try(grid{extreme / -(middle + stretches[i]/2), middle, top})
			continue
		}
		scale := (high - low) / (top + stretches[i])
		zero := float32(math.Floor(float64(top/2 - (high+low)/2/scale)))
		try(grid{scale, min(max(zero, 0), top), top})
		try(grid{scale, min(max(zero+1, 0), top), top})
	}
	if fit > 0 {
		try(best)
	}
	return best
}

var evenly = func() (b block) {
	for i := range b {
		b[i] = 1
	}
	return b
}()

// row fills a row's codes, scales and any zero points. It reports whether the weights are finite in float16.
func (q quantiser) row(weights []float32, into [][]byte) bool {
	for _, weight := range weights {
		if !(weight < halfOverflow && weight > -halfOverflow) {
			return false
		}
	}
	for _, data := range into {
		clear(data)
	}
	var owed []float32
	if q.feedback != nil {
		owed = make([]float32, len(weights))
	}
	for start := 0; start < len(weights); start += blockLength {
		x, importance := block(weights[start:]), &evenly
		if q.feedback != nil {
			x, importance = q.feedback.targets(weights, owed, start), (*block)(q.feedback.importance[start:])
		}
		g, index := q.search(&x, importance), start/blockLength
		bits := toHalf(g.scale)
		binary.LittleEndian.PutUint16(into[1][2*index:], bits)
		if q.zeros {
			into[2][index/2] |= byte(g.zero) << (index % 2 * 4)
		}
		g.scale = halfValues()[bits]
		for k := start; k < start+blockLength; k++ {
			target, level := weights[k], float32(0)
			if owed != nil {
				target += owed[k]
			}
			if g.scale != 0 {
				level = g.level(target / g.scale)
			}
			into[0][k*q.bits/8] |= byte(level+g.zero) << (k * q.bits % 8)
			if owed != nil {
				q.feedback.pass(k, weights[k]-level*g.scale, owed[k+1:])
			}
		}
	}
	return true
}
