package options

import (
	"strconv"
	"strings"
)

// Dimensions gives sizes to a model's named dimensions, as in "batch=1,length=128". The names' case matters.
type Dimensions string

// Sizes returns the sizes by name.
func (d Dimensions) Sizes() map[string]int {
	sizes, _ := d.parse() // Parse has checked it.
	return sizes
}

func (d *Dimensions) set(text string) error {
	*d = Dimensions(text)
	_, err := d.parse()
	return err
}

func (d Dimensions) parse() (map[string]int, error) {
	sizes := map[string]int{}
	for entry := range strings.SplitSeq(string(d), ",") {
		if fold(entry) == "" {
			continue
		}
		name, value, _ := strings.Cut(entry, "=")
		size, err := strconv.Atoi(fold(value))
		if err != nil || size < 0 || fold(name) == "" {
			return nil, invalid(entry, "names with sizes, as in batch=1,length=128")
		}
		sizes[strings.TrimSpace(name)] = size
	}
	return sizes, nil
}
