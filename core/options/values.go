package options

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// fold removes the differences that don't matter outside paths.
func fold(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

func invalid(text, valid string) error {
	return fmt.Errorf("invalid value %q; valid values are %s", text, valid)
}

func word(to *string) setter {
	return func(text string) error {
		*to = fold(text)
		return nil
	}
}

func path(to *string) setter {
	return func(text string) error {
		if strings.ContainsRune(text, 0) {
			return invalid(text, "paths, which can't hold a NUL")
		}
		*to = text
		return nil
	}
}

func oneOf(to *string, valid ...string) setter {
	return func(text string) error {
		if !slices.Contains(valid, fold(text)) {
			return invalid(text, strings.Join(valid, ", "))
		}
		*to = fold(text)
		return nil
	}
}

var booleans = map[string]bool{
	"true": true, "1": true, "on": true, "yes": true,
	"false": false, "0": false, "off": false, "no": false,
}

func boolean(to *bool) setter {
	return func(text string) error {
		value, known := booleans[fold(text)]
		if !known {
			return invalid(text, "true, false, 1, 0, on, off, yes, no")
		}
		*to = value
		return nil
	}
}

// tuneLevel also takes booleans, as the option's name suggests one.
func tuneLevel(to *int) setter {
	return func(text string) error {
		on, isBoolean := booleans[fold(text)]
		switch {
		case fold(text) == "2":
			*to = 2
		case !isBoolean:
			return invalid(text, "0, 1, 2")
		case on:
			*to = 1
		default:
			*to = 0
		}
		return nil
	}
}

func wholeNumber(to *int, least int) setter {
	return func(text string) error {
		value, err := strconv.Atoi(fold(text))
		if err != nil || value < least {
			return invalid(text, fmt.Sprintf("whole numbers from %d", least))
		}
		*to = value
		return nil
	}
}

var sizePattern = regexp.MustCompile(`^(\d+(?:\.\d+)?) *(?:([kmgt])(?:i?b)?|b)?$`)

var unitShifts = map[string]int{"k": 10, "m": 20, "g": 30, "t": 40}

// maxSize is the largest size that a float64 holds exactly.
const maxSize = 1 << 53

func size(to *int) setter {
	return func(text string) error {
		if parts := sizePattern.FindStringSubmatch(fold(text)); parts != nil {
			number, err := strconv.ParseFloat(parts[1], 64)
			if value := math.Ldexp(number, unitShifts[parts[2]]); err == nil && value >= 1 && value <= maxSize {
				*to = int(value)
				return nil
			}
		}
		return invalid(text, "sizes above 0, such as 4096, 16K, 512M or 1.5G (K is 1024)")
	}
}

func optionalSize(to *int) setter {
	return func(text string) error {
		if slices.Contains([]string{"", "none", "0"}, fold(text)) {
			*to = 0
			return nil
		}
		return size(to)(text)
	}
}

// negated is boolean for an option that is on by default.
func negated(off *bool) setter {
	return func(text string) error {
		err := boolean(off)(text)
		*off = !*off
		return err
	}
}
