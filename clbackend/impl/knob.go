package impl

import (
	"os"
	"strconv"
)

// Knob reads one.
func Knob(name string, otherwise int) int {
	if value, err := strconv.Atoi(os.Getenv("ORT_CL_K_" + name)); err == nil {
		return value
	}
	return otherwise
}

// Forced applies the knobs.
func Forced(list []Tiling) Tiling {
	best := list[0]
	if Knob("tile", -1) >= 0 {
		best = Tiling{Knob("tile", 0), 1}
		for _, t := range list {
			if t.Tile == best.Tile && t.Splits <= Knob("splits", 1) {
				best.Splits = max(best.Splits, t.Splits)
			}
		}
	}
	return best
}
