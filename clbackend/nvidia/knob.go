package nvidia

// Knobs holds experiments.
var Knobs = map[string]int{}

func knob(name string, otherwise int) int {
	if value, ok := Knobs[name]; ok {
		return value
	}
	return otherwise
}
