package options

import (
	"strconv"
	"strings"
)

// Ranges gives the sizes that a model's dimensions will have, as in "batch=1:8,width=32:640:32".
type Ranges string

// A Range is the sizes from First to Last, Step apart.
type Range struct {
	Name              string
	First, Last, Step int
}

// List returns the ranges in the order that they were given.
func (r Ranges) List() []Range {
	list, _ := r.parse() // Parse has checked it.
	return list
}

func (r *Ranges) set(text string) error {
	*r = Ranges(text)
	_, err := r.parse()
	return err
}

func (r Ranges) parse() (list []Range, _ error) {
	for entry := range strings.SplitSeq(string(r), ",") {
		if fold(entry) == "" {
			continue
		}
		name, value, _ := strings.Cut(entry, "=")
		fields, numbers, valid := strings.Split(value, ":"), []int{}, fold(name) != ""
		for _, field := range fields {
			number, err := strconv.ParseInt(fold(field), 10, 32)
			numbers, valid = append(numbers, int(number)), valid && err == nil && number > 0
		}
		if len(numbers) == 1 {
			numbers = append(numbers, numbers[0])
		}
		numbers = append(numbers, 1)
		if !valid || len(fields) > 3 || numbers[1] < numbers[0] {
			return nil, invalid(entry, "names with a size above 0, or FIRST:LAST, or FIRST:LAST:STEP, as in batch=1:8,width=32:640:32")
		}
		list = append(list, Range{strings.TrimSpace(name), numbers[0], numbers[1], numbers[2]})
	}
	return list, nil
}
