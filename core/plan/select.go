package plan

import (
	"fmt"
	"slices"

	"github.com/ort-cl/ort_cl/core/device"
	"github.com/ort-cl/ort_cl/core/ir"
)

// A selector chooses launches from the outputs backward. A value is computed only if a launch reads it from memory,
// so an implementation absorbs a producer simply by reading that producer's inputs instead.
type selector struct {
	device   device.Device
	uses     ir.Uses
	inGraph  map[ir.Value]bool
	needed   map[ir.Value]bool
	written  map[ir.Value]bool
	reversed []device.Launch
}

func selectLaunches(dev device.Device, outputs []ir.Value) ([]device.Launch, error) {
	s := selector{dev, ir.UsesOf(outputs), map[ir.Value]bool{}, map[ir.Value]bool{}, map[ir.Value]bool{}, nil}
	order := schedule(outputs)
	for _, v := range order {
		s.inGraph[v] = true
	}
	for _, v := range outputs {
		s.needed[v.Base()] = true
	}
	for _, v := range slices.Backward(order) {
		if s.needed[v] {
			if err := s.compute(v); err != nil {
				return nil, err
			}
		}
	}
	slices.Reverse(s.reversed)
	return s.reversed, nil
}

func (s *selector) compute(v ir.Value) error {
	if s.written[v] || v.IsGiven() || v.Shape.Count().Is(0) {
		return nil
	}
	launches, err := s.device.Select(v, s.uses)
	if err != nil {
		return fmt.Errorf("%v: %w", v, err)
	}
	var reads []ir.Value
	for _, launch := range slices.Backward(launches) {
		s.reversed = append(s.reversed, launch)
		for _, operand := range launch.Operands() {
			if operand.Write {
				s.written[operand.Value] = true
			} else {
				reads = append(reads, operand.Value)
			}
		}
	}
	// One that was made up may read another, and must then be selected first.
	slices.SortStableFunc(reads, func(a, b ir.Value) int { return s.madeUpDepth(b) - s.madeUpDepth(a) })
	for _, read := range reads {
		s.needed[read] = true
		if s.inGraph[read] {
			continue
		}
		// The implementation made this one up, as a copy in another type or layout.
		if err := s.compute(read); err != nil {
			return err
		}
	}
	return nil
}

// madeUpDepth counts the values outside the graph on the longest path to v.
func (s *selector) madeUpDepth(v ir.Value) int {
	if s.inGraph[v] || v.IsGiven() {
		return 0
	}
	depth := 0
	for _, input := range v.Inputs() {
		depth = max(depth, s.madeUpDepth(input.Base()))
	}
	return depth + 1
}
