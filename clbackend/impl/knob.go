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
