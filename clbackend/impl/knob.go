package impl

// Knobs holds experiments.
var Knobs = map[string]int{}

// Knob reads one.
func Knob(name string, otherwise int) int {
	if value, ok := Knobs[name]; ok {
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
